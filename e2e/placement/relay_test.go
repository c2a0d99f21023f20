//go:build heavy

package placement

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

// bareNodes returns those that do not hold the first group.
func bareNodes(c *harness.Cluster) []*harness.Node {
	holders := c.Holders(0)
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *harness.Node) bool { return slices.Contains(holders, n) })
}

func TestARelayedConsumerOutlivesItsRelayButNotItsConnection(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 5, Groups: 1, Flags: small()})
	bare, holder := bareNodes(c), c.Leader(0).Broker(0)
	if status := c.AwaitHealthy(); status.Metadata.Leader == bare[0].Name { // whose loss would hold a leave up
		slices.Reverse(bare)
	}
	join := func(n *harness.Node, id string) *harness.Conn {
		body, err := json.Marshal(protocol.HeartbeatData{ClientID: id, Consumers: []protocol.ConsumerData{{Group: "g", Model: protocol.Clustering}}})
		require.NoError(t, err)
		conn := harness.Dial(t, n.BrokerAddr(0))
		conn.Do(harness.Request(protocol.Heartbeat, nil, body))
		return conn
	}
	join(bare[0], "stays")
	leaves := join(bare[1], "leaves")
	bare[0].Kill()
	leaves.Close()

	// Were both treated alike, the one that was cut off first would not be the last to go.
	var members string
	harness.Eventually(t, "the consumer to leave", func() error {
		members = string(holder.Do(harness.Request(protocol.GetConsumerList, harness.Fields{"consumerGroup": "g"}, nil)).Body)
		if strings.Contains(members, "leaves") {
			return fmt.Errorf("the members are %s", members)
		}
		return nil
	})
	require.JSONEq(t, `{"consumerIdList":["stays"]}`, members)
}

func TestANodeWithAccessControlDoesNotRelayAroundIt(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 4, Groups: 1, Flags: small("--secret-file", harness.NewKeys(t).Secret)})
	bare := bareNodes(c)[0]
	bare.Stop()
	bare.Flags = append(bare.Flags, "--acl")
	bare.Start()
	send := harness.SendRequest(topic, 0, "", "hello")
	c.Leader(0).Broker(0).Do(send)
	require.Equal(t, protocol.NoPermission, bare.Broker(0).Ask(send).Code)
	transport.Sign(send, protocol.ClusterUser, harness.Secret)
	bare.Broker(0).Do(send)
}
