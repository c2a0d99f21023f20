package check

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/raftmq/raftmq/tools/check/history"
	"github.com/raftmq/raftmq/tools/client"
)

const (
	// trustedLease is how long stock clients rely on a lock, from when they asked.
	trustedLease  = 30 * time.Second
	longestTenure = 2 * time.Second
	lockInterval  = 100 * time.Millisecond
)

// contend takes and releases a queue's lock. It has a new name for each tenure, so that an unlock
// which is delayed cannot end a later one.
func (r *Run) contend(q history.Queue) {
	for r.writers.Err() == nil {
		name := fmt.Sprint("contender-", r.serial.Add(1))
		if grant, ok := r.acquire(q, name); ok {
			pause(r.writers, rand.N(longestTenure))
			tenure := history.Tenure{Span: history.Span{Start: grant.End, End: min(r.Now(), grant.Start+trustedLease)}, Queue: q, Client: name}
			r.update(func(h *history.History) { h.Tenures = append(h.Tenures, tenure) })
		}
		unlock := func(ctx context.Context, q client.Queue) error { return r.client.Unlock(ctx, r.name, name, q) }
		for !r.answered(r.ask(q, unlock)) {
		}
	}
}

func (r *Run) acquire(q history.Queue, name string) (grant history.Call, granted bool) {
	for !granted && pause(r.writers, lockInterval) {
		grant = r.ask(q, func(ctx context.Context, q client.Queue) (err error) {
			granted, err = r.client.Lock(ctx, r.name, name, q)
			return err
		})
	}
	return grant, granted
}
