package replica

import (
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/cluster/internal/link"
)

func (g *group) awaitFlow(s *stream) {
	g.t.Helper()
	goal := s.sent() + 200
	g.eventually("messages flow", func() bool { return s.sent() > goal })
}

func TestLeaderLossFailsNoProposalOfAFollower(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*group, *node) (back func()){
		"crash": func(g *group, n *node) func() {
			g.crash(n)
			return func() { g.start(n) }
		},
		"silence": func(g *group, n *node) func() {
			g.net.isolate(n.id)
			return func() { g.net.heal(n.id) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T) {
				g := newGroup(t, 3, 0)
				leader, followers := g.roles()
				own, forwarded := &stream{queue: 0, size: 200}, &stream{queue: 1, size: 200}
				stopOwn, stopForwarded := own.flow(leader.Replica, 32, time.Millisecond), forwarded.flow(followers[1].Replica, 32, 0)
				g.awaitFlow(forwarded)
				back := lose(g, leader)
				g.awaitFlow(forwarded)
				stopForwarded()
				back()
				stopOwn()
				require.Empty(t, forwarded.failures())
				g.verify(own, forwarded)
			})
		})
	}
}

func TestAFollowersLostConnectionsUnseatNoLeader(t *testing.T) {
	simulate(t, func(t *testing.T) {
		g := newGroup(t, 3, 0)
		leader, followers := g.roles()
		term := leader.Status().Term
		for range 3 {
			g.net.cut(followers[0].id)
			g.barrier(followers[0])
			g.crash(followers[0])
			g.start(followers[0])
			g.barrier(followers[0])
		}
		require.Equal(t, term, leader.Status().Term)
		time.Sleep(electionGrace)
		g.net.cut(leader.id) // both followers poll, and the leader objects
		g.barrier(followers[0])
		require.Equal(t, term, leader.Status().Term)
	})
}

func TestAnAbsentFollowerIsReportedOnce(t *testing.T) {
	simulate(t, func(t *testing.T) {
		g := newGroup(t, 3, 0)
		leader, followers := g.roles()
		g.barrier(followers[0])
		g.eventually("both have caught up", func() bool { return len(leader.view.Load().leading.successors()) == 2 })
		before := len(leader.log.String())
		g.stop(followers[0])
		g.eventually("several heartbeats have failed", func() bool {
			i := slices.IndexFunc(leader.Status().Followers, func(f Follower) bool { return f.ID == followers[0].id })
			return time.Since(leader.Status().Followers[i].LastContact) > 2*time.Second
		})
		s := g.fill(leader, 0, 100, 100)
		require.ErrorContains(t, leader.Transfer(followers[0].id), "not a voter that is in contact")
		g.start(followers[0])
		g.verify(s)
		require.Equal(t, 1, strings.Count(leader.log.String()[before:], "level=WARN"))
		require.NotContains(t, leader.log.String(), "level=ERROR")
	})
}

func (g *group) transfer(from, to *node) {
	g.t.Helper()
	g.eventually("leadership is transferred", func() bool { return from.Transfer(to.id) == nil || !from.IsLeader() })
}

func TestTransferUnderLoadFailsNothing(t *testing.T) {
	simulate(t, func(t *testing.T) {
		g := newGroup(t, 3, 0)
		s := &stream{size: 200}
		stop := s.flow(g.nodes[0].Replica, 64, 0)
		for range 4 {
			g.awaitFlow(s)
			leader, followers := g.roles()
			require.ErrorIs(t, followers[0].Transfer(leader.id), ErrNotLeader)
			g.transfer(leader, followers[0])
			next, _ := g.roles()
			require.Equal(t, followers[0].id, next.id)
		}
		stop()
		require.Empty(t, s.failures())
		g.verify(s)
	})
}

func TestAFailedTransferReordersNothing(t *testing.T) {
	simulate(t, func(t *testing.T) {
		g := newGroup(t, 3, 0)
		leader, followers := g.roles()
		s := &stream{size: 200}
		stop := s.flow(followers[1].Replica, 64, 0)
		lose := func(_, to ID, kind link.Kind) {
			if kind == kindCampaign {
				g.net.cut(to)
			}
		}
		g.net.watch.Store(&lose)
		g.eventually("a transfer fails midway", func() bool {
			err := leader.Transfer(followers[0].id)
			require.Error(t, err)
			return strings.Contains(err.Error(), "to stand for election")
		})
		g.awaitFlow(s)
		stop()
		require.Empty(t, s.failures())
		g.verify(s)
	})
}

func TestGrowAndShrink(t *testing.T) {
	simulate(t, func(t *testing.T) {
		g := newGroup(t, 1, 256<<10)
		first := g.nodes[0]
		s := g.fill(first, 0, 2000, 1024)
		require.NoError(t, first.Checkpoint())
		for _, name := range []string{"n2", "n3"} {
			n := g.create(NewID(name), nil)
			g.start(n)
			require.Empty(t, n.Servers())
			require.NoError(t, first.AddNonvoter(n.id))
			g.barrier(n)
			require.Equal(t, 1, n.Status().SnapshotsInstalled)
			require.Contains(t, n.Servers(), Server{ID: n.id})
			require.ErrorIs(t, n.Promote(n.id), ErrNotLeader)
			require.NoError(t, first.Promote(n.id))
		}
		require.NoError(t, first.Remove(first.id))
		g.stop(first)
		leader, followers := g.roles()
		more := g.fill(followers[0], 1, 100, 100)
		require.NoError(t, leader.Checkpoint())
		g.crash(leader)
		g.start(leader)
		require.Equal(t, []Server{{g.nodes[1].id, true}, {g.nodes[2].id, true}}, leader.Servers())
		g.verify(s, more)
	})
}

// Random faults, with checkpoints so frequent that a returning node usually needs one.
func TestRandomFaults(t *testing.T) {
	simulate(t, func(t *testing.T) {
		const seed = 7
		random := rand.New(rand.NewPCG(seed, 0))
		g := newGroup(t, 3, 256<<10)
		var streams []*stream
		for round := range int32(8) {
			g.roles()
			order := random.Perm(3)
			sender, victim := g.nodes[order[0]], g.nodes[order[1]]
			s := &stream{queue: round, size: 500}
			streams = append(streams, s)
			stop := s.flow(sender.Replica, 16, 0)
			g.awaitFlow(s)
			switch random.IntN(3) {
			case 0:
				g.crash(victim)
				g.awaitFlow(s)
				g.start(victim)
			case 1:
				g.net.isolate(sender.id)
				g.roles()
				g.net.heal(sender.id)
			default:
				leader, _ := g.roles()
				g.transfer(leader, victim)
			}
			g.awaitFlow(s)
			stop()
		}
		g.verify(streams...)
	})
}

// Raft's own timeouts are 2 to 4 s. The times are simulated, and -v prints them.
func TestFailoverWaitsForNoTimeoutOfRaft(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(g *group, leader *node, followers []*node){
		"crash":   func(g *group, leader *node, _ []*node) { g.crash(leader) },
		"silence": func(g *group, leader *node, _ []*node) { g.net.isolate(leader.id) },
		"failed election": func(g *group, leader *node, _ []*node) {
			var lost atomic.Bool
			g.net.watch.Store(new(func(_, to ID, kind link.Kind) {
				if kind == kindVote && to != leader.id && !lost.Swap(true) {
					g.net.cut(to)
				}
			}))
			g.crash(leader)
		},
		"failed pre-votes": func(g *group, leader *node, followers []*node) {
			g.crash(followers[1])
			g.crash(leader)
			time.Sleep(10*time.Second + rand.N(time.Second))
			require.Equal(g.t, "candidate", followers[0].Status().Role)
			g.start(followers[1])
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T) {
				g := newGroup(t, 3, 0)
				leader, followers := g.roles()
				time.Sleep(time.Second + rand.N(tick))
				fault(g, leader, followers)
				began := time.Now()
				g.barrier(followers[0])
				t.Logf("%s: %d ms", name, time.Since(began).Milliseconds())
				require.Less(t, time.Since(began), 1500*time.Millisecond)
			})
		})
	}
}
