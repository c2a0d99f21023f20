package check

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/raftmq/raftmq/internal/check/history"
	"github.com/raftmq/raftmq/internal/client"
)

// longestOffsetPause is long enough for some calls to overlap no other, which keeps the judging cheap.
const longestOffsetPause = 100 * time.Millisecond

// commitAndRead treats a queue's consumer offset as a register, and commits only values that are new.
func (r *Run) commitAndRead(q history.Queue) {
	for pause(r.writers, rand.N(longestOffsetPause)) {
		o := history.OffsetCall{Queue: q, Commit: rand.IntN(2) == 0}
		o.Call = r.ask(q, func(ctx context.Context, q client.Queue) (err error) {
			if o.Commit {
				o.Value = r.serial.Add(1)
				return r.client.CommitOffset(ctx, r.name, q, o.Value)
			}
			o.Value, _, err = r.client.GroupOffset(ctx, r.name, q)
			return err
		})
		r.update(func(h *history.History) { h.Offsets = append(h.Offsets, o) })
	}
}
