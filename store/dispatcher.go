package store

import (
	"errors"
	"sync"
	"time"

	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/store/internal/commitlog"
	"github.com/raftmq/raftmq/store/internal/queuefile"
)

const (
	dispatchChunkBytes = 256 << 10

	// Entries are written behind: a queue's when it has queueTailBytes, and all
	// when they add up to allTailsBytes, at each mark and after quietPeriod.
	queueTailBytes = 1024 * queuefile.EntryBytes
	allTailsBytes  = 4 << 20
	quietPeriod    = time.Second

	// rebuildGrace is how long Close lets a rebuild go on; the next run resumes it.
	rebuildGrace = 2 * time.Second
)

// dispatcher derives the queues and the index from the confirmed CommitLog. Its
// one goroutine takes turns at two scans, so that a rebuild holds up only what
// it rebuilds. In either scan a queue takes just the record that it lacks next.
type dispatcher struct {
	*Store
	live    LogOffset // never passes the confirmed offset
	rebuild rebuild
	cursor  cursor

	chunk     []byte
	grown     []*queue
	dirty     []*queue
	tailBytes int // pushed, and not yet written
	failing   bool

	stopOnce   sync.Once
	quit, done chan struct{}
}

func startDispatcher(s *Store, marks []mark) *dispatcher {
	d := &dispatcher{Store: s, live: s.log.Confirmed(), quit: make(chan struct{}), done: make(chan struct{})}
	d.cursor = cursor{marks: marks, agingSince: time.Now()}
	d.rebuild = rebuild{at: d.live, queues: map[*queue]bool{}}
	s.progress.publish(d.live, false)
	go d.run(s.topics.queues())
	return d
}

func (d *dispatcher) run(loaded []*queue) {
	defer close(d.done)
	d.resume(loaded)
	quiet := time.NewTimer(quietPeriod)
	defer quiet.Stop()
	for {
		advanced, err := d.step()
		d.logFailure(err)
		if advanced {
			d.progress.nudge()
		} else if len(d.dirty) > 0 || d.failing {
			quiet.Reset(quietPeriod)
		}
		select {
		case <-d.quit:
			return
		case <-d.progress.wake:
		case <-quiet.C:
			d.logFailure(d.flushAll())
		}
	}
}

// logFailure logs the first of a series. The work is tried again after quietPeriod.
func (d *dispatcher) logFailure(err error) {
	if err != nil && !d.failing {
		d.options.Logger.Error("cannot dispatch messages to their queues; retrying", "error", err)
	}
	d.failing = err != nil || d.failing && len(d.dirty) > 0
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
	for advanced := true; advanced && (d.live < d.log.Confirmed() || time.Now().Before(deadline)); {
		var err error
		if advanced, err = d.step(); err != nil {
			return err
		}
	}
	if d.index != nil {
		return errors.Join(d.mark(), d.index.Seal())
	}
	return d.mark()
}

// step dispatches a chunk of each scan. It reports whether there may be more to do.
func (d *dispatcher) step() (advanced bool, err error) {
	defer func() {
		d.notify()
		d.progress.publish(d.live, !d.rebuilding())
	}()
	if err := errors.Join(d.takeRequests(), d.skipExpired(), d.makeRoom()); err != nil {
		return false, err
	}
	if advanced, err = d.scan(&d.live, d.log.Confirmed(), true); err != nil {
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
		q.restartAt(at) // all that it lacks has expired
	}
	if at != q.end() {
		return
	}
	q.push(entryFor(r))
	d.tailBytes += queuefile.EntryBytes
	if !q.dirty {
		q.dirty, d.dirty = true, append(d.dirty, q)
	}
	if !q.grew {
		q.grew, d.grown = true, append(d.grown, q)
	}
}

// notify tells the watchers of the queues that grew, then writes out long tails.
func (d *dispatcher) notify() {
	watchers := d.progress.currentWatchers()
	for _, q := range d.grown {
		for _, grew := range watchers {
			grew(q.topic.name, q.id)
		}
	}
	for _, q := range d.grown {
		if q.grew = false; len(q.tail) >= queueTailBytes && !d.failing {
			d.logFailure(d.flush(q))
		}
	}
	clear(d.grown)
	d.grown = d.grown[:0]
}

// makeRoom bounds memory, and the scan that a restart needs.
func (d *dispatcher) makeRoom() error {
	if d.live-d.cursor.newest() >= markSpacing {
		return d.mark()
	}
	if d.tailBytes >= allTailsBytes {
		return d.flushAll()
	}
	return nil
}

func (d *dispatcher) flushAll() error {
	for i, q := range d.dirty {
		if err := d.flush(q); err != nil {
			d.dirty = d.dirty[i:]
			return err
		}
		q.dirty = false
	}
	d.dirty, d.tailBytes = nil, 0
	return nil
}

func (d *dispatcher) flush(q *queue) error {
	d.queueWrites.Lock()
	defer d.queueWrites.Unlock()
	if !q.topic.deleted.Load() {
		if err := d.files.Write(q.dir(), q.stored, q.tail); err != nil {
			return err
		}
	}
	d.tailBytes -= len(q.tail)
	q.restartAt(q.end())
	return nil
}
