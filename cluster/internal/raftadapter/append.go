package raftadapter

import (
	"context"
	"time"

	"github.com/hashicorp/raft"
)

// overdueAfter is how long the library may take over an entry before Append asks whether it was refused.
const overdueAfter = 50 * time.Millisecond

// Append returns once data, which must not be empty or change, is an entry of the leader's log. It fails
// only when ctx ends, which must be when the leadership does; the entry may then land in a later term.
//
// The library reports a refusal only through the entry's future [ApplyRefuses]. So an entry is offered
// until the log store sees it, and none is offered meanwhile: none can overtake another.
func (r *Raft) Append(ctx context.Context, data []byte) error {
	r.appending.Lock()
	defer r.appending.Unlock()
	r.offered.Store(&data[0])
	for r.offered.Load() != nil && ctx.Err() == nil {
		r.current.Load().offer(ctx, data)
	}
	return ctx.Err()
}

// offer returns when the library has taken or refused the entry, or ctx has ended.
func (in *instance) offer(ctx context.Context, data []byte) {
	future, overdue := in.lib.Apply(data, 0), time.After(overdueAfter)
	resolved := make(chan error, 1)
	for in.offered.Load() != nil {
		select {
		case <-in.taken:
		case <-overdue:
			go func() { resolved <- in.await(future) }()
		case err := <-resolved:
			if err != nil {
				in.config.Logger.Debug("Raft has refused an entry", "error", err)
			}
			return
		case <-ctx.Done():
			return
		}
	}
}

// noteTaken is told of the entries that the library adds to its log. It knows Append's by its address [DataIsOpaque].
func (r *Raft) noteTaken(entries []*raft.Log) {
	for _, e := range entries {
		if len(e.Data) > 0 && r.offered.CompareAndSwap(&e.Data[0], nil) {
			r.taken.Notify()
		}
	}
}
