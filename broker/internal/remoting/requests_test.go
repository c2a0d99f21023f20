package remoting

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/transport"
)

func putTopicRequest(topic string, queues int) *transport.Command {
	return request(protocol.PutTopic, fields{"topic": topic, "readQueueNums": queues, "writeQueueNums": queues, "perm": 6}, nil)
}

// sendRequest sends to queue 0, creating the topic. The properties are names and values in turn.
func sendRequest(topic, body string, properties ...string) *transport.Command {
	var encoded record.Properties
	for i := 0; i < len(properties); i += 2 {
		encoded = encoded.With(properties[i], properties[i+1])
	}
	return request(protocol.SendMessageV2,
		fields{"a": "producers", "b": topic, "c": protocol.AutoCreateTopic, "d": 4, "e": 0, "f": 0, "g": 1, "h": 0, "i": encoded}, []byte(body))
}

// pullRequest reads queue 0 as group g, with its own filter and without a hold.
func pullRequest(topic string, offset int64) *transport.Command {
	return request(protocol.PullMessage, fields{
		"consumerGroup": "g", "topic": topic, "queueId": 0, "queueOffset": offset, "maxMsgNums": 32,
		"sysFlag": protocol.PullHasSubscription, "subscription": "*", "suspendTimeoutMillis": patience.Milliseconds(),
	}, nil)
}

func heldPullRequest(topic string, offset int64) *transport.Command {
	return with(pullRequest(topic, offset), fields{"sysFlag": protocol.PullHasSubscription | protocol.PullMayBeHeld})
}

// queueRequest names queue 0 of a topic for group g.
func queueRequest(code int, topic string) *transport.Command {
	return request(code, fields{"consumerGroup": "g", "topic": topic, "queueId": 0}, nil)
}

func commitRequest(topic string, offset int64) *transport.Command {
	return with(queueRequest(protocol.UpdateConsumerOffset, topic), fields{"commitOffset": offset})
}

func jsonRequest(code int, body any) *transport.Command {
	data, err := json.Marshal(body)
	if err != nil {
		panic(err)
	}
	return request(code, nil, data)
}

// heartbeatRequest joins group g.
func heartbeatRequest(client, topic, expression string, version json.Number) *transport.Command {
	return jsonRequest(protocol.Heartbeat, protocol.HeartbeatData{ClientID: client, Consumers: []protocol.ConsumerData{{
		Group: "g", Model: protocol.Clustering,
		Subscriptions: []protocol.Subscription{{Topic: topic, Expression: expression, Version: version}},
	}}})
}

func routeRequest(topic string) *transport.Command {
	return request(protocol.GetRoute, fields{"topic": topic}, nil)
}

func TestUnsupportedRequestIsRefusedAndLoggedOnce(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.client()
	for range 3 {
		require.Contains(t, c.expect(protocol.NotSupported, request(7777, nil, nil)).Remark, "7777")
	}
	require.Equal(t, 1, strings.Count(n.log.String(), "code=7777"))
	n.nameServer().expect(protocol.NotSupported, sendRequest("T", "wrong port"))
}

func TestEveryRequestSurvivesEmptyAndHostileFields(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.client().must(sendRequest("T", "kept"))
	hostile := fields{}
	for _, key := range strings.Fields("topic consumerGroup group queueId offset clientID groupName key timestamp b e") {
		hostile[key] = "../\n-99999999999999999999"
	}
	needNothing := map[int16]bool{protocol.GetClusterInfo: true, protocol.GetTopicList: true, protocol.ClusterStatus: true, protocol.GetConsumerGroups: true}
	for _, code := range []int16{
		protocol.GetTopicsOfCluster, protocol.GetSystemTopics, protocol.GetBrokerSystemTopics, protocol.GetTopicConfigs, protocol.GetBrokerConfig,
		protocol.GetNameServerConfig, protocol.GetRuntimeInfo, protocol.GetProducers, protocol.ListUsers, protocol.ListACLs,
		protocol.GetUnitTopics, protocol.GetUnitSubscribedTopics, protocol.GetUnitSubscribedOnly,
	} {
		needNothing[code] = true
	}
	for c, table := range map[*client]requestTable{n.client(): n.brokerRequests, n.nameServer(): n.nameServerRequests} {
		for code := range table {
			for _, given := range []fields{nil, hostile} {
				response := c.begin(request(int(code), given, []byte("{")))()
				require.Equal(t, needNothing[code], response.Code == protocol.Success, "request %d: %s", code, response.Remark)
				require.Equal(t, needNothing[code], response.Remark == "", "request %d", code)
			}
		}
	}
	require.Equal(t, []string{"kept"}, bodiesOf(t, n.client().must(pullRequest("T", 0))))
}
