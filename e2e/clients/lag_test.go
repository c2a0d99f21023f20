//go:build heavy

package clients

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/goclient"
	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/internal/api"
	"github.com/raftmq/raftmq/internal/protocol"
)

// awaitLag waits until `group describe` gives group g's members, lag and warnings.
func awaitLag(t *testing.T, c *harness.Cluster, members int, lag int64, warnings ...string) {
	t.Helper()
	harness.Eventually(t, "the lag", func() error {
		var group api.ConsumerGroup
		out, err := harness.CLI(t, "group", "describe", "g", "--json", "--namesrv", c.NameServers()[0])
		if err != nil || json.Unmarshal([]byte(out), &group) != nil ||
			group.Members != members || group.Lag != lag || fmt.Sprint(group.Warnings) != fmt.Sprint(warnings) {
			return fmt.Errorf("%s (%v)", out, err)
		}
		return nil
	})
}

// awaitDelivered waits until every node says that group g has got so many messages of "orders".
func awaitDelivered(t *testing.T, c *harness.Cluster, want int) {
	t.Helper()
	for _, n := range c.Nodes {
		harness.Eventually(t, "the deliveries that "+n.Name+" counts", func() error {
			sum := 0
			for group := range c.Groups() {
				var figure map[string]struct{ Sum int }
				answer := n.Broker(group).Do(harness.Request(protocol.GetStats, harness.Fields{"statsName": "GROUP_GET_NUMS", "statsKey": "orders@g"}, nil))
				require.NoError(t, json.Unmarshal(answer.Body, &figure))
				sum += figure["statsHour"].Sum
			}
			if sum != want {
				return fmt.Errorf("%d, not %d", sum, want)
			}
			return nil
		})
	}
}

func TestLagAndRateFollowAGroupThroughASkipAFilterAndAnotherTopic(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	c.CreateTopic("orders", 1)
	c.CreateTopic("refunds", 1)
	p := goclient.Producer(t, c.NameServers(), goclient.Patient)
	goclient.SendAll(t, p, "orders", "paid", goclient.Numbered("skipped", 30))
	c.Nodes[0].Broker(0).CommitOffset("g", "orders", 0, 0)
	awaitLag(t, c, 0, 30, "no member is online, and messages wait")
	out, err := harness.CLI(t, "group", "reset", "g", "--topic", "orders", "--to", "end", "--yes", "--namesrv", c.NameServers()[0])
	require.NoError(t, err, out)

	first, paid := goclient.Consume(t, c.NameServers(), goclient.Subscription{Group: "g", Topic: "orders", Tags: "paid"}), goclient.Numbered("paid", 6)
	goclient.SendAll(t, p, "orders", "paid", paid)
	goclient.SendAll(t, p, "orders", "unwanted", goclient.Numbered("unwanted", 9))
	first.Await(paid...)
	awaitLag(t, c, 1, 0)
	awaitDelivered(t, c, len(first.Bodies()))

	require.NoError(t, first.Shutdown())
	goclient.Consume(t, c.NameServers(), goclient.Subscription{Group: "g", Topic: "refunds"})
	goclient.SendAll(t, p, "orders", "paid", goclient.Numbered("given up", 6))
	awaitLag(t, c, 1, 0)
	awaitDescription(t, c, "g", "no member subscribes")
}
