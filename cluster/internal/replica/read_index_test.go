package replica

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/cluster/internal/link"
)

// read returns the outcome of a read that runs in the background.
func read(t *testing.T, n *node) <-chan error {
	outcome := make(chan error, 1)
	go func() { outcome <- n.AwaitReadIndex(t.Context()) }()
	return outcome
}

func TestAReadSeesWhatWasAcknowledgedElsewhereAndWritesNothing(t *testing.T) {
	simulate(t, func(t *testing.T) {
		g := newGroup(t, 3, 0)
		leader, followers := g.roles()
		g.net.watch.Store(new(func(_, to ID, kind link.Kind) {
			if to == followers[1].id && (kind == kindAppend || kind == kindCommit) {
				time.Sleep(10 * time.Millisecond)
			}
		}))
		before := leader.Status().LastIndex
		for i := range 20 {
			g.fill(followers[0], 0, 1, 100)
			for _, n := range []*node{followers[1], leader} {
				began := time.Now()
				require.NoError(t, <-read(t, n))
				require.EqualValues(t, i+1, n.FSM().Store().Bounds(topic, 0).Max)
				require.Less(t, time.Since(began), heartbeatInterval/4)
			}
		}
		require.Equal(t, before+20, leader.Status().LastIndex)
	})
}

func TestReadsShareTheirQuestionsAndHeartbeats(t *testing.T) {
	simulate(t, func(t *testing.T) {
		g := newGroup(t, 3, 0)
		_, followers := g.roles()
		var frames atomic.Int32
		g.net.watch.Store(new(func(ID, ID, link.Kind) { frames.Add(1) }))
		var outcomes []<-chan error
		for range 1000 {
			outcomes = append(outcomes, read(t, followers[0]))
		}
		for _, outcome := range outcomes {
			require.NoError(t, <-outcome)
		}
		require.Less(t, frames.Load(), int32(30))
	})
}

func TestAReadFollowsTheProposalsOfItsOwnReplica(t *testing.T) {
	simulate(t, func(t *testing.T) {
		g := newGroup(t, 3, 0)
		for i, n := range g.nodes {
			(&stream{queue: int32(i), size: batchBytes}).send(n.Replica, 10, nil)
			require.NoError(t, <-read(t, n))
			require.EqualValues(t, 10, n.FSM().Store().Bounds(topic, int32(i)).Max)
		}
	})
}

func TestAReadSettlesAProposalWhoseOutcomeIsUnknown(t *testing.T) {
	simulate(t, func(t *testing.T) {
		g := newGroup(t, 1, 0)
		n, s := g.nodes[0], &stream{size: 100}
		n.disk.delay.Store(int64(proposalTimeout + time.Second))
		s.send(n.Replica, 1, nil)
		require.Equal(t, []error{ErrUnknown}, s.failures())
		n.disk.delay.Store(0)
		require.NoError(t, <-read(t, n))
		require.EqualValues(t, 1, n.FSM().Store().Bounds(topic, 0).Max)

		before := n.Status().LastIndex
		require.NoError(t, <-read(t, n))
		require.Equal(t, before, n.Status().LastIndex)
	})
}

func TestARemovedReplicaAwaitsItsProposalsAndNothingElse(t *testing.T) {
	simulate(t, func(t *testing.T) {
		g := newGroup(t, 3, 0)
		leader, followers := g.roles()
		removed, answered := followers[0], make(chan error, 1)
		removed.Propose(nil, func(_ []byte, err error) { answered <- err })
		require.NoError(t, removed.AwaitProposals(t.Context()))
		synctest.Wait()
		require.Len(t, answered, 1)

		require.NoError(t, leader.Remove(removed.id))
		synctest.Wait()
		g.fill(leader, 0, 10, 100)
		began := time.Now()
		require.NoError(t, removed.AwaitProposals(t.Context()))
		require.Zero(t, time.Since(began))
		require.ErrorIs(t, removed.AwaitReadIndex(t.Context()), ErrUnavailable)
	})
}

func TestAnAnswerToAnEarlierHeartbeatConfirmsNoRead(t *testing.T) {
	simulate(t, func(t *testing.T) {
		g := newGroup(t, 3, 0)
		leader, followers := g.roles()
		g.barrier(followers[0])
		g.stop(followers[1])
		sent, answer, later := make(chan struct{}), make(chan struct{}), make(chan struct{})
		var first sync.Once
		g.net.watch.Store(new(func(_, _ ID, kind link.Kind) {
			if kind == kindHeartbeat {
				wait := later
				first.Do(func() { close(sent); wait = answer })
				<-wait
			}
		}))
		<-sent
		outcome := read(t, leader)
		synctest.Wait()
		close(answer)
		time.Sleep(heartbeatInterval)
		early := len(outcome)
		close(later)
		require.Zero(t, early)
		require.NoError(t, <-outcome)
	})
}

func TestANonvoterConfirmsNoRead(t *testing.T) {
	simulate(t, func(t *testing.T) {
		g := newGroup(t, 3, 0)
		leader, followers := g.roles()
		learner := g.create(NewID("n4"), nil)
		g.start(learner)
		require.NoError(t, leader.AddNonvoter(learner.id))
		require.NoError(t, <-read(t, learner))
		for _, n := range followers {
			g.net.isolate(n.id)
		}
		onLeader, onLearner := read(t, leader), read(t, learner)
		require.ErrorIs(t, <-onLeader, ErrUnavailable)
		require.ErrorIs(t, <-onLearner, ErrUnavailable)
	})
}

func TestAReadOutlastsAnElectionAndSeesTheOldLeadersLastCommit(t *testing.T) {
	simulate(t, func(t *testing.T) {
		g := newGroup(t, 3, 0)
		leader, followers := g.roles()
		g.fill(leader, 0, 1, 100)
		g.net.isolate(leader.id) // before it has told them of the commit
		for _, n := range followers {
			n.disk.delay.Store(int64(20 * time.Millisecond)) // so that the next leader's first commit is late
		}
		require.NoError(t, <-read(t, followers[0]))
		require.EqualValues(t, 1, followers[0].FSM().Store().Bounds(topic, 0).Max)
	})
}

func TestReadsGoOnWhenTheVoterThatTheyWaitedForIsRemoved(t *testing.T) {
	simulate(t, func(t *testing.T) {
		g := newGroup(t, 2, 0)
		leader, followers := g.roles()
		g.stop(followers[0])
		outcome := read(t, leader)
		synctest.Wait()
		require.NoError(t, leader.Remove(followers[0].id))
		require.NoError(t, <-outcome)
	})
}

func TestAReadOnAFollowerThatHasJustRestartedWaitsForNoIdleAppend(t *testing.T) {
	simulate(t, func(t *testing.T) {
		g := newGroup(t, 3, 0)
		leader, followers := g.roles()
		for i := range 5 {
			g.fill(leader, 0, 1, 100)
			require.NoError(t, <-read(t, followers[0]))
			g.crash(followers[0])
			g.start(followers[0])
			g.roles()
			began := time.Now()
			require.NoError(t, <-read(t, followers[0]))
			require.Less(t, time.Since(began), 3*heartbeatInterval)
			require.EqualValues(t, i+1, followers[0].FSM().Store().Bounds(topic, 0).Max)
		}
	})
}

func TestReadsDoNotHastenTheAppendsToAFollowerThatRefusesThem(t *testing.T) {
	simulate(t, func(t *testing.T) {
		g := newGroup(t, 3, 0)
		leader, followers := g.roles()
		g.stop(followers[0])
		followers[0].full = true
		g.start(followers[0])
		g.fill(leader, 0, 1, 100)
		var appends atomic.Int32
		g.net.watch.Store(new(func(_, to ID, kind link.Kind) {
			if to == followers[0].id && kind == kindAppend {
				appends.Add(1)
			}
		}))
		for began := time.Now(); time.Since(began) < 3*heartbeatInterval; {
			require.NoError(t, <-read(t, leader))
		}
		require.InDelta(t, 4, appends.Load(), 3)
	})
}
