package remoting

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
)

func TestTopicSettingsComeBack(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.client()
	settings := request(protocol.GetTopicConfig, fields{"topic": "T"}, nil)
	c.expect(protocol.TopicNotExist, settings)
	c.must(with(putTopicRequest("T", 2), fields{"attributes": "+retention=12h,+dedup.window=10m,+message.type=FIFO"}))
	c.must(with(putTopicRequest("T", 3), fields{"attributes": "-dedup.window", "order": true}))
	c.expect(protocol.InvalidParameter, with(putTopicRequest("T", 4), fields{"attributes": "+message.type=PRIORITY"}))
	c.expect(protocol.InvalidParameter, with(putTopicRequest("T", 4), fields{"topicFilterType": "MULTI_TAG"}))
	n.nameServer().must(apiRequest("PATCH", "/topics/T", `{"queues": 5}`))

	want := topicBody{"T", 5, 5, 6, 0, true, singleTag, map[string]string{"retention": "12h0m0s", "message.type": "FIFO"}}
	require.Equal(t, want, decodeJSON[topicBody](t, c.must(settings)))
	require.Equal(t, want, decodeJSON[topicPage](t, c.must(request(protocol.GetTopicConfigs, nil, nil))).Topics["T"])
	require.EqualValues(t, 7, decodeJSON[topicBody](t, c.must(with(settings, fields{"topic": protocol.AutoCreateTopic}))).Perm)

	// What was exported can be put back, and a list with one bad topic changes none.
	want.Name = "U"
	bad := topicBody{Name: "V", ReadQueues: 1, Attributes: map[string]string{"+cleanup.policy": "COMPACTION"}}
	c.expect(protocol.InvalidParameter, jsonRequest(protocol.PutTopics, fields{"topicConfigList": []topicBody{want, bad}}))
	c.expect(protocol.TopicNotExist, with(settings, fields{"topic": "U"}))
	c.must(jsonRequest(protocol.PutTopics, fields{"topicConfigList": []topicBody{want}}))
	require.Equal(t, want, decodeJSON[topicBody](t, c.must(with(settings, fields{"topic": "U"}))))
}

func TestRecreatedTopicKeepsNothingOfItsNamesake(t *testing.T) {
	t.Parallel()
	n := startNode(t, checksAfter(time.Hour, 15))
	c := n.client()
	c.must(batchRequest("T", slices.Repeat([]string{"old"}, 10)...))
	c.must(commitRequest("T", 10))
	c.must(sendRequest("T", "old timer", record.PropTimerDelaySec, "3600"))
	half := c.prepare("old half")
	require.Len(t, c.lock("old holder", n.queueOfT(0)), 1)

	c.must(request(protocol.DeleteTopic, fields{"topic": "T"}, nil))
	c.must(batchRequest("T", "a", "b", "c"))
	c.expect(protocol.IllegalOperation, verdictRequest(half, record.TransactionCommit))
	require.Equal(t, []string{"a", "b", "c"}, bodiesOf(t, c.must(heldPullRequest("T", 0))))
	require.Zero(t, c.number("offset", queueRequest(protocol.QueryConsumerOffset, "T")))
	require.Zero(t, n.Core.Groups()[0].Tables().TimerCount())
	require.Len(t, c.lock("new holder", n.queueOfT(0)), 1)
}
