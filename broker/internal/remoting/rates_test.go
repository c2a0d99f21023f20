package remoting

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/internal/api"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/transport"
)

func (n *testNode) sample() {
	require.NoError(n.t, n.refresh())
	for _, g := range n.Core.Groups() {
		require.NoError(n.t, g.RefreshQueues(n.t.Context()))
	}
	n.Stats.Sample(n.t.Context())
}

// figure takes a sample, and returns how far a figure of request 315 has risen in the last hour.
func (n *testNode) figure(name, key string) int64 {
	n.sample()
	type rise struct{ Sum int64 }
	return decodeJSON[map[string]rise](n.t, n.client().must(request(protocol.GetStats, fields{"statsName": name, "statsKey": key}, nil)))["statsHour"].Sum
}

// sendKinds sends to queue 0 of T a message for each tag, which is also its property "kind".
func (c *client) sendKinds(tags ...string) {
	for some := range slices.Chunk(tags, 500) {
		var sends []func() *transport.Command
		for _, tag := range some {
			sends = append(sends, c.begin(sendRequest("T", "x", record.PropTags, tag, "kind", tag)))
		}
		for _, wait := range sends {
			require.Equal(c.t, protocol.Success, wait().Code)
		}
	}
}

func TestMovingAGroupIsNoConsumption(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.client()
	c.consumeThree() // a first commit at the end
	n.sample()
	for _, move := range []func(){
		func() { c.must(commitRequest("T", 5)) }, // as skipAccumulatedMessage does to a group that is offline
		func() { c.must(resetRequest("T", 0)) },
		func() { c.must(resetRequest("T", -1)) },
		func() {
			c.must(with(commitRequest("T", c.length("T")), fields{"consumerGroup": "ahead"}))
			c.must(request(protocol.CloneOffsets, fields{"srcGroup": "ahead", "destGroup": "g", "topic": "T", "offline": true}, nil))
		},
		func() { c.must(with(pullRequest("T", 0), fields{"consumerGroup": core.ToolsGroup})) },
	} {
		c.must(batchRequest("T", "d", "e"))
		move()
		require.Zero(t, n.figure("GROUP_GET_NUMS", "T@g"))
	}
	require.Zero(t, n.figure("BROKER_GET_NUMS", "DefaultCluster"))
	require.Zero(t, ask[api.ConsumerGroup](n, "GET /consumer-groups/g", "").ConsumedPerSecond)
	for _, sample := range ask[[]api.Sample](n, "GET /history", "") {
		require.Zero(t, sample.ConsumedPerSecond)
	}
}

func TestRatesCountWhatConsumersGotAndEndWithTheirSubject(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.popper()
	c.must(putTopicRequest("T", 1))
	c.sendKinds("a", "x", "x", "a")
	pulled := c.must(with(pullRequest("T", 0), fields{"subscription": "a"}))
	c.must(commitRequest("T", 4))
	c.must(sendBackRequest(recordsOf(t, pulled)[0].LogOffset()))
	require.Len(t, c.pop(with(popRequest("T"), fields{"consumerGroup": "poppers"})), 4)
	for name, want := range map[[2]string]int{
		{"TOPIC_PUT_NUMS", "T"}: 4, {"TOPIC_PUT_SIZE", "T"}: 4, {"BROKER_PUT_NUMS", "DefaultCluster"}: 4, {"BROKER_GET_NUMS", "DefaultCluster"}: 6,
		{"GROUP_GET_NUMS", "T@g"}: 2, {"GROUP_GET_SIZE", "T@g"}: len(pulled.Body), {"SNDBCK_PUT_NUMS", "T@g"}: 1, {"GROUP_GET_NUMS", "T@poppers"}: 4,
	} {
		require.EqualValues(t, want, n.figure(name[0], name[1]), name)
	}
	require.Positive(t, ask[api.ConsumerGroup](n, "GET /consumer-groups/g", "").ConsumedPerSecond)
	require.Regexp(t, `"consumeTps":[0.]*[1-9]`, string(c.must(request(protocol.GetConsumeStats, fields{"consumerGroup": "g"}, nil)).Body))
	require.Regexp(t, `"topicPutTps":[0.]*[1-9]`, string(c.must(queueRequest(protocol.GetTopicStats, "T")).Body))

	ask[struct{}](n, "DELETE /consumer-groups/g", "")
	require.Zero(t, n.figure("GROUP_GET_NUMS", "T@g"))
	ask[struct{}](n, "DELETE /topics/T", "")
	c.expect(protocol.SystemError, request(protocol.GetStats, fields{"statsName": "TOPIC_PUT_NUMS", "statsKey": "T"}, nil))
	c.must(sendRequest("T", "of a namesake", record.PropTags, "a"))
	require.EqualValues(t, 1, n.figure("TOPIC_PUT_NUMS", "T"))
	require.Zero(t, n.figure("GROUP_GET_NUMS", "T@poppers"))
}

func TestEveryNodeCountsEachDeliveryOnceThroughAFailover(t *testing.T) {
	t.Parallel()
	leader, followers := byRole(t, startCluster(t, 3, 1))
	expect := func(want int64, nodes ...*testNode) {
		for _, n := range nodes {
			require.Eventually(t, func() bool { return n.figure("GROUP_GET_NUMS", "T@g") >= want }, patience, time.Millisecond)
			require.Equal(t, want, n.figure("GROUP_GET_NUMS", "T@g"))
		}
	}
	leader.client().consumeThree()
	leader.client().must(pullRequest("T", 0))
	followers[0].client().must(heldPullRequest("T", 1))
	expect(5, leader, followers[0], followers[1])

	stopLeader(leader, followers[0])
	byRole(t, followers)
	followers[1].client().must(pullRequest("T", 2))
	expect(6, followers...)
}
