package goclient

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/harness"
)

// Subscription says what a consumer reads. A new group starts at the first offset.
type Subscription struct {
	Group, Topic string
	Tags         string // "" means all
	SQL          string // replaces Tags
	// Handle decides each delivery's result, on many goroutines; nil accepts all.
	Handle func(context.Context, *primitive.MessageExt) consumer.ConsumeResult
}

// Delivery is a message as it was when a consumer was given it.
type Delivery struct {
	Body, Tag      string
	Queue          primitive.MessageQueue
	QueueOffset    int64
	ReconsumeTimes int32
	At             time.Time
}

// Consumer is a push consumer that records what it is given.
type Consumer struct {
	rocketmq.PushConsumer

	t          testing.TB
	mu         sync.Mutex
	deliveries []Delivery
	counts     map[string]int // by body
}

// Consume starts a consumer that is shut down when the test ends.
func Consume(t testing.TB, nameServers []string, s Subscription, options ...consumer.Option) *Consumer {
	t.Helper()
	instance := instanceName()
	push, err := rocketmq.NewPushConsumer(append([]consumer.Option{
		consumer.WithNameServer(nameServers),
		consumer.WithInstance(instance),
		consumer.WithGroupName(s.Group),
		consumer.WithConsumeFromWhere(consumer.ConsumeFromFirstOffset),
	}, options...)...)
	require.NoError(t, err)

	c := &Consumer{PushConsumer: push, t: t, counts: map[string]int{}}
	selector := consumer.MessageSelector{Type: consumer.TAG, Expression: s.Tags}
	if s.SQL != "" {
		selector = consumer.MessageSelector{Type: consumer.SQL92, Expression: s.SQL}
	}
	require.NoError(t, push.Subscribe(s.Topic, selector, func(ctx context.Context, batch ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
		message := batch[0] // the default batch size is 1
		c.record(message)
		if s.Handle == nil {
			return consumer.ConsumeSuccess, nil
		}
		return s.Handle(ctx, message), nil
	}))
	require.NoError(t, push.Start())
	t.Cleanup(func() {
		_ = push.Shutdown()
		removeLocalOffsets(instance)
	})
	return c
}

// removeLocalOffsets deletes what a broadcasting consumer keeps in the user's home folder.
func removeLocalOffsets(instance string) {
	root := filepath.Join(os.Getenv("HOME"), ".rocketmq_client_go")
	dirs, _ := filepath.Glob(filepath.Join(root, "*@"+instance))
	for _, dir := range dirs {
		_ = os.RemoveAll(dir)
		_ = os.Remove(root) // only if it is empty
	}
}

func (c *Consumer) record(m *primitive.MessageExt) {
	c.mu.Lock()
	defer c.mu.Unlock()
	d := Delivery{string(m.Body), m.GetTags(), *m.Queue, m.QueueOffset, m.ReconsumeTimes, time.Now()}
	c.deliveries = append(c.deliveries, d)
	c.counts[d.Body]++
}

// Deliveries returns all deliveries so far, in order.
func (c *Consumer) Deliveries() []Delivery {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.deliveries)
}

// Bodies returns the distinct bodies delivered so far, sorted.
func (c *Consumer) Bodies() (bodies []string) {
	for _, d := range c.Deliveries() {
		bodies = append(bodies, d.Body)
	}
	slices.Sort(bodies)
	return slices.Compact(bodies)
}

// Count returns how often a body has been delivered.
func (c *Consumer) Count(body string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.counts[body]
}

// Await waits until each body has been delivered.
func (c *Consumer) Await(bodies ...string) {
	c.t.Helper()
	AwaitAny(c.t, bodies, c)
}

// AwaitAny waits until each body has been delivered to one of the consumers.
func AwaitAny(t testing.TB, bodies []string, consumers ...*Consumer) {
	t.Helper()
	missing := slices.Clone(bodies)
	harness.Eventually(t, "messages to be consumed", func() error {
		for _, c := range consumers {
			missing = slices.DeleteFunc(missing, func(body string) bool { return c.Count(body) > 0 })
		}
		if len(missing) > 0 {
			return fmt.Errorf("%d of %d are missing, such as %.60q", len(missing), len(bodies), missing[0])
		}
		return nil
	})
}
