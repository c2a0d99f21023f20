package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/goclient"
	"github.com/raftmq/raftmq/e2e/internal/harness"
)

// The product's main promise. The leader stays down until the clients have
// found the new one by themselves, which takes the Go client about 33 s.
func TestKilledLeaderLosesNothing(t *testing.T) {
	t.Parallel()
	for _, groups := range []int{1, 3} {
		t.Run(fmt.Sprintf("groups=%d", groups), func(t *testing.T) {
			t.Parallel()
			c := harness.Start(t, harness.Options{Groups: groups % 3}) // three is the default
			require.Len(t, c.Groups(), groups)
			commitWithStockConsumer(t, c, "auditors", "audit", 7)
			c.CreateTopic("orders", 3)
			billing := goclient.Consume(t, c.NameServers(), goclient.Subscription{Group: "billing", Topic: "orders", Tags: "created || paid"})
			shipping := goclient.Consume(t, c.NameServers(), goclient.Subscription{Group: "shipping", Topic: "orders", Tags: "shipped"})

			load := goclient.StartLoad(t, c.NameServers(), goclient.LoadOptions{Topic: "orders", Count: 10_000, Senders: 16})
			load.Await(5000)
			leader := c.Leader(0)
			leader.Kill()
			require.Less(t, len(load.Acks()), 10_000, "the kill came too late to test anything")

			load.Await(10_000)
			if groups > 1 {
				require.Empty(t, load.Failures(), "the client's own retries must reach another group")
			}
			billing.Await(load.Bodies("created", "paid")...)
			shipping.Await(load.Bodies("shipped")...)
			requireTags(t, billing, "created", "paid")
			requireTags(t, shipping, "shipped")
			load.RequireStored(c.Live()...)

			leader.Start()
			load.RequireStored(leader)
			for _, n := range c.Nodes {
				require.EqualValues(t, 7, n.Broker(0).Offset("auditors", "audit", 0), n.Name)
			}
			require.NoError(t, billing.Shutdown())
			require.NoError(t, shipping.Shutdown())
			c.RequireIdenticalReplicas()
		})
	}
}

// commitWithStockConsumer has a consumer read some messages of a new topic and leave, and then adds one more.
func commitWithStockConsumer(t *testing.T, c *harness.Cluster, group, topic string, count int) {
	c.CreateTopic(topic, 1)
	broker := c.Leader(0).Broker(0)
	bodies := goclient.Numbered("read", count)
	for _, body := range bodies {
		broker.Send(topic, 0, "", body)
	}
	reader := goclient.Consume(t, c.NameServers(), goclient.Subscription{Group: group, Topic: topic})
	reader.Await(bodies...)
	harness.Eventually(t, "the consumer to commit", func() error {
		if offset := broker.Offset(group, topic, 0); offset != int64(count) {
			return fmt.Errorf("its offset is %d", offset)
		}
		return nil
	})
	require.NoError(t, reader.Shutdown())
	broker.Send(topic, 0, "", "unread")
}

func requireTags(t *testing.T, c *goclient.Consumer, tags ...string) {
	for _, d := range c.Deliveries() {
		require.Contains(t, tags, d.Tag)
	}
}
