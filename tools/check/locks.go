package check

import (
	"context"
	"fmt"
	"time"

	"github.com/raftmq/raftmq/tools/check/history"
	"github.com/raftmq/raftmq/tools/client"
)

const (
	// trustedLease is how long stock clients rely on a lock, from when they asked. The broker keeps it
	// for twice as long, which leaves room for any Options.ClockSlack.
	trustedLease  = 30 * time.Second
	longestTenure = 2 * time.Second
	lockInterval  = 100 * time.Millisecond
)

// contend takes and releases a queue's lock. It has a new name for each tenure, so that an unlock
// which is delayed cannot end a later one.
func (w *worker) contend(q history.Queue) {
	for w.ctx.Err() == nil {
		name := fmt.Sprint("contender-", w.random.Uint64())
		if grant, ok := w.acquire(q, name); ok {
			w.rest(w.upTo(longestTenure))
			tenure := history.Tenure{Span: history.Span{Start: grant.End, End: min(w.Now(), grant.Start+trustedLease)}, Queue: q, Client: name}
			w.update(func(h *history.History) { h.Tenures = append(h.Tenures, tenure) })
		}
		unlock := func(ctx context.Context, q client.Queue) error { return w.client.Unlock(ctx, w.name, name, q) }
		for !w.answered(w.ask(history.Other, q, unlock)) {
		}
	}
}

func (w *worker) acquire(q history.Queue, name string) (grant history.Call, granted bool) {
	for !granted && w.rest(lockInterval) {
		grant = w.ask(history.Locking, q, func(ctx context.Context, q client.Queue) (err error) {
			granted, err = w.client.Lock(ctx, w.name, name, q)
			return err
		})
	}
	return grant, granted
}
