package check

import (
	"context"
	"slices"
	"time"

	"github.com/raftmq/raftmq/tools/check/history"
)

// AwaitProgress says that every fault is healed now. It returns once each kind of request has succeeded
// again under each broker name. The judge reports those that have not within bound, which should leave
// the clients time for a few time-outs and twenty bursts.
func (r *Run) AwaitProgress(ctx context.Context, bound time.Duration) {
	kinds := []history.Kind{history.Sending, history.Pulling, history.Committing, history.ReadingOffset}
	for _, part := range []struct {
		name string
		kind history.Kind
	}{{Transactions, history.Deciding}, {Locks, history.Locking}, {Pops, history.Popping}, {Pops, history.Acknowledging}, {Retries, history.SendingBack}} {
		if r.does(part.name) {
			kinds = append(kinds, part.kind)
		}
	}
	limit := history.Span{Start: r.Now(), End: r.Now() + bound}
	brokers := r.routes.brokers()
	r.update(func(h *history.History) {
		for _, broker := range brokers {
			for _, kind := range kinds {
				h.Recoveries = append(h.Recoveries, history.Recovery{Limit: limit, Kind: kind, Broker: broker})
			}
		}
	})
	for r.recovering() && r.Now() <= limit.End && r.pause(ctx, errorPause) {
	}
}

func (r *recorder) recovering() (waiting bool) {
	r.update(func(h *history.History) {
		waiting = slices.ContainsFunc(h.Recoveries, func(c history.Recovery) bool { return c.Outcome != history.OK })
	})
	return waiting
}

func (r *recorder) noteRecovery(kind history.Kind, broker string, call history.Call) {
	r.update(func(h *history.History) {
		for i, c := range h.Recoveries {
			if c.Kind == kind && c.Broker == broker && c.Outcome != history.OK && call.Start >= c.Limit.Start {
				h.Recoveries[i].Call = call
			}
		}
	})
}
