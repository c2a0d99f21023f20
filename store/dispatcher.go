package store

import (
	"errors"
	"sync"
	"time"

	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/store/internal/commitlog"
)

const (
	dispatchChunkBytes = 256 << 10

	// rebuildGrace is how long Close lets a rebuild go on; the next run resumes it.
	rebuildGrace = 2 * time.Second
)

// dispatcher derives the queues and the index from the confirmed CommitLog. Its
// one goroutine takes turns at two scans, so that a rebuild holds up only what
// it rebuilds. In either scan a queue takes just the record that it lacks next.
type dispatcher struct {
	*Store
	live      LogOffset // never passes the confirmed offset
	rebuild   rebuild
	cursor    cursor
	unwritten writeBehind

	chunk   []byte
	grown   []*queue // in this step
	failing bool

	stopOnce   sync.Once
	quit, done chan struct{}
}

func startDispatcher(s *Store, points []resumePoint) *dispatcher {
	d := &dispatcher{Store: s, live: s.log.Confirmed(), quit: make(chan struct{}), done: make(chan struct{})}
	d.cursor = cursor{points: points, agingSince: time.Now()}
	d.rebuild = rebuild{at: d.live, queues: map[*queue]bool{}}
	s.progress.publish(d.live, false, false)
	go d.run(s.topics.queues())
	return d
}

func (d *dispatcher) run(loaded []*queue) {
	defer close(d.done)
	d.resume(loaded)
	quiet := time.NewTimer(quietPeriod)
	defer quiet.Stop()
	for {
		more, err := d.step()
		d.logFailure(err)
		if more {
			d.progress.wake.Notify()
		} else if len(d.unwritten.dirty) > 0 || d.failing {
			quiet.Reset(quietPeriod)
		}
		select {
		case <-d.quit:
			return
		case <-d.progress.wake:
		case <-quiet.C:
			d.unwritten.beginRound()
		}
	}
}

// logFailure logs the first of a series. The work is tried again after quietPeriod.
func (d *dispatcher) logFailure(err error) {
	if err != nil && !d.failing {
		d.options.Logger.Error("cannot dispatch messages to their queues; retrying", "error", err)
	}
	d.failing = err != nil
}

// stop ends the goroutine and leaves buffered entries unwritten.
func (d *dispatcher) stop() {
	d.stopOnce.Do(func() { close(d.quit) })
	<-d.done
}

// drain stops the goroutine, finishes its work and writes everything out.
func (d *dispatcher) drain() error {
	d.stop()
	if d.log.Err() != nil {
		return nil // the tables may be half restored; the next run catches up
	}
	deadline := time.Now().Add(rebuildGrace)
	for more := true; more && (d.live < d.log.Confirmed() || time.Now().Before(deadline)); {
		var err error
		if more, err = d.step(); err != nil {
			return err
		}
	}
	for d.beginResumePoint(); d.unwritten.resumePoint != nil; {
		if err := d.stepRound(); err != nil {
			return err
		}
	}
	if d.index != nil {
		return d.index.Seal()
	}
	return nil
}

// step does a little of each kind of work, and reports whether there is more.
func (d *dispatcher) step() (more bool, err error) {
	err = errors.Join(d.takeRequests(), d.skipExpired())
	if err == nil && d.unwritten.tailBytes < maxTailBytes {
		more, err = d.stepScans()
	}
	d.notify()
	d.progress.publish(d.live, len(d.rebuild.queues) == 0, !d.indexLagging())

	full := d.unwritten.tailBytes >= maxTailBytes
	writeErr := errors.Join(d.writeLongTails(d.grown), d.stepRound())
	clear(d.grown)
	d.grown = d.grown[:0]
	return more || writeErr == nil && (full || d.unwritten.owed > 0), errors.Join(err, writeErr)
}

func (d *dispatcher) stepScans() (more bool, err error) {
	advanced, err := d.scan(&d.live, d.log.Confirmed(), true)
	if err != nil {
		return false, err
	}
	rebuilt, err := d.stepRebuild()
	return rebuilt || advanced && d.live < d.log.Confirmed(), err
}

// skipExpired moves past history that retention took before it was dispatched.
func (d *dispatcher) skipExpired() error {
	first := min(d.MinOffset(), d.log.Confirmed())
	d.live, d.rebuild.at = max(d.live, first), max(d.rebuild.at, first)
	if d.index != nil && d.index.End() < first {
		return d.index.Restart(first)
	}
	return nil
}

// scan dispatches one chunk from *at on. Damage stalls it until Repair or Trim.
func (d *dispatcher) scan(at *LogOffset, to LogOffset, live bool) (advanced bool, err error) {
	if d.chunk = d.chunk[:0]; cap(d.chunk) > 2*dispatchChunkBytes {
		d.chunk = nil
	}
	if *at >= to {
		return false, nil
	}
	d.chunk, err = d.log.Chunk(d.chunk, *at, to, dispatchChunkBytes)
	if errors.Is(err, ErrCorrupt) || errors.Is(err, ErrOffsetTooSmall) {
		return false, nil
	}
	if err == nil && d.index != nil {
		err = d.index.Feed(*at, d.chunk)
	}
	if err != nil {
		return false, err
	}
	for r := range commitlog.Records(d.chunk) {
		if q := d.topics.queueOf(r); q != nil {
			d.offer(q, r, live)
		}
	}
	*at += LogOffset(len(d.chunk))
	return true, nil
}

func (d *dispatcher) offer(q *queue, r record.Record, live bool) {
	at := QueueOffset(r.QueueOffset())
	if live {
		q.scanned = at + 1
	}
	if at > q.end() && at == q.first() {
		d.unwritten.dropTail(q, at) // all that it lacks has expired
	}
	if at != q.end() {
		return
	}
	d.unwritten.push(q, entryFor(r))
	if !q.grew {
		q.grew, d.grown = true, append(d.grown, q)
	}
}

func (d *dispatcher) notify() {
	watchers := d.progress.currentWatchers()
	for _, q := range d.grown {
		q.grew = false
		for _, grew := range watchers {
			grew(q.topic.name, q.id)
		}
	}
}
