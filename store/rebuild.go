package store

import (
	"errors"
	"maps"

	"github.com/raftmq/raftmq/internal/record"
)

// rebuild is the dispatcher's second scan, which trails the live one for the
// queues, and the index, that lack older records.
type rebuild struct {
	at     LogOffset
	queues map[*queue]bool // whether the queue is being rebuilt from nothing
}

func (q *queue) lagging() bool {
	return max(q.end(), q.first()) < q.scanned && !q.topic.deleted.Load()
}

func (d *dispatcher) indexLagging() bool { return d.index != nil && d.index.End() < d.live }

func (d *dispatcher) rebuilding() bool { return len(d.rebuild.queues) > 0 || d.indexLagging() }

// resume finds where each loaded queue that is incomplete left off.
func (d *dispatcher) resume(loaded []*queue) {
	for _, q := range loaded {
		if !q.lagging() {
			continue
		}
		after, ok := d.afterLastEntry(q)
		if !ok {
			d.logFailure(d.rebuildFromStart(q, errors.New("its last entry does not match the CommitLog")))
			continue
		}
		d.rebuild.queues[q] = false
		d.rebuild.at = min(d.rebuild.at, max(after, d.cursor.resumeOffset(q)))
	}
	d.turnToIndex()
	if d.rebuilding() {
		d.options.Logger.Info("dispatching from the CommitLog", "from", max(d.rebuild.at, d.MinOffset()), "to", d.live, "queues", len(d.rebuild.queues))
	}
}

// turnToIndex takes the scan to where the index left off, once no queue needs it: pulls wait for
// a queue, and only lookups for the index.
func (d *dispatcher) turnToIndex() {
	if len(d.rebuild.queues) == 0 && d.indexLagging() {
		d.rebuild.at = d.index.End()
	}
}

// afterLastEntry returns an offset before which q lacks no record.
func (d *dispatcher) afterLastEntry(q *queue) (LogOffset, bool) {
	if q.end() <= q.first() {
		return q.topic.created, true
	}
	last, err := d.entries(d.plausibleEntries, nil, q, q.end()-1, 1)
	if err != nil {
		return 0, false
	}
	r, err := d.log.Probe(last[0].LogOffset)
	return last[0].End(), err == nil && q.owns(r, q.end()-1) && entryFor(record.Record(r)) == last[0]
}

// rebuildFromStart empties a damaged queue and has the rebuild scan fill it again.
func (d *dispatcher) rebuildFromStart(q *queue, cause error) error {
	d.options.Logger.Warn("rebuilding a queue from the CommitLog", "topic", q.topic.name, "queue", q.id, "cause", cause)
	d.found.Add(1)
	d.queueWrites.Lock()
	defer d.queueWrites.Unlock()
	d.unwritten.dropTail(q, q.first())
	d.rebuild.queues[q] = true
	d.rebuild.at = min(d.rebuild.at, max(q.topic.created, d.MinOffset()))
	return d.options.FS.RemoveAll(q.dir())
}

func (d *dispatcher) takeRequests() (err error) {
	if !d.rebuilding() {
		d.rebuild.at = d.live
	}
	taken := d.progress.takeRequests()
	for q, cause := range taken.queues {
		if !q.topic.deleted.Load() {
			err = errors.Join(err, d.rebuildFromStart(q, cause))
		}
	}
	if taken.index != nil {
		d.options.Logger.Warn("rebuilding the key index from the CommitLog", "cause", taken.index)
		d.found.Add(1)
		err = errors.Join(err, d.index.Restart(min(d.MinOffset(), d.live)))
	}
	return err
}

func (d *dispatcher) stepRebuild() (advanced bool, err error) {
	if !d.rebuilding() {
		return false, nil
	}
	d.turnToIndex()
	advanced, err = d.scan(&d.rebuild.at, d.live, false)
	maps.DeleteFunc(d.rebuild.queues, func(q *queue, _ bool) bool { return !q.lagging() })
	if d.rebuild.at < d.live {
		return advanced, err
	}
	for q, fromNothing := range maps.Clone(d.rebuild.queues) {
		if !fromNothing {
			advanced, err = true, errors.Join(err, d.rebuildFromStart(q, errors.New("its files and the cursor disagree")))
			continue
		}
		d.options.Logger.Error("the CommitLog lacks messages that the checkpoint counts", "topic", q.topic.name, "queue", q.id, "from", q.end())
		delete(d.rebuild.queues, q)
	}
	return advanced, err
}
