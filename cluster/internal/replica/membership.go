package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"
)

// changeTimeout bounds the wait for an earlier change, or for outstanding entries, to commit.
const changeTimeout = 2 * time.Second

// Server is a member of the group.
type Server struct {
	ID    ID
	Voter bool
}

// Servers returns the latest configuration in this replica's log, which may not be committed yet.
func (r *Replica) Servers() []Server {
	return serversOf(r.engine.Load().raft.GetConfiguration().Configuration())
}

func serversOf(c raft.Configuration) []Server {
	servers := make([]Server, len(c.Servers))
	for i, s := range c.Servers {
		servers[i] = Server{ID: ID(s.ID), Voter: s.Suffrage == raft.Voter}
	}
	return servers
}

func (r *Replica) voters() []ID {
	var voters []ID
	for _, s := range r.Servers() {
		if s.Voter {
			voters = append(voters, s.ID)
		}
	}
	return voters
}

// AddNonvoter adds a server that receives the log but has no vote. Like Promote and Remove, it
// works only on the leader and returns once the change is committed.
func (r *Replica) AddNonvoter(id ID) error {
	e := r.engine.Load()
	return e.await(e.raft.AddNonvoter(raft.ServerID(id), raft.ServerAddress(id), 0, changeTimeout))
}

// Promote gives a server a vote. The caller should see that it has caught up.
func (r *Replica) Promote(id ID) error {
	e := r.engine.Load()
	return e.await(e.raft.AddVoter(raft.ServerID(id), raft.ServerAddress(id), 0, changeTimeout))
}

// Remove removes a server, which may be the leader itself.
func (r *Replica) Remove(id ID) error {
	e := r.engine.Load()
	return e.await(e.raft.RemoveServer(raft.ServerID(id), 0, changeTimeout))
}

// Transfer hands leadership to a voter that has caught up; "" means the one furthest ahead.
// Proposals wait meanwhile. It returns once this replica has stepped down.
func (r *Replica) Transfer(to ID) error {
	l := r.refreshView().leading
	if l == nil {
		return ErrNotLeader
	}
	if to == r.id {
		return nil
	}
	l.transferring.Lock()
	defer l.transferring.Unlock()
	if _, err := l.successor(to); err != nil {
		return err
	}
	// Raft refuses entries during a transfer. If it then failed, later ones would overtake them.
	ctx, cancel := context.WithTimeout(l.ctx, changeTimeout)
	defer cancel()
	resume, drained := l.sequencer.drain(ctx)
	defer resume()
	if !drained {
		return errors.New("cannot transfer leadership: outstanding entries are not being committed")
	}
	to, err := l.successor(to)
	if err != nil {
		return err
	}
	e := r.engine.Load()
	err = e.await(e.raft.LeadershipTransferToServer(raft.ServerID(to), raft.ServerAddress(to)))
	for err != nil && errors.Is(e.await(e.raft.Barrier(0)), raft.ErrLeadershipTransferInProgress) {
		pause(l.ctx, tick/20, nil) // the refusals outlast the future by a moment
	}
	r.refreshView()
	return err
}

func (l *leadership) successor(wanted ID) (ID, error) {
	fit := l.successors()
	switch {
	case wanted == "" && len(fit) > 0:
		return slices.MaxFunc(fit, func(a, b Follower) int { return cmp.Compare(a.MatchIndex, b.MatchIndex) }).ID, nil
	case wanted == "":
		return "", errors.New("cannot transfer leadership: no other voter is in contact and caught up")
	case !slices.ContainsFunc(fit, func(f Follower) bool { return f.ID == wanted }):
		return "", fmt.Errorf("cannot transfer leadership: %s is not a voter that is in contact and caught up", wanted.Node())
	}
	return wanted, nil
}
