package remoting

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

func assignmentRequest(topic, client, strategy, model string) *transport.Command {
	return jsonRequest(protocol.QueryAssignment, fields{"topic": topic, "consumerGroup": "g", "clientId": client, "strategyName": strategy, "messageModel": model})
}

func modeRequest(topic, mode string, share int) *transport.Command {
	return jsonRequest(protocol.SetRequestMode, fields{"topic": topic, "consumerGroup": "g", "mode": mode, "popShareQueueNum": share})
}

func TestAssignments(t *testing.T) {
	t.Parallel()
	n := startCluster(t, 1, 2)[0]
	c, second := n.client(), n.dial(n.endpoint.GroupPort(1))
	c.must(putTopicRequest("T", 2))
	second.must(putTopicRequest("T", 2))
	for _, member := range []string{"c1", "c2", "c3"} {
		n.client().must(heartbeatRequest(member, "T", "*", "1"))
	}
	// It writes the mode, a or b for the group, and the queue id.
	assigned := func(topic, client, strategy, model string) string {
		body := decodeJSON[assignmentBody](t, second.must(assignmentRequest(topic, client, strategy, model)))
		require.NotNil(t, body.Queues)
		var words []string
		for _, q := range body.Queues {
			words = append(words, fmt.Sprint(q.Mode, map[bool]string{true: ":a", false: ":b"}[q.Queue.Broker == n.firstBroker()], q.Queue.ID))
		}
		return strings.Join(words, " ")
	}
	require.Equal(t, "PULL:a0 PULL:a1", assigned("T", "c1", "AVG", protocol.Clustering))
	require.Equal(t, "PULL:b1", assigned("T", "c3", "AVG", protocol.Clustering))
	require.Equal(t, "PULL:a0 PULL:b1", assigned("T", "c1", "AVG_BY_CIRCLE", protocol.Clustering))
	require.Equal(t, "PULL:a0 PULL:a1 PULL:b0 PULL:b1", assigned("T", "c1", "AVG", protocol.Broadcasting))
	require.Empty(t, assigned("T", "stranger", "AVG", protocol.Clustering))
	require.Empty(t, assigned("%RETRY%g_T", "c1", "AVG", protocol.Clustering))

	second.must(modeRequest("T", modePop, 0))
	require.Equal(t, "POP:a-1 POP:b-1", assigned("T", "c2", "AVG", protocol.Clustering))
	require.Equal(t, "PULL:a0", assigned("%RETRY%g", "c1", "AVG", protocol.Clustering))
	c.must(modeRequest("T", modePop, 1))
	require.Equal(t, "POP:a0 POP:a1 POP:b1", assigned("T", "c3", "AVG", protocol.Clustering))
	c.must(modeRequest("T", modePull, 1))

	c.expect(protocol.InvalidParameter, modeRequest("T", "pop", 0))
	c.expect(protocol.TopicNotExist, modeRequest("missing", modePop, 0))
	c.expect(protocol.NoPermission, modeRequest("%RETRY%g", modePop, 0))
	c.expect(protocol.InvalidParameter, assignmentRequest("T", "c1", "CONSISTENT_HASH", protocol.Clustering))
	c.expect(protocol.TopicNotExist, assignmentRequest("missing", "c1", "AVG", protocol.Clustering))
	require.Equal(t, "PULL:b0", assigned("T", "c2", "AVG", protocol.Clustering))
}
