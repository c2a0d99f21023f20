package remoting

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

func (c *client) fill(count int) { c.must(batchRequest("T", slices.Repeat([]string{"m"}, count)...)) }

// recreate replaces T with a namesake that has so many messages.
func (n *testNode) recreate(count int) {
	c := n.client()
	c.must(request(protocol.DeleteTopic, fields{"topic": "T"}, nil))
	c.fill(count)
}

// expectMove makes a pull that must be sent to another offset.
func (c *client) expectMove(to int64, pull *transport.Command) {
	c.t.Helper()
	require.Equal(c.t, to, number(c.t, c.expect(protocol.PullOffsetMoved, pull), "nextBeginOffset"))
}

func committingPull(offset int64) *transport.Command {
	return with(pullRequest("T", offset), fields{"sysFlag": protocol.PullHasSubscription | protocol.PullCommitsOffset, "commitOffset": offset})
}

func TestAPositionBeyondTheEndMovesNobodyForward(t *testing.T) {
	t.Parallel()
	c := startNode(t).client()
	c.fill(9)
	require.Contains(t, c.expect(protocol.InvalidParameter, commitRequest("T", 5000)).Remark, "ends at 9")
	c.expectMove(0, committingPull(5000))
	c.must(commitRequest("T", 4))
	c.expect(protocol.InvalidParameter, commitRequest("T", 10))
	c.expectMove(4, committingPull(10))
	require.EqualValues(t, 4, c.committed("T"))
	c.must(commitRequest("T", 9))
}

func TestARunningConsumerReadsAllOfARecreatedTopic(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.client()
	c.fill(10)
	c.must(pullRequest("T", 0))
	c.must(commitRequest("T", 10))
	n.recreate(50)
	c.expectMove(0, committingPull(10))
	require.Len(t, recordsOf(t, c.must(with(pullRequest("T", 0), fields{"maxMsgNums": 4}))), 4)
	c.expect(protocol.InvalidParameter, commitRequest("T", 10))
	c.must(commitRequest("T", 4))
	require.EqualValues(t, 4, c.committed("T"))
}

func TestAHeldPullDoesNotCarryItsPlaceIntoANamesake(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c, g := n.client(), n.Core.Groups()[0]
	c.must(putTopicRequest("T", 1))
	await := c.begin(with(heldPullRequest("T", 0), fields{"subscription": "wanted"}))
	n.awaitHeld(1)
	c.fill(3)
	require.NoError(t, g.RefreshQueues(t.Context()))
	n.awaitHeld(1)
	topic, _ := g.Tables().Topic("T")
	g.Submit(&fsm.DeleteTopic{Name: "T"}, nil, func(error) {})
	require.NoError(t, g.Do(&fsm.PutTopic{Topic: topic}, nil))
	c.must(sendRequest("T", "first", "TAGS", "wanted"))
	if response := await(); response.Code != protocol.TopicNotExist {
		require.Equal(t, []string{"first"}, bodiesOf(t, response))
	}
}

func TestASeekInARecreatedTopicIsHonoured(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	running := n.client()
	running.fill(10)
	running.must(pullRequest("T", 0))
	n.recreate(50)
	for _, asked := range []int{protocol.GetMinOffset, protocol.QueryConsumerOffset, protocol.SearchOffsetByTime} {
		c := n.client()
		c.must(with(queueRequest(asked, "T"), fields{"timestamp": 0}))
		require.Len(t, recordsOf(t, c.must(pullRequest("T", 30))), 20)
	}
	require.Len(t, recordsOf(t, n.client().must(with(pullRequest("T", 30), fields{"consumerGroup": "new"}))), 20)

	c := n.client()
	c.must(queueRequest(protocol.GetMaxOffset, "T"))
	c.expectMove(0, pullRequest("T", 30))
	running.must(queueRequest(protocol.GetMinOffset, "T"))
	running.expectMove(0, committingPull(10)) // it only goes on from where it was

	c = n.client()
	c.must(commitRequest("T", c.number("offset", queueRequest(protocol.GetMaxOffset, "T"))))
	require.EqualValues(t, 50, c.committed("T"))
}

func TestAnOffsetThatPrecedesItsTopicIsOfAnotherHistory(t *testing.T) {
	t.Parallel()
	c := startNode(t).client()
	c.expect(protocol.TopicNotExist, committingPull(10))
	c.fill(50)
	c.expectMove(0, committingPull(10))
	require.Zero(t, c.committed("T"))
}

func TestABroadcastingMemberComesBackToARecreatedTopic(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	connect := func(member string) *client {
		c := n.client()
		c.must(jsonRequest(protocol.Heartbeat, protocol.HeartbeatData{ClientID: member, Consumers: []protocol.ConsumerData{{
			Group: "g", Model: protocol.Broadcasting, Subscriptions: []protocol.Subscription{{Topic: "T", Expression: "*"}},
		}}}))
		return c
	}
	n.client().fill(10)
	for _, member := range []string{"early", "late"} {
		connect(member).must(pullRequest("T", 0))
	}
	n.recreate(50)
	for _, member := range []string{"early", "late"} {
		n.client().expect(protocol.SubscriptionNotExist, pullRequest("T", 10))
		c := connect(member)
		c.expectMove(0, pullRequest("T", 10))
		c.must(pullRequest("T", 0))
		require.NoError(t, n.refresh())
		connect(member).must(pullRequest("T", 32))
	}
	n.client().must(pullRequest("T", 32))
}

func TestTheOnlyBroadcastingMemberPullsBeforeItsHeartbeat(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c, join := n.client(), subscribeRequest("g", protocol.ConsumerData{Model: protocol.Broadcasting})
	c.fill(10)
	c.must(join)
	c.must(pullRequest("T", 0))
	c.must(request(protocol.UnregisterClient, fields{"clientID": "of-g", "consumerGroup": "g"}, nil))
	n.recreate(50)
	require.NoError(t, n.refresh())
	c = n.client()
	c.expect(protocol.SubscriptionNotExist, pullRequest("T", 10))
	c.must(join)
	c.expectMove(0, pullRequest("T", 10))
}

func TestAReceiptOfADeletedTopicAcknowledgesNothingInItsNamesake(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	p := n.popper()
	p.fill(1)
	old := p.pop(popRequest("T"))
	n.recreate(1)
	fresh := p.pop(popRequest("T"))
	p.expect(protocol.NoMessage, old[0].ack())
	require.Zero(t, p.committed("T"))
	p.must(fresh[0].ack())
}

func TestAQueueThatIsRemovedAndAddedAgainKeepsItsOffsets(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c, second := n.client(), fields{"queueId": 1, "e": 1}
	c.must(putTopicRequest("T", 2))
	c.must(with(sendRequest("T", "old"), second))
	c.must(with(commitRequest("T", 1), second))
	expireFirst(t, n.Core.Groups()[0], "T", 1)
	c.must(putTopicRequest("T", 1))
	c.expect(protocol.InvalidParameter, with(pullRequest("T", 1), second))
	c.must(putTopicRequest("T", 2))
	c.must(with(sendRequest("T", "new"), second))
	require.Equal(t, []string{"new"}, bodiesOf(t, c.must(with(pullRequest("T", 1), second))))
}
