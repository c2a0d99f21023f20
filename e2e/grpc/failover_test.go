//go:build clients && linux

package grpc

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/cluster"
	"github.com/raftmq/raftmq/e2e/grpc/wire"
	"github.com/raftmq/raftmq/e2e/internal/harness"
)

const (
	// senders each have one send under way. Half of them send a message group.
	senders   = 8
	sendPause = 50 * time.Millisecond
)

// load is what its senders have seen.
type load struct {
	mu        sync.Mutex
	sent      map[string]bool // the bodies that were acknowledged
	disturbed time.Time
	failures  []error
	slowest   time.Duration
	count     atomic.Int64
}

func (l *load) run(ctx context.Context, s *scene, producer string, sender int) {
	for n := 0; ctx.Err() == nil; n++ {
		m, began := wire.Message{Topic: s.name, Body: fmt.Sprintf("%d %06d", sender, n)}, time.Now()
		if sender%2 == 0 {
			m.MessageGroup = fmt.Sprint("order-", sender)
		}
		_, err := s.try(wire.Request{Op: "send", Client: producer, Message: m})
		l.mu.Lock()
		if l.slowest = max(l.slowest, time.Since(began)); err != nil {
			l.failures = append(l.failures, err)
		} else {
			l.sent[m.Body] = true
		}
		l.mu.Unlock()
		l.count.Add(1)
		time.Sleep(sendPause)
	}
}

// awaitMore waits until each listener has been called some more times, so that its client is connected.
func awaitMore(s *scene, calls int, consumers ...string) {
	for _, consumer := range consumers {
		s.awaitPushed(consumer, len(s.delivered(consumer))+calls)
	}
}

// acknowledgeAll receives until ctx ends, and returns the deliveries that came after their acknowledgement.
func acknowledgeAll(ctx context.Context, s *scene, consumer string) (returned []string) {
	acknowledged := map[string]bool{}
	for ctx.Err() == nil {
		answer, _ := s.try(wire.Request{Op: "receive", Client: consumer, Invisible: 3}) // one that is under way fails with its node
		for _, m := range answer.Messages {
			if acknowledged[m.Body] {
				returned = append(returned, m.Body)
			}
			if _, err := s.try(wire.Request{Op: "ack", Client: consumer, Message: wire.Message{Ref: m.Ref}}); err == nil {
				acknowledged[m.Body] = true
			}
		}
	}
	return returned
}

// TestFailoverUnderLoad kills each node in turn, so every client loses its own. It logs the pauses.
func TestFailoverUnderLoad(t *testing.T) {
	forEachLanguage(t, func(t *testing.T, l language) {
		c, endpoint := spread(t, l)
		underLoad(t, l, c, endpoint, func(progress func(calls int)) {
			for _, n := range c.Nodes {
				progress(100)
				n.Kill()
				progress(300)
				n.Start()
				c.AwaitHealthy()
			}
		})
	})
}

// TestGrowingAndShrinkingUnderLoad leaves the clients one of the three nodes that they were given.
func TestGrowingAndShrinkingUnderLoad(t *testing.T) {
	forLanguages(t, []string{"Java", "Go"}, func(t *testing.T, l language) {
		c := harness.Start(t, harness.Options{Groups: 6})
		underLoad(t, l, c, c.Endpoint(), func(progress func(calls int)) {
			c.Grow(6)
			progress(100)
			c.Shrink(slices.Clone(c.Nodes[1:6])...)
			progress(100)
		})
	})
}

// TestHealingAndALostZoneUnderLoad loses two zones' copies of some groups, the first of which has been rebuilt by then.
func TestHealingAndALostZoneUnderLoad(t *testing.T) {
	forLanguages(t, []string{"Java"}, func(t *testing.T, l language) {
		c := harness.Start(t, harness.Options{Nodes: 6, PerZone: 2, Groups: 4, Flags: []string{"--heal-after", "3s"}})
		c.AwaitPlaced()
		underLoad(t, l, c, c.Endpoint(), func(progress func(calls int)) {
			c.Nodes[0].Kill()
			c.AwaitStatus("the node to be replaced", func(s cluster.Status) error {
				for _, g := range s.AllGroups() {
					if len(s.Nodes[0].Holds) > 0 || g.Survives < 1 || g.FatalZone != "" || g.Move != nil {
						return fmt.Errorf("%+v", g)
					}
				}
				return nil
			})
			c.Nodes[2].Kill()
			c.Nodes[3].Kill()
			progress(300)
		})
	})
}

// underLoad has producers and each kind of consumer work across a disturbance, which may wait for their progress.
func underLoad(t *testing.T, l language, c *harness.Cluster, endpoint string, disturb func(progress func(calls int))) {
	s := &scene{stage: &stage{driver: startDriver(t, l, endpoint), language: l, cluster: c}, t: t, name: "orders"}
	s.admin("topic", "create", s.name, "--dedup-window", "1m")
	s.admin("group", "create", "fifo", "--fifo")
	ordered, plain := s.start(wire.Request{Op: "listen", Group: "fifo"}), s.start(wire.Request{Op: "listen", Group: "plain"})
	producer, simple := s.producer(), s.simple()

	sending, stopSending := context.WithCancel(t.Context())
	receiving, stopReceiving := context.WithCancel(t.Context())
	traffic, returned := &load{sent: map[string]bool{}}, make(chan []string, 1)
	var running sync.WaitGroup
	defer running.Wait()
	defer stopSending()
	defer stopReceiving()
	for sender := range senders {
		running.Go(func() { traffic.run(sending, s, producer, sender) })
	}
	go func() { returned <- acknowledgeAll(receiving, s, simple) }()
	awaitMore(s, 100, ordered, plain)
	traffic.disturbed = time.Now()
	disturb(func(calls int) { awaitMore(s, calls, ordered, plain) })
	stopSending()
	running.Wait()
	for _, group := range []string{"fifo", "plain", s.name} {
		s.awaitNoLag(group)
	}
	stopReceiving()
	assert.Empty(t, <-returned, "these returned after their acknowledgement")
	if l.oneAddress {
		t.Logf("%d sends failed: %v", len(traffic.failures), traffic.failures)
	} else {
		assert.Empty(t, traffic.failures)
	}
	t.Logf("%d sends, of which the slowest took %v", traffic.count.Load(), traffic.slowest.Round(time.Millisecond))
	for name, consumer := range map[string]string{"the FIFO consumer": ordered, "the plain push consumer": plain} {
		traffic.judge(t, name, s.delivered(consumer), consumer == ordered)
	}
}

func (l *load) judge(t *testing.T, name string, calls []wire.Message, ordered bool) {
	missing, firsts := maps.Clone(l.sent), map[string][]string{}
	var pause time.Duration
	lastCall := map[string]time.Time{} // by message group
	for _, m := range calls {
		// A message whose answer was lost with its node comes again as the same attempt, and does not wait for its lease to end.
		require.Equal(t, 1, m.Attempt, "%s got %q", name, m.Body)
		if _, first := missing[m.Body]; !first {
			continue
		}
		delete(missing, m.Body)
		firsts[m.MessageGroup] = append(firsts[m.MessageGroup], m.Body)
		if last := lastCall[m.MessageGroup]; m.Seen.After(l.disturbed) && last.After(l.disturbed.Add(-time.Second)) {
			pause = max(pause, m.Seen.Sub(last))
		}
		lastCall[m.MessageGroup] = m.Seen
	}
	assert.Empty(t, missing, "%s never got these", name)
	for group, order := range firsts {
		assert.True(t, !ordered || group == "" || slices.IsSorted(order), "%s got %s out of order: %q", name, group, order)
	}
	t.Logf("%s got %d duplicates, and no message of some message group for up to %v", name, len(calls)-len(l.sent), pause.Round(time.Millisecond))
}

// TestNodeJSWithOneMembersAddress loses another member, to which its route had pinned a group.
func TestNodeJSWithOneMembersAddress(t *testing.T) {
	t.Parallel()
	takeTurn(t)
	c, node := harness.Start(t, harness.Options{}), languages[len(languages)-1]
	s := &scene{stage: &stage{driver: startDriver(t, node, c.Nodes[0].GRPCAddr()), language: node, cluster: c}, t: t, name: "orders"}
	consumer, producer := s.push(), s.producer()
	const batch = 30
	for round := range 2 {
		for i := range batch {
			s.send(producer, wire.Message{Body: fmt.Sprint(round, i)})
		}
		s.awaitPushed(consumer, (round+1)*batch)
		if s.awaitNoLag(s.name); round == 0 {
			c.Nodes[1].Kill()
		}
	}
}
