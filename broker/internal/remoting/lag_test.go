package remoting

import (
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/broker/internal/filter"
	"github.com/raftmq/raftmq/broker/internal/route"
	"github.com/raftmq/raftmq/broker/internal/service"
	"github.com/raftmq/raftmq/internal/api"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/transport"
)

// series returns the values of the metrics whose name and labels match a pattern.
func (n *testNode) series(pattern string) (values []int64) {
	for _, match := range regexp.MustCompile(`(?m)^raftmq_`+pattern+`.* (\S+)$`).FindAllStringSubmatch(n.visit("GET /metrics", "").Body.String(), -1) {
		value, err := strconv.ParseFloat(match[1], 64)
		require.NoError(n.t, err)
		values = append(values, int64(value))
	}
	return values
}

// expectLag checks that the API, the metrics and the plot agree on the lag of g, the only consumer group.
func (n *testNode) expectLag(want int64) api.ConsumerGroup {
	n.t.Helper()
	group := ask[api.ConsumerGroup](n, "GET /consumer-groups/g", "")
	n.sample()
	history, inQueues, inMetrics := ask[[]api.Sample](n, "GET /history", ""), int64(0), int64(0)
	for _, p := range group.Positions {
		inQueues += p.Lag
	}
	for _, value := range n.series("consumer_lag_messages") {
		inMetrics += value
	}
	listed := ask[[]api.ConsumerGroup](n, "GET /consumer-groups", "")[0].Lag
	require.Equal(n.t, slices.Repeat([]int64{want}, 5), []int64{group.Lag, listed, inQueues, inMetrics, history[len(history)-1].Lag})
	return group
}

// onT returns a group's position in the first queue of T.
func onT(group api.ConsumerGroup) api.Position {
	return group.Positions[slices.IndexFunc(group.Positions, func(p api.Position) bool { return p.Topic == "T" })]
}

// diffs returns the lag of g that tools work out from requests 208 and 317.
func (c *client) diffs() (sums [2]int) {
	for i, code := range []int{protocol.GetConsumeStats, protocol.GetAllConsumeStats} {
		body := c.must(request(code, fields{"consumerGroup": "g", "isOrder": false}, nil)).Body
		for _, row := range regexp.MustCompile(`"brokerOffset":(\d+),"consumerOffset":(\d+)`).FindAllStringSubmatch(string(body), -1) {
			end, _ := strconv.Atoi(row[1])
			committed, _ := strconv.Atoi(row[2])
			sums[i] += end - committed
		}
	}
	return sums
}

func joinRequest(client string, subscriptions ...protocol.Subscription) *transport.Command {
	return jsonRequest(protocol.Heartbeat, protocol.HeartbeatData{ClientID: client, Consumers: []protocol.ConsumerData{{
		Group: "g", Model: protocol.Clustering, Subscriptions: subscriptions,
	}}})
}

func (c *client) unregister(client string) {
	c.must(request(protocol.UnregisterClient, fields{"clientID": client, "consumerGroup": "g"}, nil))
}

func TestLagCountsWhatALiveMembersFilterTakes(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c, canary := n.client(), n.client()
	c.must(putTopicRequest("T", 1))
	c.must(heartbeatRequest("c", "T", "a", "1"))
	c.must(commitRequest("T", 0))
	c.sendKinds("x", "b", "x")
	require.Zero(t, onT(n.expectLag(0)).WaitingSince, "nothing waits, so nothing can be overdue")
	c.sendKinds("a", "x", "a")
	first := recordsOf(t, c.must(pullRequest("T", 3)))[0]
	position := onT(n.expectLag(2))
	require.Equal(t, []int64{3, first.StoreTime()}, []int64{*position.WaitingOffset, position.WaitingSince.UnixMilli()})

	canary.must(joinRequest("canary", protocol.Subscription{Topic: "T", Kind: filter.KindSQL, Expression: "kind = 'b'", Version: "2"}))
	n.expectLag(3)
	canary.unregister("canary")
	n.expectLag(2)
	c.unregister("c")
	n.expectLag(6) // the next member may want any of them
}

func TestTheLagOfALongFilteredQueueIsEstimatedFromAllOfIt(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.client()
	c.must(putTopicRequest("T", 1))
	c.must(joinRequest("c", protocol.Subscription{Topic: "T", Kind: filter.KindSQL, Expression: "kind = 'a'", Version: "1"}))
	c.must(commitRequest("T", 0))
	c.sendKinds(slices.Repeat([]string{"x"}, 1200)...)
	n.expectLag(1) // never 0 for messages that were not looked at
	c.sendKinds(slices.Repeat([]string{"a", "x"}, 600)...)
	require.InEpsilon(t, 600, ask[api.ConsumerGroup](n, "GET /consumer-groups/g", "").Lag, 0.1)
}

func TestLagOfPoppedMessagesFollowsEachAcknowledgement(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	p := n.popper()
	p.must(putTopicRequest("T", 1))
	p.must(batchRequest("T", "a", "b", "c", "d"))
	popped := p.pop(with(popRequest("T"), fields{"maxMsgNums": 4, "invisibleTime": time.Hour.Milliseconds()}))
	position := onT(n.expectLag(4))
	require.EqualValues(t, 4, position.InFlight)
	require.Zero(t, position.WaitingSince, "all are with a consumer")
	for i, d := range popped[1:] {
		p.must(d.ack())
		n.expectLag(int64(3 - i))
	}
	p.must(popped[0].hideFor(1))
	require.Eventually(t, func() bool {
		return !onT(ask[api.ConsumerGroup](n, "GET /consumer-groups/g", "")).WaitingSince.IsZero()
	}, patience, time.Millisecond)
}

func TestATopicThatTheMembersGaveUpIsNoLag(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.client()
	c.consumeThree()
	c.must(putTopicRequest("U", 1))
	c.must(batchRequest("T", "d", "e"))
	consumers := func() []string {
		return decodeJSON[map[string][]string](t, c.must(request(protocol.GetTopicConsumers, fields{"topic": "T"}, nil)))["groupList"]
	}

	c.must(joinRequest("c")) // as a consumer that picks its own queues
	n.expectLag(2)
	require.Equal(t, [2]int{2, 2}, c.diffs())
	require.Equal(t, []string{"g"}, consumers())

	c.must(heartbeatRequest("c", "U", "*", "1"))
	group := n.expectLag(0)
	require.Equal(t, []string{"U"}, group.Topics)
	require.True(t, onT(group).Unsubscribed && onT(group).WaitingSince.IsZero())
	require.Empty(t, n.series(`consumer_lag_messages.*topic="T"`))
	require.Equal(t, [2]int{}, c.diffs())
	require.Empty(t, consumers())

	c.must(heartbeatRequest("c", "T", "*", "2"))
	n.expectLag(2)
}

func TestLagCoversTheQueuesWithoutAnOffsetInEveryGroup(t *testing.T) {
	t.Parallel()
	n := startCluster(t, 1, 2)[0]
	c, other := n.client(), n.dial(n.endpoint.BrokerPort+route.GroupPortStride)
	ask[api.Topic](n, "POST /topics/T", `{"queues":2}`)
	c.must(sendRequest("T", "a"))
	c.must(commitRequest("T", 1))
	n.expectLag(0)
	c.must(with(sendRequest("T", "b"), fields{"e": 1}))
	other.must(batchRequest("T", "c", "d"))
	require.Equal(t, []string{"no member is online, and messages wait"}, n.expectLag(3).Warnings)
	require.Equal(t, [][2]int{{1, 1}, {2, 2}}, [][2]int{c.diffs(), other.diffs()})
}

func TestBroadcastingMembersHaveARateAndNoLag(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.client()
	c.must(batchRequest("T", "a", "b"))
	c.must(jsonRequest(protocol.Heartbeat, protocol.HeartbeatData{ClientID: "c", Consumers: []protocol.ConsumerData{{
		Group: "g", Model: protocol.Broadcasting, Subscriptions: []protocol.Subscription{{Topic: "T", Expression: "*", Version: "1"}},
	}}}))
	c.must(pullRequest("T", 0))
	n.sample()
	require.Positive(t, n.expectLag(0).ConsumedPerSecond)
	require.Equal(t, [2]int{}, c.diffs())
	c.unregister("c")
	require.Empty(t, n.expectLag(0).Warnings)
}

func TestRetriesAndDeadLettersAreShownUntilTheirGroupIsDeleted(t *testing.T) {
	t.Parallel()
	n := startNode(t, func(c *service.Config) { c.DelayLevels = []time.Duration{time.Millisecond, time.Hour} })
	c := n.client()
	c.kill("T", 1)
	for level := range 2 {
		_, offset, err := record.ParseOffsetID(c.must(sendRequest("T", "fails")).Fields.Get("msgId"))
		require.NoError(t, err)
		c.must(with(sendBackRequest(offset), fields{"delayLevel": level + 1}))
	}
	require.Eventually(t, func() bool { return c.length("%RETRY%g") == 1 }, patience, time.Millisecond)
	group := n.expectLag(1) // though the group has neither a member nor an offset there
	require.Equal(t, []int64{1, 1}, []int64{group.WaitingRetries, group.DeadLetters})
	require.Equal(t, []int64{1, 1}, n.series("(?:waiting_retries|dead_letters)"))

	c.must(request(protocol.DeleteConsumerGroup, fields{"groupName": "g"}, nil))
	require.Empty(t, n.series(`.*consumer_group="g"`))
}

func TestExpiryIsNeitherLagNorConsumptionAndLowersNoCounter(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.popper()
	c.must(putTopicRequest("T", 2))
	c.must(batchRequest("T", "a", "b", "c"))
	c.must(with(sendRequest("T", "d"), fields{"e": 1}))
	c.must(commitRequest("T", 1))
	n.expectLag(3)
	c.must(putTopicRequest("T", 1))
	ask[api.Topic](n, "PATCH /topics/T", `{"retention":"1s"}`)
	require.Eventually(t, func() bool { return ask[api.Topic](n, "GET /topics/T", "").DrainingQueues == 0 }, patience, 20*time.Millisecond)

	n.sample()
	group := n.expectLag(0)
	require.Zero(t, group.ConsumedPerSecond)
	require.False(t, slices.ContainsFunc(group.Positions, func(p api.Position) bool { return p.Queue.Queue == 1 }), "the removed queue")
	require.Equal(t, [2]int{}, c.diffs())
	require.Equal(t, []int64{4}, n.series(`topic_messages_total{topic="T"`))
}
