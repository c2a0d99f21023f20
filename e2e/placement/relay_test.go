//go:build heavy

package placement

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/cluster"
	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

func TestARelayedConsumerOutlivesItsRelayButNotItsConnection(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 5, Groups: 1, Flags: small()})
	bare, holder := c.Without(0), c.Leader(0).Broker(0)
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
	bare := c.Without(0)[0]
	bare.Stop()
	bare.Flags = append(bare.Flags, "--acl")
	bare.Start()
	send := harness.SendRequest(topic, 0, "", "hello")
	c.Leader(0).Broker(0).Do(send)
	require.Equal(t, protocol.NoPermission, bare.Broker(0).Ask(send).Code)
	transport.Sign(send, protocol.ClusterUser, harness.Secret)
	bare.Broker(0).Do(send)
}

func TestARelayedSendThatWasOvertakenIsNotAcknowledged(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 4, Groups: 1, Proxied: true, Flags: small("--topics", topic)})
	bare, former := c.Without(0)[0], c.Leader(0)
	replicas := c.AwaitHealthy().Metadata.Replicas
	third := c.Nodes[slices.IndexFunc(replicas, func(r cluster.ReplicaStatus) bool { return r.Voter && r.Node != bare.Name && r.Node != former.Name })]
	manage(t, third, "leader", "transfer", fsm.MetadataName, third.Name) // so that only the relay needs the link
	conn := bare.Broker(0)
	conn.Send(topic, 0, "", "connects")
	bare.CutLinkTo(former)
	late := make(chan *transport.Command, 1)
	conn.Go(harness.SendRequest(topic, 0, "", "late"), func(response *transport.Command, _ error) { late <- response })
	manage(t, third, "node", "drain", former.Name)
	var overtaking int64
	harness.Eventually(t, "a send to go through another holder", func() error {
		answer := conn.Ask(harness.SendRequest(topic, 0, "", "overtakes"))
		if answer.Code != 0 {
			return errors.New(answer.Remark)
		}
		overtaking = conn.Int(answer, "queueOffset")
		return nil
	})
	c.Heal()
	if answer := <-late; answer.Code == 0 { // as it may, had the relay gone to another holder from the start
		require.Less(t, conn.Int(answer, "queueOffset"), overtaking)
	}
}
