package replica

import (
	"context"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/cluster/internal/link"
)

const smallCheckpoint = 256 << 10

// leaveBehind stops a follower, commits messages of 4 KiB, and compacts them out of the others' logs.
func (g *group) leaveBehind(absent *node, queue int32, count int) *stream {
	g.barrier(absent)
	held := absent.Status().LastIndex
	g.stop(absent)
	leader, _ := g.roles()
	s := g.fill(leader, queue, count, 4096)
	g.compactPast(held + 1)
	return s
}

func (g *group) compactPast(index uint64) {
	for _, n := range g.running() {
		g.barrier(n)
		require.NoError(g.t, n.Checkpoint())
		g.eventually("the log is compacted", func() bool { return n.Status().FirstIndex > index })
	}
}

// holdRecords blocks catch-up after that many chunks, until release is called.
func (g *group) holdRecords(chunks int32) (release func()) {
	var sent atomic.Int32
	released := make(chan struct{})
	hold := func(_, _ ID, kind link.Kind) {
		if kind == kindRecords && sent.Add(1) > chunks {
			<-released
		}
	}
	g.net.watch.Store(&hold)
	release = sync.OnceFunc(func() { close(released) })
	g.t.Cleanup(release)
	return release
}

func (g *group) awaitStaged(n *node, bytes int64) {
	g.eventually("history is staged", func() bool {
		progress := n.Status().CatchUp
		return progress != nil && progress.DoneBytes >= bytes
	})
}

func TestCatchUpSendsOnlyWhatIsMissing(t *testing.T) {
	simulate(t, func(t *testing.T) {
		g := newGroup(t, 3, smallCheckpoint)
		leader, followers := g.roles()
		absent := followers[0]
		old := g.fill(leader, 0, 2500, 4096)
		held := leader.FSM().ConfirmOffset()
		missed := g.leaveBehind(absent, 1, 750)
		missing, before := int(leader.FSM().ConfirmOffset()-held), g.net.bytesTo(absent.id)

		g.start(absent)
		g.verify(old, missed)
		require.Equal(t, 1, absent.Status().SnapshotsInstalled)
		require.InEpsilon(t, missing, g.net.bytesTo(absent.id)-before, 0.05)

		g.crash(absent)
		g.start(absent)
		g.verify(old, missed)
		require.Zero(t, absent.Status().SnapshotsInstalled)
	})
}

func TestCatchUpUnderLoadNeedsOneCheckpoint(t *testing.T) {
	simulate(t, func(t *testing.T) {
		g := newGroup(t, 3, smallCheckpoint)
		leader, followers := g.roles()
		absent := followers[0]
		missed := g.leaveBehind(absent, 0, 1000)
		release := g.holdRecords(2)
		g.start(absent)
		g.awaitStaged(absent, chunkBytes)
		require.True(t, slices.ContainsFunc(leader.Status().Followers, func(f Follower) bool {
			return f.ID == absent.id && !f.CaughtUp
		}), "the leader should show it as behind")
		require.Greater(t, absent.Status().CatchUp.TotalBytes, int64(4000*1000))

		offered := leader.Status().CheckpointIndex
		live := g.fill(leader, 1, 1000, 4096)
		require.NoError(t, leader.Checkpoint())
		require.LessOrEqual(t, leader.Status().FirstIndex, offered, "compaction should be held")
		release()
		g.verify(missed, live)
		require.Equal(t, 1, absent.Status().SnapshotsInstalled)
		require.Nil(t, absent.Status().CatchUp)
		g.eventually("the hold ends", func() bool { return leader.Status().FirstIndex > offered })
	})
}

func TestCatchUpResumes(t *testing.T) {
	t.Parallel()
	for name, interrupt := range map[string]func(g *group, leader, absent *node){
		"after the follower restarts": func(g *group, _, absent *node) {
			g.crash(absent)
			g.start(absent)
		},
		"from the next leader": func(g *group, leader, _ *node) { leader.cancel(); g.net.attach(leader.id, nil) },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T) {
				g := newGroup(t, 3, smallCheckpoint)
				leader, followers := g.roles()
				absent := followers[0]
				missed := g.leaveBehind(absent, 0, 1500)
				before, release := g.net.bytesTo(absent.id), g.holdRecords(4)
				g.start(absent)
				g.awaitStaged(absent, 3*chunkBytes)
				require.Zero(t, absent.FSM().ConfirmOffset(), "staged history must stay invisible")
				interrupt(g, leader, absent)
				release()
				g.barrier(absent)
				require.Equal(t, 1, absent.Status().SnapshotsInstalled)
				require.Less(t, g.net.bytesTo(absent.id)-before, int(absent.FSM().ConfirmOffset())+2*chunkBytes)
				g.crash(leader)
				g.verify(missed)
			})
		})
	}
}

func TestALongCatchUpLetsGoOfTheLogBeforeALaterCheckpoint(t *testing.T) {
	t.Run("as it gains on the leader", func(t *testing.T) { testLongCatchUp(t, 200, false) })
	t.Run("as the leader's disk is short", func(t *testing.T) { testLongCatchUp(t, 2000, true) })
}

func testLongCatchUp(t *testing.T, written int, short bool) {
	simulate(t, func(t *testing.T) {
		g := newGroup(t, 3, smallCheckpoint)
		leader, followers := g.roles()
		absent := followers[0]
		missed, first := g.leaveBehind(absent, 0, 4000), leader.Status().CheckpointIndex
		absent.pace = func(context.Context, int) { time.Sleep(renewalInterval / 10) }
		before := g.net.bytesTo(absent.id)
		g.start(absent)
		g.awaitStaged(absent, chunkBytes)
		later := g.fill(leader, 1, written, 4096)
		leader.short.Store(short)
		require.NoError(t, leader.Checkpoint())
		time.Sleep(renewalInterval + 10*time.Second)
		require.Zero(t, absent.Status().SnapshotsInstalled)
		require.NoError(t, leader.Checkpoint())
		require.Greater(t, leader.Status().FirstIndex, first)

		g.eventually("it has caught up", func() bool { return absent.Status().SnapshotsInstalled == 1 })
		g.barrier(absent)
		require.Less(t, g.net.bytesTo(absent.id)-before, int(absent.FSM().ConfirmOffset())+2*chunkBytes)
		g.verify(missed, later)
	})
}

// The old leader holds entries that never commit, below, at and beyond the others' checkpoint.
func TestIsolatedLeaderMeetsACheckpoint(t *testing.T) {
	t.Parallel()
	for name, entries := range map[string]int{"within its entries": 1, "beyond its entries": 30} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T) {
				g := newGroup(t, 3, 1) // no trailing log
				old, _ := g.roles()
				shared := g.fill(old, 0, 10, 100)
				g.verify(shared)
				fork := old.Status().LastIndex
				g.net.isolate(old.id)
				doomed := &stream{queue: 1, size: batchBytes}
				doomed.send(old.Replica, 20, nil)
				g.eventually("the old leader's window is full", func() bool { return old.Status().LastIndex == fork+maxInFlight })

				leader, _ := g.roles()
				others := &stream{queue: 2, size: 100}
				for range entries {
					others.send(leader.Replica, 1, nil)
					require.Empty(t, others.failures())
				}
				require.NoError(t, leader.Checkpoint())
				g.eventually("the log is compacted", func() bool { return leader.Status().FirstIndex > fork+1 })
				require.Equal(t, entries < maxInFlight, leader.Status().CheckpointIndex <= fork+maxInFlight)
				require.Len(t, doomed.failures(), 20)
				require.Zero(t, old.FSM().Store().Bounds(topic, 1).Max)

				state := old.FSM()
				g.net.heal(old.id)
				g.verify(shared, doomed, others)
				require.Empty(t, g.stored(old, 1))
				require.Equal(t, 1, old.Status().SnapshotsInstalled)
				require.Same(t, state, old.FSM())
				g.crash(old)
				g.start(old)
				g.verify(shared, doomed, others)
			})
		})
	}
}

func TestAStaleOfferErasesNothing(t *testing.T) {
	simulate(t, func(t *testing.T) {
		g := newGroup(t, 3, 0)
		leader, followers := g.roles()
		early := g.fill(leader, 0, 10, 100)
		require.NoError(t, leader.Checkpoint())
		late := g.fill(leader, 1, 10, 100)
		g.barrier(followers[0])
		before := followers[0].Status()

		_, done, err := leader.view.Load().leading.follower(followers[0].id).SendCheckpoint()
		require.NoError(t, err)
		require.True(t, done)
		after := followers[0].Status()
		require.Equal(t, []uint64{before.FirstIndex, before.LastIndex}, []uint64{after.FirstIndex, after.LastIndex})
		require.Zero(t, after.SnapshotsInstalled)
		g.verify(early, late)
	})
}

func TestTheLogStaysBounded(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ rounds, count, size int }{"by bytes": {40, 100, 4096}, "by count": {400, 1, 8}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T) {
				g := newGroup(t, 1, smallCheckpoint)
				n := g.nodes[0]
				s := &stream{size: c.size}
				for range c.rounds {
					s.send(n.Replica, c.count, nil)
					require.Empty(t, s.failures())
				}
				g.eventually("the log is small", func() bool {
					var onDisk int64
					for _, path := range g.files(n, "raft/log/*") {
						if info, err := os.Stat(path); err == nil {
							onDisk += info.Size()
						}
					}
					status := n.Status()
					return status.LastIndex-status.FirstIndex < 100 && onDisk < 8*smallCheckpoint
				})
				g.crash(n)
				g.start(n)
				g.verify(s)
			})
		})
	}
}
