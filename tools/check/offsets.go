package check

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/raftmq/raftmq/tools/check/history"
	"github.com/raftmq/raftmq/tools/client"
)

// longestOffsetPause is long enough for some calls to overlap no other, which keeps the judging cheap.
const longestOffsetPause = 100 * time.Millisecond

// unusedOffsets hands out each offset of a queue once, and none beyond its end, which raftmq would refuse.
type unusedOffsets struct{ used, end atomic.Int64 }

// reached says that the queue has a message at an offset. A late call may lower the end, which is safe.
func (u *unusedOffsets) reached(offset int64) { u.end.Store(offset + 1) }

func (u *unusedOffsets) take() (offset int64, ok bool) {
	used := u.used.Load()
	if used < u.end.Load() && u.used.CompareAndSwap(used, used+1) {
		return used + 1, true
	}
	return 0, false
}

// commitAndRead treats a queue's consumer offset as a register, and commits only values that are new.
func (w *worker) commitAndRead(q history.Queue) {
	for w.rest(w.upTo(longestOffsetPause)) {
		o := history.OffsetCall{Queue: q}
		if w.random.IntN(2) == 0 {
			o.Value, o.Commit = w.offsets[q].take()
		}
		if o.Commit {
			o.Call = w.ask(history.Committing, q, func(ctx context.Context, q client.Queue) error { return w.client.CommitOffset(ctx, w.name, q, o.Value) })
		} else {
			o = w.readOffset(w.name, q)
		}
		w.update(func(h *history.History) { h.Offsets = append(h.Offsets, o) })
	}
}

func (w *worker) readOffset(consumerGroup string, q history.Queue) history.OffsetCall {
	read := history.OffsetCall{Queue: q}
	read.Call = w.ask(history.ReadingOffset, q, func(ctx context.Context, q client.Queue) (err error) {
		read.Value, _, err = w.client.GroupOffset(ctx, consumerGroup, q)
		return err
	})
	return read
}
