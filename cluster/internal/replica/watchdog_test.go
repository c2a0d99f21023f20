package replica

import (
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func (n *node) diskTrouble() error { return n.config.Watchdog.Err() }

// hang holds up the nodes' syncs until thaw is called or the test ends.
func (g *group) hang(nodes ...*node) (thaw func()) {
	for _, n := range nodes {
		n.disk.hold.Lock()
	}
	thaw = sync.OnceFunc(func() {
		for _, n := range nodes {
			n.disk.hold.Unlock()
		}
	})
	g.t.Cleanup(thaw)
	return thaw
}

func TestALeaderWhoseDiskHangsIsReplaced(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(leader *node, followers []*node){
		"under load": func(*node, []*node) {},
		"with Raft's main loop waiting for it": func(leader *node, _ []*node) {
			go func(r *Replica) { _ = r.AddNonvoter(NewID("n4")) }(leader.Replica)
		},
		"although no other should lead": func(_ *node, followers []*node) {
			followers[0].impaired.Store(true)
			followers[1].impaired.Store(true)
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T) {
				g := newGroup(t, 3, 0)
				leader, followers := g.roles()
				own, forwarded := &stream{queue: 0, size: 100}, &stream{queue: 1, size: 100}
				stopOwn, stopForwarded := own.flow(leader.Replica, 8, time.Millisecond), forwarded.flow(followers[0].Replica, 8, time.Millisecond)
				g.awaitFlow(forwarded)
				thaw := g.hang(leader)
				prepare(leader, followers)
				g.eventually("another leads", func() bool { return followers[0].IsLeader() || followers[1].IsLeader() })
				g.awaitFlow(forwarded)
				require.ErrorIs(t, leader.diskTrouble(), errDiskHangs)
				g.eventually("the old leader knows the new one", func() bool {
					status := leader.Status()
					return status.Role == "follower" && status.Leader == followers[0].Status().Leader
				})

				thaw()
				g.awaitFlow(own)
				stopOwn()
				stopForwarded()
				require.Empty(t, forwarded.failures())
				g.verify(own, forwarded)
			})
		})
	}
}

func TestALongHangThatHasEndedElsewhereDoesNotExcuseTheLeaders(t *testing.T) {
	simulate(t, func(t *testing.T) {
		g := newGroup(t, 3, 0)
		leader, followers := g.roles()
		thaw := g.hang(followers...)
		for _, n := range followers {
			g.eventually("each says so", func() bool { return errors.Is(n.diskTrouble(), errDiskStalled) })
		}
		thaw()
		g.hang(leader)
		began := time.Now()
		g.eventually("it is found", func() bool { return errors.Is(leader.diskTrouble(), errDiskHangs) })
		require.Less(t, time.Since(began), stalledAfter)
	})
}

func TestAGroupThatCannotJudgeAHungDiskLeavesItToAnother(t *testing.T) {
	simulate(t, func(t *testing.T) {
		stale, working := newGroup(t, 3, 0), newGroup(t, 3, 0)
		hung, beside := stale.nodes[0], working.nodes[0]
		stale.stop(stale.nodes[1])
		stale.hang(hung)
		stale.eventually("it has no majority to compare with", func() bool { return errors.Is(hung.diskTrouble(), errDiskStalled) })

		working.stop(beside)
		beside.watchdog = hung.config.Watchdog
		working.start(beside)
		working.eventually("its other group finds the hang", func() bool { return errors.Is(hung.diskTrouble(), errDiskHangs) })
	})
}

func TestAnIdleFollowersHungDiskIsFoundAndForgiven(t *testing.T) {
	simulate(t, func(t *testing.T) {
		g := newGroup(t, 3, 0)
		leader, followers := g.roles()
		hung, term := followers[0], leader.Status().Term
		thaw := g.hang(hung)
		g.eventually("the leader knows", func() bool { return leader.log.has("its disk hangs") })
		s := g.fill(followers[1], 0, 100, 100)
		require.Len(t, leader.view.Load().leading.successors(), 1)

		thaw()
		g.verify(s)
		require.Error(t, hung.diskTrouble(), "it must not be given the leadership straight back")
		g.eventually("the disk is trusted again", func() bool { return hung.diskTrouble() == nil })
		require.Equal(t, term, leader.Status().Term)
	})
}

func TestALeaderWithAFarSlowerDiskHandsOverForGood(t *testing.T) {
	simulate(t, func(t *testing.T) {
		g := newGroup(t, 3, 0)
		slow, followers := g.roles()
		s := &stream{size: 100}
		stop := s.flow(followers[0].Replica, 8, time.Millisecond)
		slow.disk.delay.Store(int64(suspectAfter / 2))
		g.eventually("it hands over", func() bool { return slow.log.has("gave up the leadership") })
		require.ErrorContains(t, slow.diskTrouble(), "its disk is slow")
		leader, _ := g.roles()
		term := leader.Status().Term
		g.awaitFlow(s)
		stop()
		require.Empty(t, s.failures())
		g.barrier(slow)
		require.ErrorContains(t, leader.Transfer(slow.id), "its disk is slow")
		require.Equal(t, term, leader.Status().Term)
		g.verify(s)
	})
}

func TestDisksThatSufferTogetherCauseNoElection(t *testing.T) {
	t.Parallel()
	for name, suffer := range map[string]func(*group){
		"slow": func(g *group) {
			for _, n := range g.nodes {
				n.disk.delay.Store(int64(suspectAfter + confirmAfter + tick))
			}
			time.Sleep((slowStrikes + 2) * probeInterval) // in which a fault would be found
			for _, n := range g.nodes {
				require.NoError(g.t, n.diskTrouble())
				n.disk.delay.Store(0)
			}
		},
		"hung": func(g *group) {
			thaw := g.hang(g.nodes...)
			for _, n := range g.nodes {
				g.eventually("each says so", func() bool { return errors.Is(n.diskTrouble(), errDiskStalled) })
			}
			thaw()
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T) {
				g := newGroup(t, 3, 0)
				leader, followers := g.roles()
				term := leader.Status().Term
				s := &stream{size: 100}
				stop := s.flow(followers[0].Replica, 8, time.Millisecond)
				suffer(g)
				g.awaitFlow(s)
				stop()
				require.Equal(t, name == "slow", len(s.failures()) == 0, "only a hang outlasts a proposal's timeout")
				g.verify(s)
				for _, n := range g.nodes {
					require.Equal(t, term, n.Status().Term)
				}
			})
		})
	}
}
