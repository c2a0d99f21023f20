package replica

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/raftmq/raftmq/cluster/internal/link"
	"github.com/raftmq/raftmq/cluster/internal/raftadapter"
	"github.com/raftmq/raftmq/internal/loop"
)

const (
	// silentTicks of a leader's silence make it lost. Ticks, unlike the clock, stand still while
	// this process does.
	silentTicks = 5
	// electionGrace leaves an election that is under way to finish.
	electionGrace = 500 * time.Millisecond
	// objectionWait is how long a poll that has a majority waits for an objection.
	objectionWait = 50 * time.Millisecond
)

// elector starts an election as soon as the voters agree that there is no leader, without the
// random timeouts with which Raft would get there later. It affects only when elections start.
//
// A voter that has lost the leader, by silence or by a closed connection, polls the others.
// It campaigns if a majority supports it and nobody objects. Those object who still hear a leader
// or would make a better one, so that a single voter campaigns and no vote is split.
type elector struct {
	r    *Replica
	wake loop.Signal

	lastContact    time.Time // as of the last tick; tick's alone
	silence        atomic.Int32
	disconnectedAt atomic.Pointer[time.Time] // when the leader last closed a connection
}

func newElector(r *Replica) *elector {
	el := &elector{r: r, wake: loop.NewSignal()}
	el.disconnectedAt.Store(new(time.Time))
	return el
}

func (el *elector) tick() {
	if contact := el.r.raft.LastContact(); !contact.Equal(el.lastContact) {
		el.lastContact = contact
		el.silence.Store(0)
	} else if el.silence.Load() < silentTicks && el.silence.Add(1) == silentTicks {
		el.wake.Notify()
	}
}

func (el *elector) disconnected(leader ID) {
	if current, _ := el.r.Leader(); current == leader {
		el.disconnectedAt.Store(new(time.Now()))
		el.wake.Notify()
	}
}

// leaderless reports whether this replica neither leads nor hears a leader.
func (el *elector) leaderless() bool {
	switch leader, _ := el.r.raft.Leader(); ID(leader) {
	case "":
		return true
	case el.r.id:
		return false
	}
	contact := el.r.raft.LastContact()
	return el.disconnectedAt.Load().After(contact) || el.silence.Load() >= silentTicks && time.Since(contact) > heartbeatInterval
}

// ready reports whether this replica wants an election now.
func (el *elector) ready() bool {
	_, voted := el.r.files.Votes.Ballot()
	return el.leaderless() && !el.r.config.Watchdog.Stuck() && time.Since(voted) > electionGrace
}

func (el *elector) run() {
	ctx := el.r.ctx
	for {
		// The first retries are quick, since the others notice a closed connection a moment apart.
		for delay := 5 * time.Millisecond; el.leaderless() && slices.Contains(el.r.Voters(), el.r.id); delay = min(delay*3/2, electionGrace) {
			if el.ready() && el.poll() && el.ready() && el.r.raft.Campaign() == nil {
				_ = loop.Sleep(ctx, tick/2) // by then the new term is stored, and ready is false
			}
			if el.wake.Sleep(ctx, delay) != nil {
				return
			}
		}
		select {
		case <-el.wake:
		case <-ctx.Done():
			return
		}
	}
}

func (el *elector) pollRequest() *pollRequest {
	index, term := el.r.log.Last()
	return &pollRequest{From: el.r.id, LastIndex: index, NextTerm: term + 1, Impaired: el.r.impairment() != nil}
}

// poll reports whether a majority supports this replica, and nobody has objected in time.
func (el *elector) poll() bool {
	ctx, cancel := context.WithCancel(el.r.ctx)
	defer cancel()
	voters := el.r.Voters()
	needed := len(voters) / 2 // besides this replica
	for answer := range callAll[raftadapter.VoteAnswer](ctx, el.r, voters, kindPoll, el.pollRequest()) {
		if !answer.Granted {
			return false
		}
		if needed--; needed == 0 {
			time.AfterFunc(objectionWait, cancel)
		}
	}
	return needed <= 0 && el.r.ctx.Err() == nil
}

// answerPoll objects if this replica is the better candidate. The longer log is better, then the replica that is
// not impaired, and then the earlier place in the configuration. So an impaired replica stands only if no other in
// reach could get its vote or all are impaired, and it hands over as soon as it has brought another up to date.
func (el *elector) answerPoll(other *pollRequest, _ link.Frame) (*raftadapter.VoteAnswer, error) {
	if el.r.config.Watchdog.Stuck() && el.leaderless() {
		return nil, raftadapter.ErrBlocked // it could store no vote, and must not object to an election that is needed
	}
	if !el.ready() {
		return &raftadapter.VoteAnswer{}, nil
	}
	own, voters := el.pollRequest(), el.r.Voters()
	rank := func(m *pollRequest) int {
		if m.Impaired {
			return len(voters) + 1 + slices.Index(voters, m.From)
		}
		return slices.Index(voters, m.From)
	}
	better := cmp.Or(cmp.Compare(own.NextTerm, other.NextTerm), cmp.Compare(own.LastIndex, other.LastIndex), rank(other)-rank(own)) > 0
	if better {
		el.wake.Notify()
	}
	return &raftadapter.VoteAnswer{Granted: !better}, nil
}
