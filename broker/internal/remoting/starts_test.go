package remoting

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/route"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/api"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/store"
	"github.com/raftmq/raftmq/transport"
)

// expireFirst has retention take the first message of a queue, so that it is no longer young.
func expireFirst(t testing.TB, g *core.Group, topic string, queue int32) {
	require.NoError(t, g.Refresh(t.Context()))
	id, _ := g.Store().TopicID(topic)
	require.Eventually(t, func() bool {
		command := &fsm.Expire{Trim: store.Trim{Queues: []store.QueueTrim{{Topic: id, Queue: queue, Min: 1}}}, Settings: g.Core.Settings().Version}
		return g.Do(command, nil) == nil && g.Refresh(t.Context()) == nil
	}, patience, time.Millisecond)
}

// oldQueue leaves queue 0 of T with one message, at offset 1.
func (n *testNode) oldQueue() {
	n.client().must(batchRequest("T", "expired", "before"))
	expireFirst(n.t, n.Core.Groups()[0], "T", 0)
}

// subscribeRequest joins a group on T as a push consumer, but for what change says.
func subscribeRequest(group string, change protocol.ConsumerData) *transport.Command {
	change.Group, change.Subscriptions = group, []protocol.Subscription{{Topic: "T", Expression: "*"}}
	if change.Model == "" {
		change.Model = protocol.Clustering
	}
	return jsonRequest(protocol.Heartbeat, protocol.HeartbeatData{ClientID: "of-" + group, Consumers: []protocol.ConsumerData{change}})
}

func queryRequest(group string) *transport.Command {
	return with(queueRequest(protocol.QueryConsumerOffset, "T"), fields{"consumerGroup": group})
}

func TestAGroupBeginsWhereItFirstSubscribed(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.oldQueue()
	c, end := n.client(), queueRequest(protocol.GetMaxOffset, "T")
	for group, from := range map[string]protocol.Enum{"g": "CONSUME_FROM_LAST_OFFSET", "gone": "", "first": protocol.FromFirst, "timed": protocol.FromTimestamp} {
		c.must(subscribeRequest(group, protocol.ConsumerData{From: from}))
	}
	c.must(subscribeRequest("polls", protocol.ConsumerData{Type: protocol.Polling}))
	c.must(request(protocol.UnregisterClient, fields{"clientID": "of-gone", "consumerGroup": "gone"}, nil))
	broadcaster := n.client()
	broadcaster.must(subscribeRequest("all", protocol.ConsumerData{Model: protocol.Broadcasting}))
	c.must(batchRequest("T", "after", "later"))
	c.must(subscribeRequest("g", protocol.ConsumerData{}))

	for group, want := range map[string]int64{"g": 2, "gone": 2, "first": 1} {
		require.Equal(t, want, c.number("offset", queryRequest(group)), group)
		require.Equal(t, want, c.number("offset", with(queryRequest(group), fields{"setZeroIfNotFound": false})), group)
	}
	c.expect(protocol.QueryNotFound, queryRequest("timed"))
	c.expect(protocol.QueryNotFound, queryRequest("stranger"))
	require.EqualValues(t, 4, c.number("offset", end))

	c.expect(protocol.QueryNotFound, queryRequest("polls"))
	require.EqualValues(t, 2, c.number("offset", end), "it asks in order to begin there")
	require.EqualValues(t, 4, c.number("offset", end))
	require.EqualValues(t, 2, broadcaster.number("offset", end))
	require.EqualValues(t, 4, broadcaster.number("offset", end), "one that pulls only when the end moves must see it move")

	require.Equal(t, []string{"after", "later"}, bodiesOf(t, c.must(with(popRequest("T"), fields{"initMode": 1}))))
	c.must(request(protocol.DeleteConsumerGroup, fields{"groupName": "gone", "cleanOffset": true}, nil))
	c.expect(protocol.QueryNotFound, queryRequest("gone"))
}

func TestEachPollingGroupOfAConnectionIsOwedItsBeginning(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.oldQueue()
	c, end := n.client(), queueRequest(protocol.GetMaxOffset, "T")
	for _, group := range []string{"g", "h"} {
		c.must(subscribeRequest(group, protocol.ConsumerData{Type: protocol.Polling}))
	}
	c.must(batchRequest("T", "after", "later"))
	c.expect(protocol.QueryNotFound, queryRequest("g"))
	c.expect(protocol.QueryNotFound, queryRequest("h"))
	for _, want := range []int64{2, 2, 4} {
		require.Equal(t, want, c.number("offset", end))
	}

	c.expect(protocol.QueryNotFound, queryRequest("g"))
	c.must(pullRequest("T", 1))
	require.EqualValues(t, 4, c.number("offset", end), "it began elsewhere, and now seeks to the end")
}

func TestAStartCoversTopicsQueuesAndGroupsThatComeLater(t *testing.T) {
	t.Parallel()
	n := startCluster(t, 1, 2)[0]
	c, other := n.client(), n.dial(n.endpoint.BrokerPort+route.GroupPortStride)
	c.must(subscribeRequest("g", protocol.ConsumerData{}))
	other.must(batchRequest("T", "expired", "kept"))
	expireFirst(t, n.Core.Groups()[1], "T", 0)
	require.EqualValues(t, 1, other.committed("T"))

	other.must(putTopicRequest("T", 8))
	other.must(with(sendRequest("T", "added"), fields{"e": 7}))
	require.Zero(t, other.number("offset", with(queryRequest("g"), fields{"queueId": 7, "setZeroIfNotFound": false})))
}

func TestNoRefusalPassesForAMissingOffset(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.client()
	require.NoError(t, n.node.Close())
	answered := make(chan *transport.Command, 1)
	c.Go(queryRequest("g"), func(response *transport.Command, _ error) { answered <- response })
	// The node may end the connection first, as it is cut off.
	if response, err := c.Call(t.Context(), with(queryRequest("g"), fields{"setZeroIfNotFound": true})); err == nil {
		require.Equal(t, protocol.ServiceNotAvailable, response.Code)
	}
	n.stop() // which finishes every request first
	require.Nil(t, <-answered)
}

func TestAYoungQueueIsReplayedUnlessTheClientDeclines(t *testing.T) {
	t.Parallel()
	c := startNode(t).client()
	c.must(sendRequest("T", "before"))
	c.must(subscribeRequest("g", protocol.ConsumerData{}))
	c.must(sendRequest("T", "after"))
	require.Zero(t, c.committed("T"))
	require.EqualValues(t, 1, c.number("offset", with(queryRequest("g"), fields{"setZeroIfNotFound": false})))
}

func TestRetriesAreReadFromTheStartWhateverTheClientAsks(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.client()
	c.must(subscribeRequest("g", protocol.ConsumerData{From: protocol.FromTimestamp}))
	for range 2 {
		require.NoError(t, n.Core.Groups()[0].Do(&fsm.Append{Message: &record.Message{Topic: "%RETRY%g", Body: []byte("again")}}, nil))
	}
	expireFirst(t, n.Core.Groups()[0], "%RETRY%g", 0)
	require.EqualValues(t, 1, c.committed("%RETRY%g"))
}

func TestAPopIsASubscription(t *testing.T) {
	t.Parallel()
	n := startCluster(t, 1, 2)[0]
	c, other, pop := n.client(), n.dial(n.endpoint.BrokerPort+route.GroupPortStride), with(popRequest("T"), fields{"initMode": 1})
	n.oldQueue()
	c.expect(protocol.PollingTimeout, pop)
	other.must(batchRequest("T", "expired", "kept"))
	expireFirst(t, n.Core.Groups()[1], "T", 0)
	require.Equal(t, []string{"kept"}, bodiesOf(t, other.must(pop)))
}

func TestAChosenStartOverridesTheClient(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.client()
	c.must(batchRequest("T", "a", "b"))
	ask[api.ConsumerGroup](n, "POST /consumer-groups/g", `{"from":"end"}`)
	between := time.Now().Format(time.RFC3339Nano)
	c.must(sendRequest("T", "c"))
	c.must(subscribeRequest("g", protocol.ConsumerData{From: protocol.FromFirst}))
	require.EqualValues(t, 2, c.committed("T"))
	require.Equal(t, http.StatusConflict, n.visit("PATCH /api/v1/consumer-groups/g", `{"from":"start"}`).Code)

	ask[api.ConsumerGroup](n, "POST /consumer-groups/popper", `{"from":"`+between+`","topics":["T"]}`)
	require.Equal(t, []string{"c"}, bodiesOf(t, c.must(with(popRequest("T"), fields{"consumerGroup": "popper"}))))

	c.must(request(protocol.CloneOffsets, fields{"srcGroup": "g", "destGroup": "copy"}, nil))
	require.EqualValues(t, 2, c.number("offset", queryRequest("copy")))
	c.must(with(resetRequest("T", -1), fields{"isForce": false}))
	require.EqualValues(t, 2, c.committed("T"), "a reset that may only go back skips nothing")

	for _, bad := range []string{
		`{"topics":["T"]}`, `{"from":"soon"}`, `{"from":"2999-01-01T00:00:00Z"}`, `{"from":"end","topics":[""]}`, `{"from":"end","topics":["%RETRY%bad"]}`,
		`{"from":"end","maxRetries":-1}`, `{"retryDelays":["0"]}`, `{"retryDelays":[],"retryBackoff":{}}`,
		`{"retryBackoff":{"initial":"2s","max":"1s","multiplier":2}}`,
	} {
		require.Equal(t, http.StatusBadRequest, n.visit("POST /api/v1/consumer-groups/bad", bad).Code, bad)
	}
	require.Equal(t, http.StatusNotFound, n.visit("PATCH /api/v1/consumer-groups/bad", `{}`).Code)
	require.Empty(t, ask[api.ConsumerGroup](n, "POST /consumer-groups/bad", ``).Starts)
}
