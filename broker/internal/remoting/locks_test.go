package remoting

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

func lockRequest(code int, group, client string, queues ...protocol.Queue) *transport.Command {
	return jsonRequest(code, protocol.LockRequest{Group: group, Client: client, Queues: queues})
}

// lock returns the queues that a client of group g was granted.
func (c *client) lock(client string, queues ...protocol.Queue) []protocol.Queue {
	c.t.Helper()
	return decodeJSON[protocol.LockedQueues](c.t, c.must(lockRequest(protocol.LockQueues, "g", client, queues...))).Queues
}

func (n *testNode) queueOfT(id int32) protocol.Queue {
	return protocol.Queue{Broker: n.firstBroker(), ID: id, Topic: "T"}
}

func TestLockBelongsToItsHolder(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c, q0, q1 := n.client(), n.queueOfT(0), n.queueOfT(1)
	c.must(putTopicRequest("T", 2))
	holder := n.client()
	require.Equal(t, []protocol.Queue{q0}, holder.lock("c1", q0))
	holder.Close()
	require.Equal(t, []protocol.Queue{q1}, c.lock("c2", q0, q1))
	require.Equal(t, []protocol.Queue{q0}, c.lock("c1", q0, q1))
	require.Contains(t, string(c.must(lockRequest(protocol.LockQueues, "other", "c2", q0)).Body), `"queueId":0`)

	c.must(lockRequest(protocol.UnlockQueues, "g", "c2", q0))
	require.JSONEq(t, `{"lockOKMQSet":[]}`, string(c.must(lockRequest(protocol.LockQueues, "g", "c2", q0)).Body))
	require.NoError(t, c.Notify(lockRequest(protocol.UnlockQueues, "g", "c1", q0)))
	require.Equal(t, []protocol.Queue{q0}, c.lock("c2", q0))

	c.must(request(protocol.DeleteTopic, fields{"topic": "T"}, nil))
	c.must(putTopicRequest("T", 2))
	require.Equal(t, []protocol.Queue{q0, q1}, c.lock("c3", q0, q1))
}

func TestBadLockRequestLocksNothing(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c, q := n.client(), n.queueOfT(0)
	c.must(putTopicRequest("T", 1))
	require.Empty(t, c.lock("c1", n.queueOfT(1), n.queueOfT(-1), protocol.Queue{Broker: "elsewhere", Topic: "T"}, protocol.Queue{Broker: q.Broker, Topic: "../T"}))
	for _, code := range []int{protocol.LockQueues, protocol.UnlockQueues} {
		c.expect(protocol.InvalidParameter, lockRequest(code, "g", "", q))
		c.expect(protocol.InvalidParameter, lockRequest(code, "g", strings.Repeat("c", 256), q))
		c.expect(protocol.InvalidParameter, lockRequest(code, "a b", "c1", q))
	}
	c.expect(protocol.InvalidParameter, lockRequest(protocol.LockQueues, "g", "c1", slices.Repeat([]protocol.Queue{q}, 32_769)...))
	require.Len(t, c.lock("c2", q), 1)
}

func TestLockOutlivesTheLeader(t *testing.T) {
	t.Parallel()
	leader, followers := byRole(t, startCluster(t, 3, 1))
	q := leader.queueOfT(0)
	leader.client().must(putTopicRequest("T", 1))
	require.Len(t, leader.client().lock("c1", q), 1)
	stopLeader(leader, followers[0])
	require.Empty(t, followers[0].client().lock("c2", q))
	require.Len(t, followers[0].client().lock("c1", q), 1)
}
