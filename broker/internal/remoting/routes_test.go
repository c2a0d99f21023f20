package remoting

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/service"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

func TestRouteSpelling(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	require.Equal(t, fmt.Sprintf(`{"brokerDatas":[{"brokerAddrs":{"0":"127.0.0.1:%d"},"brokerName":"broker-a","cluster":"DefaultCluster"}],`+
		`"filterServerTable":{},"queueDatas":[{"brokerName":"broker-a","perm":7,"readQueueNums":8,"topicSysFlag":0,"writeQueueNums":8}]}`,
		n.endpoint.BrokerPort), string(n.nameServer().must(routeRequest(protocol.AutoCreateTopic)).Body))
	n.dial(n.endpoint.BrokerPort + vipPortOffset).must(sendRequest("T", "x"))
}

func TestAutoCreatedTopicIsInEveryGroupUntilDeleted(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3, 3)
	names := nodes[2].nameServer()
	names.expect(protocol.TopicNotExist, routeRequest("T"))
	nodes[0].client().must(sendRequest("T", "x"))
	route := decodeJSON[protocol.Route](t, names.must(routeRequest("T")))
	require.Len(t, route.Queues, 3)
	for _, queues := range route.Queues {
		require.Equal(t, protocol.QueueData{Broker: queues.Broker, Perm: 6, ReadQueues: 3, WriteQueues: 3}, queues)
	}
	require.Contains(t, decodeJSON[protocol.TopicList](t, names.must(request(protocol.GetTopicList, nil, nil))).Topics, "T")
	info := decodeJSON[protocol.ClusterInfo](t, names.must(request(protocol.GetClusterInfo, nil, nil)))
	require.Equal(t, []string{"broker-a", "broker-b", "broker-c"}, info.Clusters["DefaultCluster"])
	require.Len(t, info.Brokers["broker-b"].Addresses, 3)

	nodes[1].nameServer().must(request(protocol.DeleteTopicInNameServer, fields{"topic": "T"}, nil))
	names.expect(protocol.TopicNotExist, routeRequest("T"))
}

func TestRouteOfATopicThatIsBeingCreatedIsWhole(t *testing.T) {
	t.Parallel()
	n := startCluster(t, 1, 3)[0]
	names, groups := n.nameServer(), n.Core.Groups()
	brokers := func(answer *transport.Command) int { return len(decodeJSON[protocol.Route](t, answer).Queues) }
	createIn := func(g *core.Group, name string) error {
		return errors.Join(g.EnsureTopic(core.NewTopic(name, 1)), g.AwaitListed(t.Context(), name))
	}
	for _, name := range []string{"T", "%DLQ%g"} {
		began := time.Now()
		require.NoError(t, createIn(groups[1], name))
		answer := names.begin(routeRequest(name))
		assigned := n.client().begin(jsonRequest(protocol.QueryAssignment, fields{
			"topic": name, "consumerGroup": "g", "clientId": "c", "messageModel": protocol.Broadcasting,
		}))
		for range 3 { // the lookup has seen the topic in one group by now
			require.NoError(t, n.refresh())
		}
		require.NoError(t, core.Each(n.Core.Groups(), func(g *core.Group) error { return createIn(g, name) }))
		if inTime := time.Since(began) < 500*time.Millisecond; inTime { // a route waits only so long
			require.Equal(t, 3, brokers(answer()), name)
			require.Len(t, decodeJSON[assignmentBody](t, assigned()).Queues, 3, name)
		}
	}
	require.NoError(t, createIn(groups[1], "meant-for-one"))
	require.Equal(t, 1, brokers(names.must(routeRequest("meant-for-one"))))
}

func TestRouteOfARetryTopicNamesEveryGroup(t *testing.T) {
	t.Parallel()
	n := startCluster(t, 1, 3)[0]
	names, fromJava, fromGo := n.nameServer(), routeRequest("%RETRY%g"), routeRequest("%RETRY%g")
	fromGo.Language = transport.LanguageGo
	require.Len(t, decodeJSON[protocol.Route](t, names.must(fromGo)).Queues, 3, "before the first heartbeat")
	names.expect(protocol.TopicNotExist, fromJava) // which shows that the lookup created nothing

	n.client().must(heartbeatRequest("c1", "T", "*", "1"))
	lacking := n.Core.Groups()[2]
	require.NoError(t, lacking.DeleteTopic("%RETRY%g")) // as if it had been electing
	require.Len(t, decodeJSON[protocol.Route](t, names.must(fromJava)).Queues, 3)
	_, err := lacking.CurrentTopic(t.Context(), "%RETRY%g")
	require.NoError(t, err)
}

func TestOnlyDeclaredAndCreatedTopicsExistWithoutAutoCreation(t *testing.T) {
	t.Parallel()
	n := startNode(t, func(c *service.Config) {
		c.AutoCreateTopics, c.Topics = false, []service.Topic{{Name: "declared", Queues: 6}}
	})
	names, c := n.nameServer(), n.client()
	names.expect(protocol.TopicNotExist, routeRequest(protocol.AutoCreateTopic))
	c.expect(protocol.TopicNotExist, sendRequest("T", "x"))
	c.must(with(sendRequest("declared", "x"), fields{"e": 5}))

	for _, bad := range []fields{{"topic": "a b"}, {"readQueueNums": 1 << 20}, {"perm": 8}, {"attributes": "+colour=red"}, {"attributes": "+retention=soon"}} {
		c.expect(protocol.InvalidParameter, with(putTopicRequest("T", 1), bad))
	}
	c.must(with(putTopicRequest("T", 1), fields{"attributes": "+retention=2h,+message.type=FIFO"}))
	c.must(putTopicRequest("T", 2))
	c.must(with(sendRequest("T", "x"), fields{"e": 1}))
	topic, _ := n.Core.Groups()[0].Tables().Topic("T")
	require.Equal(t, 2*time.Hour, topic.Retention)
}
