package e2e

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"testing"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/goclient"
	"github.com/raftmq/raftmq/e2e/internal/harness"
)

// features holds a scenario for each messaging feature of the stock Go client.
// Each feature_*_test.go file adds its own.
var features = map[string]func(*scenario){}

// TestGoClientFeatures runs all scenarios at once against one cluster. When all have reached their middle,
// nothing happens, or the first group's leader is killed, or most replicas move away from where the routes have them.
func TestGoClientFeatures(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"calm", "failover", "moves"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			c := harness.Start(t, harness.Options{Flags: harness.QuickTimers})
			runScenarios(t, c, func() {
				switch mode {
				case "failover":
					c.Leader(0).Kill()
					c.AwaitLeaders()
				case "moves":
					c.Grow(6)
				}
			})
			c.Start()
			c.RequireIdenticalReplicas()
		})
	}
}

func runScenarios(t *testing.T, c *harness.Cluster, middle func()) {
	var prepared, arrived, all sync.WaitGroup
	prepared.Add(len(features))
	arrived.Add(len(features))
	resume := make(chan struct{})
	defer all.Wait()
	defer close(resume)
	for name, play := range features {
		prepare, arrive := sync.OnceFunc(prepared.Done), sync.OnceFunc(arrived.Done)
		s := &scenario{topic: name, perhapsSentTwice: map[string]bool{}}
		s.failover = func(justBefore func()) {
			prepare()
			prepared.Wait()
			justBefore()
			arrive()
			<-resume
		}
		all.Go(func() {
			defer arrive() // one that failed, or that -run left out, holds up no other
			defer prepare()
			t.Run(name, func(t *testing.T) { s.play(t, c.For(t), play) })
		})
	}
	arrived.Wait()
	middle()
}

// scenario is what a feature's test works with.
type scenario struct {
	*testing.T
	cluster *harness.Cluster
	topic   string // its own; also the name of its groups
	queues  []primitive.MessageQueue
	// failover waits for all scenarios, runs a quick last step, and returns when the leader
	// has been replaced, unless the run is calm. The client's routes are stale for up to 30 s more.
	failover func(justBefore func())

	producer         rocketmq.Producer
	turn             int
	perhapsSentTwice map[string]bool
}

func (s *scenario) play(t *testing.T, c *harness.Cluster, play func(*scenario)) {
	s.T, s.cluster = t, c
	c.CreateTopic(s.topic, 2)
	for _, group := range c.Groups() {
		s.queues = append(s.queues, primitive.MessageQueue{BrokerName: group}, primitive.MessageQueue{BrokerName: group, QueueId: 1})
	}
	s.producer = goclient.Producer(t, c.NameServers(), producerOptions()...)
	play(s)
}

// producerOptions leave the choice of queue, and every retry, to scenario.deliver.
func producerOptions(more ...producer.Option) []producer.Option {
	return append(more, goclient.Patient, producer.WithRetry(0), producer.WithQueueSelector(namedQueue{}))
}

// namedQueue selects the queue that a message names, in the message's topic.
type namedQueue struct{}

func (namedQueue) Select(m *primitive.Message, _ []*primitive.MessageQueue, _ string) *primitive.MessageQueue {
	return &primitive.MessageQueue{Topic: m.Topic, BrokerName: m.Queue.BrokerName, QueueId: m.Queue.QueueId}
}

// oneEach returns as many bodies as there are queues.
func (s *scenario) oneEach(prefix string) []string {
	return goclient.Numbered(prefix, len(s.queues))
}

// deliver repeats an attempt to send a body until it succeeds. Each call takes the next queue.
func (s *scenario) deliver(body string, attempt func(*primitive.Message) error) {
	s.Helper()
	queue := s.queues[s.turn%len(s.queues)]
	s.turn++
	harness.Eventually(s, "a send to succeed", func() error {
		message := goclient.Message(s.topic, "", body)
		message.Queue = &queue
		err := attempt(message)
		if failed, ok := errors.AsType[*net.OpError](err); err != nil && (!ok || failed.Op != "dial") {
			s.perhapsSentTwice[body] = true
		}
		return err
	})
}

// sendWith delivers each body through p, after letting adjust, unless nil, change the message.
func (s *scenario) sendWith(p rocketmq.Producer, bodies []string, adjust func(*primitive.Message)) {
	s.Helper()
	for _, body := range bodies {
		s.deliver(body, func(m *primitive.Message) error {
			if adjust != nil {
				adjust(m)
			}
			_, err := p.SendSync(context.Background(), m)
			return err
		})
	}
}

func (s *scenario) send(bodies []string) {
	s.Helper()
	s.sendWith(s.producer, bodies, nil)
}

// consume starts a consumer of the scenario's topic.
func (s *scenario) consume(subscription goclient.Subscription, options ...consumer.Option) *goclient.Consumer {
	s.Helper()
	subscription.Topic = s.topic
	if subscription.Group == "" {
		subscription.Group = s.topic
	}
	return goclient.Consume(s, s.cluster.NameServers(), subscription, options...)
}

// read returns the bodies in a topic, sorted.
func (s *scenario) read(topic string) []string {
	s.Helper()
	return s.cluster.Live()[0].ReadTopic(topic).Bodies()
}

// requireStoredOnce requires the topic to hold just these bodies, once each unless a send's outcome was unknown.
func (s *scenario) requireStoredOnce(bodies []string) {
	s.Helper()
	stored := slices.CompactFunc(s.read(s.topic), func(a, b string) bool { return a == b && s.perhapsSentTwice[a] })
	require.ElementsMatch(s, bodies, stored)
}
