//go:build heavy

package clients

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/goclient"
	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/internal/protocol"
)

// oneQueue is a node whose topic t has a single queue.
type oneQueue struct {
	*harness.Node
	t *testing.T
}

func startOneQueue(t *testing.T) oneQueue {
	t.Parallel()
	q := oneQueue{harness.Start(t, harness.Options{Nodes: 1}).Nodes[0], t}
	q.raftmq("topic create t --queues 1")
	return q
}

func (q oneQueue) raftmq(line string) {
	output, err := harness.CLI(q.t, append(strings.Fields(line), "-n", q.NameServerAddr(), "--timeout", "1m")...)
	require.NoError(q.t, err, output)
}

func (q oneQueue) send(prefix string, count int) []string {
	bodies, conn := goclient.Numbered(prefix, count), q.Broker(0)
	for _, body := range bodies {
		conn.Send("t", 0, "", body)
	}
	return bodies
}

func (q oneQueue) consume(group string, options ...consumer.Option) *goclient.Consumer {
	return goclient.Consume(q.t, []string{q.NameServerAddr()}, goclient.Subscription{Group: group, Topic: "t"}, options...)
}

// resumeAndAwait keeps resuming a consumer, which spares it the wait for its next rebalance.
func (q oneQueue) resumeAndAwait(c *goclient.Consumer, bodies []string) {
	harness.Eventually(q.t, "the last message", func() error {
		if c.Resume(); c.Count(bodies[len(bodies)-1]) == 0 {
			return errors.New("it has not come")
		}
		return nil
	})
	c.Await(bodies...)
}

func TestAQueueThatIsAssignedLateYieldsAllSinceTheSubscription(t *testing.T) {
	q := startOneQueue(t)
	q.send("expired", 1) // so that the queue is not young
	q.raftmq("topic update t --retention 1s")
	harness.Eventually(t, "retention", func() error {
		if first, _ := q.Broker(0).Bounds("t", 0); first == 0 {
			return errors.New("the message is still there")
		}
		return nil
	})
	q.raftmq("topic update t --retention 0")
	before := q.send("before", 3)

	fromEnd := consumer.WithConsumeFromWhere(consumer.ConsumeFromLastOffset)
	unassigned := consumer.WithStrategy(func(string, string, []*primitive.MessageQueue, []string) []*primitive.MessageQueue { return nil })
	groups := map[string][]consumer.Option{
		"last": {fromEnd}, "first": nil,
		"timed": {consumer.WithConsumeFromWhere(consumer.ConsumeFromTimestamp), consumer.WithConsumeTimestamp(time.Now().UTC().Add(-time.Hour).Format("20060102150405"))},
	}
	for group, options := range groups {
		idle := q.consume(group, append(options, unassigned)...)
		q.Broker(0).Do(harness.Request(protocol.GetConsumerList, harness.Fields{"consumerGroup": group}, nil))
		require.NoError(t, idle.Shutdown())
	}
	after := q.send("after", 3)
	for group, options := range groups {
		want, c := append(after[:3:3], before...), q.consume(group, options...)
		if group == "last" {
			want = after
		}
		q.resumeAndAwait(c, want)
		require.Equal(t, want, c.Bodies(), group)
	}
}

func TestAGroupBeginsWhereItWasCreatedTo(t *testing.T) {
	q := startOneQueue(t)
	q.send("before", 3)
	q.raftmq("group create g --topic t --from end")
	after, c := q.send("after", 3), q.consume("g")
	c.Await(after...)
	require.Equal(t, after, c.Bodies())
}

func TestARunningConsumerMissesNothingOfARecreatedTopic(t *testing.T) {
	q := startOneQueue(t)
	old := q.send("old", 10)
	consumers := []*goclient.Consumer{q.consume("shares"), q.consume("broadcasts", consumer.WithConsumerModel(consumer.BroadCasting))}
	for _, c := range consumers {
		c.Await(old...)
		c.Suspend()
	}
	q.raftmq("topic delete t --yes")
	q.raftmq("topic create t --queues 1")
	fresh := q.send("new", 50)
	for _, c := range consumers {
		c.Resume()
	}
	for _, c := range consumers {
		q.resumeAndAwait(c, fresh)
	}
}

func TestARunningConsumerMissesNothingAfterARestore(t *testing.T) {
	q, dir := startOneQueue(t), t.TempDir()
	known := q.consume("known")
	known.Await(q.send("kept", 5)...)
	output, err := q.Admin("backup", dir)
	require.NoError(t, err, output)
	consumers, lost := []*goclient.Consumer{known, q.consume("newer")}, q.send("lost", 10)
	for _, c := range consumers {
		c.Await(lost...)
		c.Suspend()
	}
	q.Kill()
	q.Wipe()
	output, err = harness.CLI(t, "restore", dir, "--data", q.Dir)
	require.NoError(t, err, output)
	q.Start()
	fresh := q.send("new", 50)
	for _, c := range consumers {
		c.Resume()
	}
	for _, c := range consumers {
		q.resumeAndAwait(c, fresh)
	}
}
