package remoting

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/broker/internal/admin"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/transport"
)

func aboutGroup(code int) *transport.Command {
	return request(code, fields{"group": "g", "topic": "T"}, nil)
}

func TestWhatAGroupReadsAndHowFarItHasCome(t *testing.T) {
	t.Parallel()
	c := startNode(t).client()
	c.expect(protocol.TopicNotExist, aboutGroup(protocol.GetConsumeTimeSpans))
	require.JSONEq(t, `{"topicList":[]}`, string(c.must(aboutGroup(protocol.GetGroupTopics)).Body))
	require.JSONEq(t, `{"group":"g","topic":"T"}`, string(c.must(aboutGroup(protocol.GetGroupSubscription)).Body))

	c.must(putTopicRequest("T", 2))
	c.must(heartbeatRequest("c1", "T", "a || b", "1"))
	var stored []int64
	for i := range int64(4) {
		c.must(sendRequest("T", "x", "TAGS", "a"))
		stored = append(stored, c.awaitRecords("T", i, 1)[0].StoreTime())
		require.Eventually(t, func() bool { return time.Now().UnixMilli() > stored[i]+1 }, patience, time.Millisecond)
	}
	c.must(commitRequest("T", 2))
	require.Equal(t, []string{"T"}, decodeJSON[protocol.TopicList](t, c.must(aboutGroup(protocol.GetGroupTopics))).Topics)
	require.Contains(t, string(c.must(aboutGroup(protocol.GetGroupSubscription)).Body), `"tagsSet":["a","b"]`)
	entries := request(protocol.QueryConsumeQueue, fields{"consumerGroup": "g", "topic": "T", "queueId": 0, "index": 0, "count": 1}, nil)
	require.Contains(t, string(c.must(entries).Body), `"subString":"a || b"`)

	before := time.Now().UnixMilli()
	spans := decodeJSON[map[string][]admin.TimeSpan](t, c.must(aboutGroup(protocol.GetConsumeTimeSpans)))["consumeTimeSpanSet"]
	require.IsNonDecreasing(t, []int64{before, stored[2] + spans[0].Delay, time.Now().UnixMilli()})
	require.Equal(t, []admin.TimeSpan{
		{Queue: protocol.Queue{Broker: "broker-a", Topic: "T"}, First: stored[0], Last: stored[3], Consumed: stored[1], Delay: spans[0].Delay},
		{Queue: protocol.Queue{Broker: "broker-a", Topic: "T", ID: 1}, First: admin.NoTime, Last: admin.NoTime, Consumed: admin.NoTime, Delay: 0},
	}, spans)
}

func TestABarredGroupReadsNothingOfThatTopic(t *testing.T) {
	t.Parallel()
	c := startNode(t).client()
	c.must(sendRequest("T", "barred"))
	c.must(sendRequest("U", "free"))
	readable := func(changes fields) any {
		return decodeJSON[fields](t, c.must(with(aboutGroup(protocol.BarGroup), changes)))["readable"]
	}
	require.Equal(t, true, readable(nil))
	require.Equal(t, false, readable(fields{"readable": false}))
	c.must(putGroupRequest(nil))
	require.Equal(t, false, readable(nil))
	require.Contains(t, string(c.must(request(protocol.GetConsumerGroups, nil, nil)).Body), `"forbiddenTable":{"g":{"T":4}}`)
	c.expect(protocol.NoPermission, pullRequest("T", 0))
	require.Equal(t, []string{"free"}, bodiesOf(t, c.must(heldPullRequest("U", 0))))
	require.Equal(t, true, readable(fields{"readable": true}))
	require.Equal(t, []string{"barred"}, bodiesOf(t, c.must(heldPullRequest("T", 0))))
}

func TestMembersOfAQuietGroupAreNotToldOfEachOther(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.client()
	c.must(putGroupRequest(fields{"notifyConsumerIdsChangedEnable": false}))
	c.must(heartbeatRequest("c1", "T", "*", "1"))
	n.client().must(heartbeatRequest("c2", "T", "*", "1"))
	c.must(jsonRequest(protocol.Heartbeat, protocol.HeartbeatData{ClientID: "c1", Consumers: []protocol.ConsumerData{{Group: "loud"}}}))
	require.Equal(t, "loud", c.awaitPush(protocol.NotifyConsumersChange).Fields.Get("consumerGroup"))
}

func TestAGivenUpTransactionCanBeResumedOnceAndCommitted(t *testing.T) {
	t.Parallel()
	n := startNode(t, checksAfter(time.Millisecond, 1))
	c := n.client()
	resume := func(offset int64) *transport.Command {
		return request(protocol.ResumeChecks, fields{"msgId": record.OffsetID(c.RemoteAddr(), offset)}, nil)
	}
	c.joinAsProducer()
	c.prepare("second chance")
	c.awaitPush(protocol.CheckTransactionState)
	givenUp := c.awaitRecords(protocol.GivenUpTopic, 0, 1)[0]
	c.expect(protocol.IllegalOperation, resume(c.prepare("immune", record.PropCheckImmunitySeconds, "3600")))
	c.expect(protocol.InvalidParameter, with(resume(0), fields{"msgId": "nonsense"}))

	c.must(resume(givenUp.LogOffset()))
	c.awaitPush(protocol.CheckTransactionState)
	again := c.awaitRecords(protocol.GivenUpTopic, 0, 2)[1]
	c.expect(protocol.IllegalOperation, resume(givenUp.LogOffset()))

	c.must(request(protocol.UpdateBrokerConfig, nil, []byte("transactionCheckInterval=3600000")))
	c.must(resume(again.LogOffset()))
	c.expect(protocol.IllegalOperation, resume(again.LogOffset()))
	check := c.awaitPush(protocol.CheckTransactionState)
	c.must(verdictRequest(number(t, &check.Command, "commitLogOffset"), record.TransactionCommit))
	committed := c.awaitRecords("T", 0, 1)[0]
	require.Equal(t, "second chance", string(committed.Body()))
	require.Equal(t, givenUp.Property(record.PropUniqueKey), committed.Property(record.PropUniqueKey))
	c.expect(protocol.IllegalOperation, resume(committed.LogOffset()))
	c.expect(protocol.IllegalOperation, resume(again.LogOffset()))
}
