package remoting

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/protocol"
)

func (c *client) consumers() []string {
	c.t.Helper()
	return decodeJSON[protocol.ConsumerList](c.t, c.must(queueRequest(protocol.GetConsumerList, ""))).ClientIDs
}

func TestMembersAreSharedAndToldOfChanges(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3, 1)
	first, second, observer := nodes[0].client(), nodes[1].client(), nodes[2].client()
	observer.expect(protocol.SystemError, queueRequest(protocol.GetConsumerList, ""))

	first.must(heartbeatRequest("c1", "T", "*", "1"))
	first.awaitPush(protocol.NotifyConsumersChange)
	nodes[2].nameServer().must(routeRequest("%RETRY%g"))
	second.must(heartbeatRequest("c2", "T", "*", "1"))
	require.Equal(t, "g", first.awaitPush(protocol.NotifyConsumersChange).Fields.Get("consumerGroup"))
	nodes[2].client().must(heartbeatRequest("c1", "T", "*", "1"))
	require.Equal(t, []string{"c1", "c2"}, observer.consumers())

	second.Close()
	first.awaitPush(protocol.NotifyConsumersChange)
	require.Equal(t, []string{"c1"}, observer.consumers())

	first.must(request(protocol.UnregisterClient, fields{"clientID": "c1", "consumerGroup": "g"}, nil))
	observer.expect(protocol.SystemError, queueRequest(protocol.GetConsumerList, ""))
	first.must(heartbeatRequest("c1", "T", "*", "1"))
	require.Equal(t, []string{"c1"}, observer.consumers())
}

func TestMembersOutliveTheirNode(t *testing.T) {
	t.Parallel()
	leader, followers := byRole(t, startCluster(t, 3, 1))
	followers[0].client().must(heartbeatRequest("c1", "T", "*", "1"))
	stopLeader(followers[0], leader) // it may lead the metadata
	require.Equal(t, []string{"c1"}, leader.client().consumers())
}
