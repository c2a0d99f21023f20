package remoting

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

func TestAToolAsksAConsumerOnAnotherNodeForItsOffsets(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3, 1)
	consumer, tool := nodes[0].client(), nodes[1].client()
	question := request(protocol.GetConsumerOffsets, fields{"group": "g", "topic": "T"}, nil)
	tool.expect(protocol.ConsumerNotOnline, question)
	consumer.must(jsonRequest(protocol.Heartbeat, fields{"clientID": "c", "consumerDataSet": []fields{{"groupName": "g"}}}))

	answer := tool.begin(question)
	const offsets = `{{"brokerName":"broker-a","queueId":0,"topic":"T"}:7,{"brokerName":"broker-a","queueId":1,"topic":"T"}:-1}`
	consumer.awaitPush(protocol.GetClientOffsets).Reply(&transport.Command{Body: []byte(`{"consumerTable":{},"messageQueueTable":` + offsets + `}`)})
	require.Equal(t, `{"consumerTable":{"c":`+offsets+`}}`, string(answer().Body))

	require.Equal(t, "g", decodeJSON[fields](t, tool.must(request(protocol.GetConsumerGroup, fields{"group": "g"}, nil)))["groupName"])
	tool.must(sendRequest("T", "one"))
	topics := func(code int) any {
		return decodeJSON[fields](t, nodes[1].nameServer().must(request(code, fields{"cluster": "DefaultCluster"}, nil)))["topicList"]
	}
	require.Contains(t, topics(protocol.GetTopicsOfCluster), "T")
	require.Contains(t, topics(protocol.GetSystemTopics), protocol.AutoCreateTopic)
	require.NotContains(t, topics(protocol.GetSystemTopics), "T")
}
