package remoting

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/broker/internal/service"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

func (n *testNode) awaitHeld(count int64) {
	require.Eventually(n.t, func() bool { return n.held.Load() == count }, patience, time.Millisecond)
}

func TestPullStatuses(t *testing.T) {
	t.Parallel()
	c := startNode(t).client()
	for _, tag := range []string{"a", "b", "a", "b"} {
		c.must(sendRequest("T", tag, "TAGS", tag))
	}
	size := len(c.must(pullRequest("T", 3)).Body)
	for _, row := range []struct {
		given  fields
		code   int
		status string
		next   int64
		bodies string
	}{
		{fields{"queueId": 1}, protocol.PullNotFound, "NO_MESSAGE_IN_QUEUE", 0, ""},
		{fields{"queueId": 1, "queueOffset": 3}, protocol.PullOffsetMoved, "NO_MESSAGE_IN_QUEUE", 0, ""},
		{fields{"queueOffset": -1}, protocol.PullOffsetMoved, "OFFSET_TOO_SMALL", 0, ""},
		{fields{"queueOffset": 4}, protocol.PullNotFound, "OFFSET_OVERFLOW_ONE", 4, ""},
		{fields{"queueOffset": 5}, protocol.PullOffsetMoved, "OFFSET_OVERFLOW_BADLY", 0, ""},
		{fields{"maxMsgNums": 3}, protocol.Success, "FOUND", 3, "aba"},
		{fields{"maxMsgBytes": 2*size + 1}, protocol.Success, "FOUND", 2, "ab"},
		{fields{"maxMsgBytes": 2 * size, "subscription": "b"}, protocol.Success, "FOUND", 4, "bb"},
		{fields{"maxMsgBytes": 1, "subscription": "a"}, protocol.Success, "FOUND", 2, "a"},
		{fields{"maxMsgBytes": 0}, protocol.Success, "FOUND", 4, "abab"},
		{fields{"subscription": "a"}, protocol.Success, "FOUND", 4, "aa"},
		{fields{"subscription": "b", "maxMsgNums": 1}, protocol.Success, "FOUND", 2, "b"},
		{fields{"subscription": "x || b", "queueOffset": 2}, protocol.Success, "FOUND", 4, "b"},
		{fields{"subscription": "x"}, protocol.PullRetryImmediately, "NO_MATCHED_MESSAGE", 4, ""},
		{fields{"subscription": "TAGS <> 'a'", "expressionType": "SQL92"}, protocol.Success, "FOUND", 4, "bb"},
	} {
		response := c.expect(row.code, with(pullRequest("T", 0), row.given))
		require.Equal(t, row.status, response.Remark, row.given)
		require.Equal(t, row.next, number(t, response, "nextBeginOffset"), row.given)
		require.Equal(t, row.bodies, strings.Join(bodiesOf(t, response), ""), row.given)
		require.Zero(t, number(t, response, "minOffset")+number(t, response, "suggestWhichBrokerId"))
		require.Equal(t, row.status != "NO_MESSAGE_IN_QUEUE", number(t, response, "maxOffset") == 4)
	}
}

func TestPullLimits(t *testing.T) {
	t.Parallel()
	c := startNode(t).client()
	c.must(batchRequest("small", slices.Repeat([]string{"x"}, 2000)...))
	c.must(sendRequest("small", "wanted", "TAGS", "rare"))
	require.Len(t, recordsOf(t, c.must(with(pullRequest("small", 0), fields{"maxMsgNums": 1000}))), 32)

	rare := func(offset int64) *transport.Command {
		return with(heldPullRequest("small", offset), fields{"subscription": "rare"})
	}
	require.EqualValues(t, 800, number(t, c.expect(protocol.PullRetryImmediately, rare(0)), "nextBeginOffset"))
	require.Equal(t, []string{"wanted"}, bodiesOf(t, c.must(rare(1600))))

	for _, size := range []int{1 << 20, 100 << 10, 100 << 10, 100 << 10} {
		c.must(sendRequest("large", strings.Repeat("x", size)))
	}
	require.EqualValues(t, 1, c.number("nextBeginOffset", pullRequest("large", 0)))
	require.EqualValues(t, 3, c.number("nextBeginOffset", pullRequest("large", 1)))
}

func TestPullChecks(t *testing.T) {
	t.Parallel()
	c := startNode(t, func(c *service.Config) { c.AutoCreateGroups = false }).client()
	c.must(sendRequest("T", "x", "TAGS", "a"))
	c.must(with(putTopicRequest("closed", 1), fields{"perm": protocol.PermWrite}))
	c.expect(protocol.GroupNotExist, pullRequest("T", 0))
	c.expect(protocol.GroupNotExist, commitRequest("T", 0))
	c.expect(protocol.GroupNotExist, heartbeatRequest("c", "T", "*", "1"))
	c.must(jsonRequest(protocol.PutConsumerGroup, fields{"groupName": "g", "consumeBroadcastEnable": false}))
	c.must(jsonRequest(protocol.PutConsumerGroup, fields{"groupName": "off", "consumeEnable": false}))

	c.expect(protocol.NoPermission, with(pullRequest("T", 0), fields{"consumerGroup": "off"}))
	c.expect(protocol.TopicNotExist, pullRequest("missing", 0))
	c.expect(protocol.NoPermission, pullRequest("closed", 0))
	for _, bad := range []fields{{"queueId": 4}, {"queueId": -1}, {"maxMsgNums": -1}, {"queueOffset": "1e3"}} {
		c.expect(protocol.InvalidParameter, with(pullRequest("T", 0), bad))
	}
	c.expect(protocol.SubscriptionParseFailed, with(pullRequest("T", 0), fields{"expressionType": "SQL92", "subscription": "a >"}))

	byHeartbeat := with(pullRequest("T", 0), fields{"sysFlag": 0, "subVersion": 5})
	c.expect(protocol.SubscriptionNotExist, byHeartbeat)
	c.must(heartbeatRequest("c", "closed", "*", "9"))
	c.expect(protocol.SubscriptionNotExist, byHeartbeat)
	c.must(heartbeatRequest("c", "T", "a", "4"))
	c.expect(protocol.SubscriptionNotLatest, byHeartbeat)
	c.must(heartbeatRequest("c", "T", "b", "5"))
	c.expect(protocol.PullRetryImmediately, byHeartbeat)
	c.must(jsonRequest(protocol.Heartbeat, fields{"clientID": "c", "consumerDataSet": []fields{{"groupName": "g", "messageModel": 0}}}))
	c.expect(protocol.NoPermission, byHeartbeat)
}

func TestHeldPullEndsOnlyForAReason(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.client()
	c.must(putTopicRequest("T", 1))
	c.expect(protocol.PullNotFound, with(heldPullRequest("T", 0), fields{"suspendTimeoutMillis": 20}))

	n.awaitHeld(0)
	await := c.begin(with(heldPullRequest("T", 0), fields{"subscription": "wanted"}))
	n.awaitHeld(1)
	c.must(sendRequest("T", "skipped", "TAGS", "other"))
	c.must(sendRequest("T", "taken", "TAGS", "wanted"))
	require.Equal(t, []string{"taken"}, bodiesOf(t, await()))

	n.awaitHeld(0)
	await = c.begin(with(heldPullRequest("T", 0), fields{"sysFlag": protocol.PullMayBeHeld}))
	n.awaitHeld(1)
	c.must(heartbeatRequest("c", "T", "other", "1"))
	require.Equal(t, []string{"skipped"}, bodiesOf(t, await()))

	n.awaitHeld(0)
	await = c.begin(heldPullRequest("T", 2))
	n.awaitHeld(1)
	c.must(request(protocol.DeleteTopic, fields{"topic": "T"}, nil))
	require.Equal(t, protocol.TopicNotExist, await().Code)

	n.awaitHeld(0)
	c.must(putTopicRequest("T", 1))
	leaver := n.client()
	leaver.begin(heldPullRequest("T", 0))
	await = c.begin(heldPullRequest("T", 0))
	n.awaitHeld(2)
	leaver.Close()
	n.awaitHeld(1)
	n.stop()
	require.Equal(t, protocol.ServiceNotAvailable, await().Code)
}

func TestHeldPullsDoNotBlockTheirConnection(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.client()
	c.must(putTopicRequest("T", 1))
	var pending []func() *transport.Command
	for range 5000 {
		pending = append(pending, c.begin(heldPullRequest("T", 0)))
	}
	n.awaitHeld(5000)
	c.must(sendRequest("T", "x"))
	for _, await := range pending {
		require.Equal(t, []string{"x"}, bodiesOf(t, await()))
	}
}

func TestFollowerShowsWhatWasJustAcknowledgedElsewhere(t *testing.T) {
	t.Parallel()
	leader, followers := byRole(t, startCluster(t, 3, 1))
	writer, reader := leader.client(), followers[0].client()
	for i := range int64(50) {
		writer.must(sendRequest("T", "x"))
		require.Len(t, recordsOf(t, reader.must(pullRequest("T", i))), 1)
		writer.must(sendRequest("U", "x"))
		require.Equal(t, i+1, reader.number("offset", queueRequest(protocol.GetMaxOffset, "U")))
		writer.must(commitRequest("T", i))
		require.Equal(t, i, reader.number("offset", queueRequest(protocol.QueryConsumerOffset, "T")))
	}
}
