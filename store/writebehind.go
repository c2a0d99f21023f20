package store

import (
	"time"

	"github.com/raftmq/raftmq/store/internal/queuefile"
)

const (
	// A queue's tail is written when it has queueTailBytes. All are written, in a
	// round, when they add up to roundTailBytes, for a resumePoint, and after quietPeriod.
	queueTailBytes = 1024 * queuefile.EntryBytes
	roundTailBytes = 4 << 20
	quietPeriod    = time.Second

	// A round is spread over the dispatcher's steps, since 10,000 writes in a row
	// would hold up consumers. Beyond maxTailBytes dispatching waits for it.
	writesPerStep = 16
	maxTailBytes  = 2 * roundTailBytes
)

// writeBehind tracks the queues whose newest entries are only in memory.
type writeBehind struct {
	dirty       []*queue // longest waiting first
	owed        int      // how many of dirty the current round has yet to write
	tailBytes   int
	resumePoint *resumePoint // to save when the round ends
}

func (w *writeBehind) push(q *queue, e Entry) {
	q.push(e)
	w.tailBytes += queuefile.EntryBytes
	if !q.dirty {
		q.dirty, w.dirty = true, append(w.dirty, q)
	}
}

// dropTail forgets q's tail; its next entry will be number next.
func (w *writeBehind) dropTail(q *queue, next QueueOffset) {
	w.tailBytes -= len(q.tail)
	q.restartAt(next)
}

func (w *writeBehind) beginRound() { w.owed = len(w.dirty) }

// stepRound begins a round if one is due, and makes some of its writes.
func (d *dispatcher) stepRound() error {
	w := &d.unwritten
	if w.resumePoint == nil && d.live-d.cursor.newest() >= resumeSpacing {
		d.beginResumePoint()
	} else if w.owed == 0 && w.tailBytes >= roundTailBytes {
		w.beginRound()
	}
	for writes := 0; w.owed > 0; writes++ {
		if writes >= writesPerStep && w.tailBytes < maxTailBytes {
			return nil
		}
		if err := d.writeTail(w.dirty[0]); err != nil {
			return err
		}
		w.dirty[0].dirty = false
		w.dirty[0], w.dirty, w.owed = nil, w.dirty[1:], w.owed-1
	}
	return d.saveResumePoint()
}

// writeLongTails writes those among queues that have queueTailBytes.
func (d *dispatcher) writeLongTails(queues []*queue) error {
	for _, q := range queues {
		if len(q.tail) >= queueTailBytes {
			if err := d.writeTail(q); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *dispatcher) writeTail(q *queue) error {
	d.queueWrites.Lock()
	defer d.queueWrites.Unlock()
	if !q.topic.deleted.Load() {
		if err := d.files.Write(q.dir(), q.stored, q.tail); err != nil {
			return err
		}
	}
	d.unwritten.dropTail(q, q.end())
	return nil
}
