package replica

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/raftmq/raftmq/internal/iosync"
	"github.com/raftmq/raftmq/internal/loop"
)

// removalGrace is how long a removed server is still sent to, so that it learns of its removal.
const removalGrace = 2 * time.Second

// leadership is what a replica keeps while it leads one term. Its connections and transfers end with ctx.
type leadership struct {
	r         *Replica
	ctx       context.Context
	term      uint64
	sequencer *sequencer
	committed atomic.Uint64 // the last entry of this term that has reached the machine
	announced atomic.Uint64 // the commit that followers are to be told of, with or without an append

	round      atomic.Uint64  // rises with each read index that is asked for
	progressed loop.Broadcast // a read index may have become available

	transferring iosync.Mutex
	impaired     loop.Signal // an entry waits because this replica should not lead
	noSuccessor  atomic.Bool // it should not, and the other voters have declined

	mu        sync.Mutex
	followers map[ID]*follower
}

func newLeadership(ctx context.Context, r *Replica, term uint64) *leadership {
	l := &leadership{r: r, ctx: ctx, term: term, impaired: loop.NewSignal(), followers: map[ID]*follower{}}
	l.sequencer = newSequencer(l)
	return l
}

func (l *leadership) follower(id ID) *follower {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.followers[id] == nil {
		l.followers[id] = newFollower(l, id)
		l.r.spawn(l.followers[id].sendHeartbeats)
		l.r.spawn(l.followers[id].sendCommits)
	}
	return l.followers[id]
}

func (l *leadership) allFollowers() []*follower {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Values(l.followers))
}

// noteCommit is told of each of the sequencer's entries, before it is applied.
func (l *leadership) noteCommit(index uint64) {
	if l.committed.Swap(index) == 0 {
		l.progressed.Fire()
	}
	l.sequencer.noteCommit()
}

// announce has the followers told now that the entries up to index are committed.
func (l *leadership) announce(index uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if index <= l.announced.Load() {
		return
	}
	l.announced.Store(index)
	for _, f := range l.followers {
		f.mayHaveCommitted.Notify()
	}
}

// prune drops the followers that have left the configuration, and has waiting reads count the voters again.
func (l *leadership) prune(servers []Server) {
	l.progressed.Fire()
	l.mu.Lock()
	defer l.mu.Unlock()
	for id, f := range l.followers {
		if slices.ContainsFunc(servers, func(s Server) bool { return s.ID == id }) {
			f.lastConfigured = time.Now()
		} else if time.Since(f.lastConfigured) > removalGrace {
			f.cancel()
			delete(l.followers, id)
		}
	}
}

// successors returns the other voters that are in contact and hold all that is committed.
func (l *leadership) successors() []Follower {
	return slices.DeleteFunc(l.status(), func(f Follower) bool { return !f.Voter || !f.CaughtUp })
}

func (l *leadership) status() []Follower {
	var all []Follower
	for _, s := range l.r.Servers() {
		if s.ID != l.r.id {
			f := l.follower(s.ID).status()
			f.Voter = s.Voter
			all = append(all, f)
		}
	}
	return all
}
