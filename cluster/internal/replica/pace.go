package replica

import (
	"context"
	"sync/atomic"
)

// backlog is where the Raft log and the CommitLog ended when this replica first heard of each.
type backlog struct{ index, offset atomic.Int64 }

// pace passes a part to Config.Pace if it lies within a backlog. end is where the leader's log ends now.
func (r *Replica) pace(backlog *atomic.Int64, at, end int64, bytes int) {
	if backlog.CompareAndSwap(0, end); r.config.Pace == nil || at >= backlog.Load() || bytes == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(r.ctx, bulkTimeout/3)
	defer cancel()
	r.config.Pace(ctx, bytes)
}
