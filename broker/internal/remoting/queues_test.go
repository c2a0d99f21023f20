package remoting

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/api"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/transport"
)

// routedQueues returns the read and write queues in a topic's route.
func (n *testNode) routedQueues(topic string) [2]int32 {
	route := decodeJSON[protocol.Route](n.t, n.nameServer().must(request(protocol.GetRoute, fields{"topic": topic}, nil)))
	return [2]int32{route.Queues[0].ReadQueues, route.Queues[0].WriteQueues}
}

func TestRemovedQueueIsServedUntilItIsEmpty(t *testing.T) {
	t.Parallel()
	n := startNode(t, checksAfter(time.Hour, 15))
	c, third := n.popper(), fields{"e": 2, "queueId": 2}
	require.Empty(t, c.must(putTopicRequest("T", 4)).Remark)
	c.must(with(sendRequest("T", "kept"), third))
	sent := c.must(with(sendRequest("T", "half", record.PropTransaction, "true", record.PropProducerGroup, "p"), third))
	_, half, err := record.ParseOffsetID(sent.Fields.Get("msgId"))
	require.NoError(t, err)

	require.Contains(t, c.must(putTopicRequest("T", 1)).Remark, `topic "T" keeps 3 read queues`)
	require.Equal(t, [2]int32{3, 1}, n.routedQueues("T"))
	require.Equal(t, []string{"kept"}, bodiesOf(t, c.must(with(heldPullRequest("T", 0), third))))
	popped := c.pop(with(popRequest("T"), fields{"consumerGroup": "poppers"}))
	require.Equal(t, []string{"kept"}, bodiesIn(popped))
	c.must(popped[0].ack())
	require.Len(t, c.lock("holder", n.queueOfT(2)), 1)
	c.must(with(commitRequest("T", 1), third))

	// What was waiting for that queue goes to one that stays.
	c.must(verdictRequest(half, record.TransactionCommit))
	c.must(with(sendRequest("T", "timer", record.PropTimerDelayMs, "50"), third))
	require.Equal(t, []string{"timer"}, bodiesOf(t, c.must(heldPullRequest("T", 1))))
	require.Equal(t, "half", bodiesOf(t, c.must(pullRequest("T", 0)))[0])

	shown := ask[api.Topic](n, "GET /topics/T", "")
	require.Equal(t, []any{int32(1), int32(2), false, true}, []any{*shown.Queues, shown.DrainingQueues, shown.QueueList[0].Draining, shown.QueueList[2].Draining})
	ask[api.Topic](n, "PATCH /topics/T", `{"retention":"1s"}`)
	require.Eventually(t, func() bool { return ask[api.Topic](n, "GET /topics/T", "").DrainingQueues == 0 }, patience, 20*time.Millisecond)
	require.Equal(t, [2]int32{1, 1}, n.routedQueues("T"))
}

func TestSendsAndCommitsThatRaceWithAReductionStayReadable(t *testing.T) {
	t.Parallel()
	leader, followers := byRole(t, startCluster(t, 3, 1, checksAfter(time.Hour, 15)))
	admin, sender := leader.client(), followers[0].client()
	for round := range 10 {
		topic := fmt.Sprint("T", round)
		admin.must(putTopicRequest(topic, 8))
		var verdicts []*transport.Command
		for range 4 {
			sent := sender.must(with(sendRequest(topic, "x", record.PropTransaction, "true", record.PropProducerGroup, "p"), fields{"e": 7}))
			_, half, err := record.ParseOffsetID(sent.Fields.Get("msgId"))
			require.NoError(t, err)
			verdicts = append(verdicts, verdictRequest(half, record.TransactionCommit))
		}
		reduced := admin.begin(putTopicRequest(topic, 1))
		var sends []func() *transport.Command
		for queue := 1; queue < 7; queue++ {
			sends = append(sends, sender.begin(with(sendRequest(topic, "x"), fields{"e": queue})))
			time.Sleep(time.Duration(round) * 200 * time.Microsecond) // varies who wins
		}
		for _, verdict := range verdicts {
			sender.must(verdict)
		}
		acknowledged := len(verdicts)
		for _, wait := range sends {
			if wait().Code == protocol.Success {
				acknowledged++
			}
		}
		require.Equal(t, protocol.Success, reduced().Code)
		readable := 0
		for queue := range leader.routedQueues(topic)[0] {
			readable += int(admin.number("offset", with(queueRequest(protocol.GetMaxOffset, topic), fields{"queueId": queue})))
		}
		require.Equal(t, acknowledged, readable)
	}
}
