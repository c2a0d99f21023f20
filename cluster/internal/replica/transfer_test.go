package replica

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/cluster/internal/link"
)

const year = 365 * 24 * time.Hour

func (n *node) mayLead() error {
	if n.impaired.Load() {
		return errors.New("impaired by the test")
	}
	return nil
}

func (n *node) now() time.Time {
	if n.impaired.Load() {
		return time.Now().Add(year)
	}
	return time.Now()
}

// stampedAhead reports whether the log holds an entry that an impaired leader stamped.
func (g *group) stampedAhead(n *node) bool {
	log := n.Replica.log
	for index, _ := log.Last(); log.Term(index) > 0; index-- {
		data, err := log.Data(index, log.Term(index))
		require.NoError(g.t, err)
		e, err := decodeEntry(data)
		if err != nil {
			continue // one of Raft's own
		}
		if time.Until(time.UnixMilli(e.Now)) > year/2 {
			return true
		}
	}
	return false
}

func (g *group) awaitReadySuccessors(leader *node, count int) {
	g.t.Helper()
	g.eventually("the followers hold the whole log", func() bool { return len(leader.view.Load().leading.readySuccessors()) == count })
}

func TestAnImpairedLeaderHandsOverBeforeItStampsAgain(t *testing.T) {
	simulate(t, func(t *testing.T) {
		g := newGroup(t, 3, 0)
		leader, followers := g.roles()
		own, forwarded := &stream{queue: 0, size: 100}, &stream{queue: 1, size: 100}
		stopOwn, stopForwarded := own.flow(leader.Replica, 16, 0), forwarded.flow(followers[0].Replica, 16, 0)
		g.awaitFlow(own)
		followers[0].impaired.Store(true)
		leader.impaired.Store(true)
		g.eventually("the one fit replica leads", followers[1].IsLeader)
		g.awaitFlow(own)
		require.ErrorContains(t, followers[1].Transfer(leader.id), "impaired by the test")
		g.awaitFlow(forwarded)
		stopOwn()
		stopForwarded()
		require.Empty(t, own.failures())
		require.Empty(t, forwarded.failures())
		g.verify(own, forwarded)
		require.False(t, g.stampedAhead(leader))
	})
}

func TestAnImpairedFollowerVotesAndDoesNotStand(t *testing.T) {
	simulate(t, func(t *testing.T) {
		g := newGroup(t, 3, 0)
		leader, followers := g.roles()
		followers[0].impaired.Store(true) // the one that would win a tie
		g.awaitReadySuccessors(leader, 2)
		g.crash(leader)
		s := g.fill(followers[0], 0, 10, 100)
		require.True(t, followers[1].IsLeader())
		require.NotContains(t, followers[0].log.String(), "leader="+followers[0].id.Node())
		g.verify(s)
	})
}

func TestAnImpairedReplicaWithTheOnlyFullLogWinsAndHandsOver(t *testing.T) {
	simulate(t, func(t *testing.T) {
		g := newGroup(t, 3, 0)
		leader, followers := g.roles()
		ahead, behind := followers[0], followers[1]
		g.stop(behind)
		before := g.fill(leader, 0, 100, 100)
		ahead.impaired.Store(true)
		g.crash(leader)
		g.start(behind)
		after := g.fill(ahead, 1, 10, 100)
		require.True(t, behind.IsLeader())
		g.verify(before, after)
		require.False(t, g.stampedAhead(behind))
	})
}

func TestAGroupThatNobodyShouldLeadIsServedUntilSomebodyMay(t *testing.T) {
	simulate(t, func(t *testing.T) {
		for _, size := range []int{1, 3} {
			g := newGroup(t, size, 0)
			leader, followers := g.roles()
			for _, n := range append(followers, leader) {
				n.impaired.Store(true)
			}
			g.fill(leader, 0, 10, 100)
			require.True(t, leader.IsLeader())
			if size > 1 {
				g.crash(leader)
				g.fill(followers[0], 1, 10, 100)
				leader.impaired.Store(false)
				g.start(leader)
				g.eventually("the fit replica leads", leader.IsLeader)
			}
		}
	})
}

// The successor asks for votes, but its answer to the transfer is delayed and it then goes silent.
// The old leader is elected again while that call is still open.
func TestALeaderThatReturnsDuringItsTransferServesInOrder(t *testing.T) {
	simulate(t, func(t *testing.T) {
		g := newGroup(t, 3, 0)
		a, followers := g.roles()
		b, c := followers[0], followers[1]
		g.awaitReadySuccessors(a, 2)
		term := a.Status().Term
		c.impaired.Store(true) // so that a wins
		var asked atomic.Bool
		delay := make(chan struct{})
		release := sync.OnceFunc(func() { close(delay) })
		defer release()
		g.net.watch.Store(new(func(from, to ID, kind link.Kind) {
			if to == b.id && kind == kindCampaign {
				asked.Store(true)
			} else if from == b.id && asked.Load() && (kind != kindVote || to != a.id) {
				<-delay
			}
		}))
		var transfer sync.WaitGroup
		defer transfer.Wait()
		transfer.Go(func() { _ = a.Transfer(b.id) })
		g.eventually("a steps down", func() bool { return a.Status().Term > term })
		g.net.isolate(b.id)
		g.eventually("a leads again", func() bool { return a.IsLeader() && c.Status().Leader == a.id })

		s := &stream{size: 100}
		for range 2 * maxInFlight {
			s.send(c.Replica, 1, nil)
			time.Sleep(5 * time.Millisecond) // for an entry each
		}
		release()
		g.net.heal(b.id)
		s.send(c.Replica, 3, nil)
		require.Empty(t, s.failures())
		g.verify(s)
	})
}
