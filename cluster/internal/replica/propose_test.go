package replica

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/cluster/internal/link"
)

func TestEveryNodeProposesInOrder(t *testing.T) {
	simulate(t, func(t *testing.T) {
		g := newGroup(t, 3, 0)
		leader, _ := g.roles()
		before := leader.Status().LastIndex
		var streams []*stream
		for i, n := range g.nodes {
			streams = append(streams, &stream{queue: int32(i), size: 1024})
			streams[i].send(n.Replica, 3000, nil)
		}
		for _, s := range streams {
			require.Empty(t, s.failures())
		}
		require.Less(t, leader.Status().LastIndex-before, uint64(4500), "commands should share entries")
		g.verify(streams...)
	})
}

func TestWhatArrivesDuringACommitSharesTheNextEntryAndNeedsNoNotice(t *testing.T) {
	simulate(t, func(t *testing.T) {
		g := newGroup(t, 3, 0)
		leader, _ := g.roles()
		g.barrier(leader)
		var notices atomic.Int32
		g.net.watch.Store(new(func(_, _ ID, kind link.Kind) {
			if kind == kindCommit {
				notices.Add(1)
			}
		}))
		before, began, s := leader.Status().LastIndex, time.Now(), &stream{size: 100}
		for range 500 {
			s.send(leader.Replica, 1, nil)
			time.Sleep(syncLatency / 10)
		}
		require.Empty(t, s.failures())
		require.LessOrEqual(t, leader.Status().LastIndex-before, uint64(time.Since(began)/syncLatency))
		require.LessOrEqual(t, notices.Load(), int32(4), "one for each follower, before and after")
		g.verify(s)
	})
}

func TestLargeCommands(t *testing.T) {
	simulate(t, func(t *testing.T) {
		g := newGroup(t, 3, 0)
		_, followers := g.roles()
		g.verify(g.fill(followers[0], 0, 3, 5<<20))

		refused := make(chan error, 1)
		followers[0].Propose(make([]byte, MaxCommandBytes+1), func(_ []byte, err error) { refused <- err })
		require.ErrorIs(t, <-refused, ErrTooLarge)
	})
}

func TestBarrierSeesWhatWasAcknowledgedElsewhere(t *testing.T) {
	simulate(t, func(t *testing.T) {
		g := newGroup(t, 3, 0)
		_, followers := g.roles()
		slow := followers[1]
		delay := func(_, to ID, kind link.Kind) {
			if to == slow.id && (kind == kindAppend || kind == kindCommit) {
				time.Sleep(10 * time.Millisecond) // so that the barrier's outcome arrives first
			}
		}
		g.net.watch.Store(&delay)
		for i := range 20 {
			g.fill(followers[0], 0, 1, 100)
			g.barrier(slow)
			require.EqualValues(t, i+1, slow.FSM().Store().Bounds(topic, 0).Max)
		}
	})
}

func TestFollowersAreToldOfACommit(t *testing.T) {
	simulate(t, func(t *testing.T) {
		g := newGroup(t, 3, 0)
		leader, followers := g.roles()
		for _, f := range followers {
			g.barrier(f)
		}
		var notices atomic.Int32
		count := func(_, _ ID, kind link.Kind) {
			if kind == kindCommit {
				notices.Add(1)
			}
		}
		g.net.watch.Store(&count)
		for range 20 {
			g.fill(leader, 0, 1, 100)
			for _, f := range followers {
				g.eventually("the follower applies it", func() bool { return f.FSM().ConfirmOffset() == leader.FSM().ConfirmOffset() })
			}
		}
		require.GreaterOrEqual(t, notices.Load(), int32(20))
	})
}

func TestLostConnectionsRepeatAndReorderNothing(t *testing.T) {
	simulate(t, func(t *testing.T) {
		g := newGroup(t, 3, 0)
		_, followers := g.roles()
		s := &stream{size: 200}
		stop := s.flow(followers[0].Replica, 64, 0)
		random := rand.New(rand.NewPCG(1, 2))
		for range 10 {
			goal := s.sent() + 100 + random.IntN(200)
			g.eventually("messages flow", func() bool { return s.sent() > goal })
			g.net.cut(followers[0].id)
		}
		stop()
		require.Empty(t, s.failures())
		g.verify(s)
	})
}

func TestProposalsEndWithoutAMajority(t *testing.T) {
	simulate(t, func(t *testing.T) {
		g := newGroup(t, 3, 0)
		leader, followers := g.roles()
		g.barrier(followers[0])
		for _, n := range g.nodes {
			g.net.isolate(n.id)
		}
		onLeader, onFollower, later := &stream{queue: 0, size: 100}, &stream{queue: 1, size: 100}, &stream{queue: 2, size: 100}
		onLeader.send(leader.Replica, 1, nil)
		onFollower.send(followers[0].Replica, 1, nil)
		require.ErrorIs(t, leader.Barrier(context.Background()), ErrUnavailable)
		require.Equal(t, []error{ErrUnknown}, onLeader.failures())
		require.Len(t, onFollower.failures(), 1)

		g.eventually("the leader steps down", func() bool { return !leader.IsLeader() })
		later.send(leader.Replica, 1, nil)
		require.Equal(t, []error{ErrUnavailable}, later.failures())
		for _, n := range g.nodes {
			g.net.heal(n.id)
		}
		g.verify(onLeader, onFollower, later)
	})
}

func TestCloseEndsEveryProposal(t *testing.T) {
	simulate(t, func(t *testing.T) {
		g := newGroup(t, 1, 0)
		n := g.nodes[0]
		r, s := n.Replica, &stream{size: 1024}
		s.send(r, 5000, nil)
		g.stop(n)
		s.send(r, 1, nil)
		failures := s.failures()
		require.ErrorIs(t, failures[len(failures)-1], ErrUnavailable)
		require.ErrorIs(t, r.Barrier(context.Background()), ErrUnavailable)
		require.Error(t, r.Checkpoint())
		g.start(n)
		g.verify(s)
	})
}

func BenchmarkRead(b *testing.B) {
	g := newGroup(b, 3, 0)
	leader, followers := g.roles()
	for name, read := range map[string]func(context.Context) error{
		"read index/leader": leader.AwaitReadIndex, "read index/follower": followers[0].AwaitReadIndex,
		"barrier/leader": leader.Barrier, "barrier/follower": followers[0].Barrier,
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				require.NoError(b, read(b.Context()))
			}
		})
	}
}

func BenchmarkPropose(b *testing.B) {
	for _, c := range []struct {
		name     string
		follower bool
		inFlight int
	}{{"leader/1", false, 1}, {"leader/64", false, 64}, {"leader/512", false, 512}, {"follower/1", true, 1}, {"follower/512", true, 512}} {
		b.Run(c.name, func(b *testing.B) {
			g := newGroup(b, 3, 0)
			n, followers := g.roles()
			if c.follower {
				n = followers[0]
			}
			command, slots := message(0, 0, 1024), make(chan struct{}, c.inFlight)
			var pending sync.WaitGroup
			done := func(_ []byte, err error) {
				if err != nil {
					b.Error(err)
				}
				<-slots
				pending.Done()
			}
			b.ReportAllocs()
			for b.Loop() {
				slots <- struct{}{}
				pending.Add(1)
				n.Propose(command, done)
			}
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "msg/s")
			pending.Wait()
		})
	}
}

// Each command has a goroutine that waits for it, as a gRPC call does.
func BenchmarkProposeFromManyGoroutines(b *testing.B) {
	_, followers := newGroup(b, 3, 0).roles()
	command := message(0, 0, 1024)
	b.SetParallelism(256)
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		outcome := make(chan error, 1)
		for pb.Next() {
			followers[0].Propose(command, func(_ []byte, err error) { outcome <- err })
			if err := <-outcome; err != nil {
				b.Error(err)
			}
		}
	})
}

// Three groups of three replicas share one disk, so their commits are congested and the leaders pause.
func BenchmarkProposeInThreeGroups(b *testing.B) {
	var leaders []*node
	for range 3 {
		leader, _ := newGroup(b, 3, 0).roles()
		leaders = append(leaders, leader)
	}
	entries := func() (count uint64) {
		for _, leader := range leaders {
			count += leader.Status().LastIndex
		}
		return count
	}
	command, slots, before := message(0, 0, 1024), make(chan struct{}, 512), entries()
	var pending sync.WaitGroup
	done := func(_ []byte, err error) {
		if err != nil {
			b.Error(err)
		}
		<-slots
		pending.Done()
	}
	for i := 0; b.Loop(); i++ {
		slots <- struct{}{}
		pending.Add(1)
		leaders[i%len(leaders)].Propose(command, done)
	}
	pending.Wait()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "msg/s")
	b.ReportMetric(float64(b.N)/float64(entries()-before), "msg/entry")
}
