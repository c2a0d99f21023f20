package replica

import (
	"context"
	"slices"
	"time"

	"github.com/raftmq/raftmq/internal/metronome"
)

// tick paces deadlines and the count of a leader's silence. No request waits for it.
const tick = 200 * time.Millisecond

// view is who leads, as this replica sees it. Its ctx ends when that changes.
type view struct {
	leader  ID // "" if there is none
	term    uint64
	leading *leadership // set if this replica leads
	ctx     context.Context
	cancel  context.CancelFunc
}

func (r *Replica) newView(leader ID, term uint64) *view {
	v := &view{leader: leader, term: term}
	v.ctx, v.cancel = context.WithCancel(r.ctx)
	return v
}

// refreshView brings the view up to date with Raft.
func (r *Replica) refreshView() *view {
	r.viewing.Lock()
	defer r.viewing.Unlock()
	old := r.view.Load()
	id, term := r.raft.Leader()
	leader := ID(id)
	if leader == old.leader && term == old.term {
		return old
	}
	v := r.newView(leader, term)
	if leader == r.id {
		v.leading = newLeadership(v.ctx, r, term)
	}
	r.view.Store(v)
	old.cancel()
	if v.leading != nil {
		r.spawn(v.leading.handOverWhileImpaired)
	}
	r.changed.Notify()
	return v
}

// leadership returns this replica's leadership of that term, or nil if it does not hold it.
func (r *Replica) leadership(term uint64) *leadership {
	v := r.view.Load()
	if v.leading == nil || v.term != term {
		v = r.refreshView()
	}
	if v.term != term {
		return nil
	}
	return v.leading
}

// Leader returns the leader, if one is known.
func (r *Replica) Leader() (ID, bool) {
	v := r.view.Load()
	if r.ctx.Err() != nil {
		return "", false
	}
	return v.leader, v.leader != ""
}

// Term returns that of the leader that Leader returns.
func (r *Replica) Term() uint64 { return r.view.Load().term }

// IsLeader reports whether this replica believes that it leads. Only AwaitReadIndex and Barrier prove it current.
func (r *Replica) IsLeader() bool {
	leader, _ := r.Leader()
	return leader == r.id
}

// watch follows Raft's changes and keeps time for the other parts.
func (r *Replica) watch() {
	defer r.config.OnChange()
	next := metronome.Next(tick)
	seen, members := r.view.Load(), r.Servers()
	for {
		select {
		case <-r.ctx.Done():
			return
		case <-r.changed:
		case now := <-next:
			next = metronome.Next(tick)
			r.proposer.expire(now)
			r.elector.tick()
			r.watchDisk(now)
		}
		if r.config.Watchdog.Hangs() {
			// Its connections close with the view, so the followers elect another at once.
			if v := r.view.Load(); v.leading != nil && len(r.Voters()) > 2 {
				r.raft.StepDown(v.term)
			}
			r.proposer.abandonBefore(r.refreshView().term)
		}
		v, servers := r.refreshView(), r.Servers()
		if v.leading != nil {
			v.leading.prune(servers)
		}
		if v != seen {
			r.logLeader(v)
		}
		if v != seen || !slices.Equal(servers, members) {
			seen, members = v, servers
			r.elector.wake.Notify()
			r.config.OnChange()
		}
	}
}

func (r *Replica) logLeader(v *view) {
	if v.leader != "" {
		r.logger.Info("the group has a leader", "leader", v.leader.Node(), "term", v.term)
	} else if r.ctx.Err() == nil {
		r.logger.Debug("the group has no leader")
	}
}
