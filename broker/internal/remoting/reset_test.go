package remoting

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

func resetRequest(topic string, time int64) *transport.Command {
	return request(protocol.ResetOffset, fields{"topic": topic, "group": "g", "timestamp": time, "isForce": true, "offset": -1}, nil)
}

// offsetTableOfT is the table that holds one value, for queue 0 of topic T.
func (n *testNode) offsetTableOfT(value any) string {
	return fmt.Sprintf(`{"offsetTable":{{"brokerName":%q,"queueId":0,"topic":"T"}:%v}}`, n.firstBroker(), value)
}

// consumeThree stores three messages in a topic T of one queue, and commits them as group g.
func (c *client) consumeThree() {
	c.must(putTopicRequest("T", 1))
	c.must(batchRequest("T", "a", "b", "c"))
	c.must(commitRequest("T", 3))
}

func TestResetTargets(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.client()
	c.consumeThree()
	between := recordsOf(t, c.must(pullRequest("T", 2)))[0].StoreTime() + 1
	require.Eventually(t, func() bool { return time.Now().UnixMilli() >= between }, patience, time.Millisecond)
	c.must(batchRequest("T", "d", "e"))
	for _, row := range []struct {
		given  fields
		offset int64
	}{
		{fields{"timestamp": 0}, 0},
		{fields{"timestamp": between, "isForce": false}, 0},
		{fields{"timestamp": -1}, 5},
		{fields{"timestamp": between, "isForce": false}, 3},
		{fields{"timestamp": between + time.Hour.Milliseconds()}, 5},
		{fields{"queueId": 0, "offset": 1}, 1},
		{fields{"queueId": 0, "offset": 4, "isForce": false}, 4},
	} {
		require.Equal(t, n.offsetTableOfT(row.offset), string(c.must(with(resetRequest("T", 0), row.given)).Body), row.given)
		require.Equal(t, row.offset, c.committed("T"), row.given)
	}
}

func TestBadResetMovesNothing(t *testing.T) {
	t.Parallel()
	c := startNode(t).client()
	c.consumeThree()
	for _, bad := range []fields{
		{"timestamp": -2}, {"timestamp": time.Now().UnixMicro()}, {"timestamp": "yesterday"}, {"queueId": 1}, {"queueId": -2},
		{"offset": 1}, {"queueId": 0, "offset": 4}, {"queueId": 0, "offset": -2}, {"group": "a b"},
	} {
		c.expect(protocol.InvalidParameter, with(resetRequest("T", 0), bad))
	}
	c.expect(protocol.TopicNotExist, resetRequest("missing", 0))
	c.expect(protocol.GroupNotExist, with(resetRequest("T", 0), fields{"group": "misspelt"}))
	require.EqualValues(t, 3, c.committed("T"))
}

func TestResetMovesARunningConsumerAcrossAFailover(t *testing.T) {
	t.Parallel()
	leader, followers := byRole(t, startCluster(t, 3, 1))
	c := followers[0].client()
	c.consumeThree()
	await := c.begin(heldPullRequest("T", 3))
	followers[0].awaitHeld(1)
	leader.client().must(with(resetRequest("T", 0), fields{"queueId": 0, "offset": 1}))
	moved := await()
	require.Equal(t, protocol.PullOffsetMoved, moved.Code)
	require.EqualValues(t, 1, number(t, moved, "nextBeginOffset"))

	stopLeader(leader, followers[0])
	require.Contains(t, c.must(commitRequest("T", 3)).Remark, "ignored")
	late := with(pullRequest("T", 3), fields{"sysFlag": protocol.PullHasSubscription | protocol.PullCommitsOffset, "commitOffset": 3})
	require.Equal(t, "OFFSET_RESET", c.expect(protocol.PullOffsetMoved, late).Remark)
	require.EqualValues(t, 1, c.committed("T"))
	require.Equal(t, []string{"b", "c"}, bodiesOf(t, c.must(pullRequest("T", 1))))
	c.must(commitRequest("T", 3))
	require.EqualValues(t, 3, c.committed("T"))
}

func TestResetVoidsReceiptsAndWakesPops(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	p := n.popper()
	p.must(batchRequest("T", "acknowledged", "in flight"))
	old := p.pop(popRequest("T"))
	p.must(old[0].ack())
	await := p.begin(heldPopRequest("T"))
	n.awaitHeld(1)
	p.must(resetRequest("T", 0))
	require.Equal(t, []string{"acknowledged", "in flight"}, bodiesOf(t, await()))
	p.expect(protocol.NoMessage, old[1].ack())
}

func broadcastHeartbeat(client, consumeType string) *transport.Command {
	return jsonRequest(protocol.Heartbeat, fields{"clientID": client, "consumerDataSet": []fields{
		{"groupName": "g", "messageModel": protocol.Broadcasting, "consumeType": consumeType},
	}})
}

func TestResetTellsBroadcastingMembersOnEveryNode(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3, 1)
	admin, members := nodes[0].client(), []*client{nodes[0].client(), nodes[1].client()}
	admin.consumeThree()
	for i, member := range members {
		member.must(broadcastHeartbeat(fmt.Sprint("c", i), "CONSUME_PASSIVELY"))
	}
	admin.must(resetRequest("T", 0))
	for _, member := range members {
		notice := member.awaitPush(protocol.ResetClientOffset)
		require.Equal(t, nodes[0].offsetTableOfT(0), string(notice.Body))
		require.Equal(t, "g", notice.Fields.Get("group"))
	}

	nodes[1].stop()
	require.Eventually(t, func() bool { return nodes[0].refresh() == nil }, patience, time.Millisecond)
	require.Contains(t, admin.expect(protocol.ServiceNotAvailable, resetRequest("T", 0)).Remark, `"c1"`)
	members[0].must(broadcastHeartbeat("c0", "CONSUME_ACTIVELY"))
	require.Contains(t, admin.expect(protocol.IllegalOperation, resetRequest("T", 0)).Remark, "seek")
}

func TestResetTellsTheCPPClientInItsOwnForm(t *testing.T) {
	t.Parallel()
	c := startNode(t).client()
	c.consumeThree()
	beat := broadcastHeartbeat("c", "CONSUME_PASSIVELY")
	beat.Language = transport.LanguageCPP
	c.must(beat)
	c.must(resetRequest("T", 0))
	require.JSONEq(t, `{"offsetTable":[{"brokerName":"broker-a","topic":"T","queueId":0,"offset":0}]}`, string(c.awaitPush(protocol.ResetClientOffset).Body))
}

func TestCloneTakesFormerTopicsOnlyIfAskedTo(t *testing.T) {
	t.Parallel()
	c := startNode(t).client()
	c.consumeThree()
	c.must(heartbeatRequest("c", "other", "*", "1"))
	for to, want := range map[string][]string{"false": {}, "true": {"T"}} {
		c.must(request(protocol.CloneOffsets, fields{"srcGroup": "g", "destGroup": to, "offline": to}, nil))
		require.Equal(t, want, decodeJSON[protocol.TopicList](t, c.must(request(protocol.GetGroupTopics, fields{"group": to}, nil))).Topics)
	}
}
