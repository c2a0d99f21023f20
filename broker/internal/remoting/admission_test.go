package remoting

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/transport"
)

// exhaust takes all of the memory for large work of a kind, which it can only once nothing else holds any.
func (n *testNode) exhaust(work core.Work) core.Grant {
	ctx, cancel := context.WithTimeout(n.t.Context(), patience)
	defer cancel()
	grant, err := n.Core.Admit(core.WithClient(ctx), work, 1<<30)
	require.NoError(n.t, err, "memory for work of kind %d was not given back", work)
	return grant
}

func (n *testNode) awaitQueued(count int, what string) {
	require.Eventually(n.t, func() bool { return n.Core.AwaitingAdmission() == count }, patience, time.Millisecond, what)
}

func apiRequest(method, path, body string) *transport.Command {
	return request(protocol.CallAPI, fields{"method": method, "uri": "/api/v1" + path}, []byte(body))
}

func TestLargeWorkWaitsForMemoryAndSmallWorkPassesIt(t *testing.T) {
	t.Parallel()
	n := startNode(t, checksAfter(time.Hour, 1))
	c, other, tool, body := n.client(), n.client(), n.nameServer(), strings.Repeat("x", 1<<20+1)
	stored := func(c *client, command *transport.Command) int64 {
		_, offset, err := record.ParseOffsetID(c.must(command).Fields.Get("msgId"))
		require.NoError(t, err)
		return offset
	}
	large, small := stored(c, sendRequest("T", body, record.PropKeys, "k")), stored(c, sendRequest("S", "small"))
	handle := c.must(sendRequest("T", body, record.PropTimerDelaySec, "3600")).Fields.Get("recallHandle")
	queue := fields{"topic": "T", "queueId": 0, "timestamp": 1}

	for _, step := range []struct {
		name    string
		work    core.Work
		by      *client
		code    int
		request *transport.Command
	}{
		{"pull", core.Reading, c, protocol.Success, pullRequest("T", 0)},
		{"filter", core.Reading, c, protocol.PullRetryImmediately, with(pullRequest("T", 0), fields{"expressionType": "SQL92", "subscription": "a = 1"})},
		{"pop", core.Reading, c, protocol.Success, popRequest("T")},
		{"view", core.Reading, c, protocol.Success, request(protocol.ViewMessage, fields{"offset": large}, nil)},
		{"query", core.Reading, c, protocol.Success, request(protocol.QueryMessage, fields{"topic": "T", "key": "k", "beginTimestamp": 0, "endTimestamp": 0, "maxNum": 1}, nil)},
		{"search by time", core.Reading, c, protocol.Success, request(protocol.SearchOffsetByTime, queue, nil)},
		{"topic statistics", core.Reading, c, protocol.Success, request(protocol.GetTopicStats, queue, nil)},
		{"messages by API", core.Reading, tool, protocol.Success, apiRequest("GET", "/topics/T/messages", "")},
		{"their answer", core.Delivering, tool, protocol.Success, apiRequest("GET", "/topics/T/messages", "")},
		{"list by API", core.Reporting, tool, protocol.Success, apiRequest("GET", "/consumer-groups", "")},
		{"list", core.Reporting, c, protocol.Success, request(protocol.GetTopicConfigs, nil, nil)},
		{"send", core.Sending, c, protocol.Success, sendRequest("T", body)},
		{"batch that grows", core.Sending, c, protocol.Success, batchRequest("T", slices.Repeat([]string{"x"}, 5000)...)},
		{"send-back", core.Copying, c, protocol.Success, with(sendBackRequest(large), fields{"delayLevel": -1})},
		{"redrive", core.Copying, tool, protocol.Success, apiRequest("POST", "/consumer-groups/g/redrive", `{"count":1}`)},
		{"commit", core.Copying, c, protocol.Success, verdictRequest(c.prepare(body), record.TransactionCommit)},
		{"recall", core.Copying, c, protocol.Success, recallRequest("T", handle)},
		{"timer", core.Copying, c, protocol.Success, sendRequest("T", body, record.PropTimerDelayMs, "50")},
		{"refused send-back", core.Copying, c, protocol.NoPermission, with(sendBackRequest(large), fields{"originTopic": "S"})},
		{"refused send", core.Sending, c, protocol.MessageIllegal, sendRequest("T", body, record.PropTimerDelayMs, "soon")},
	} {
		held := n.exhaust(step.work)
		answer := step.by.begin(step.request)
		n.awaitQueued(1, step.name)

		other.must(sendRequest("S", "small"))
		other.must(pullRequest("S", 0))
		other.must(with(sendBackRequest(small), fields{"group": "others", "originTopic": "S", "delayLevel": -1}))

		held.Release()
		response := answer()
		require.Equal(t, step.code, response.Code, "%s: %s", step.name, response.Remark)
		require.Contains(t, []string{"", "200"}, response.Fields.Get("status"), "%s: %.200s", step.name, response.Body)
	}

	held := n.exhaust(core.Copying)
	c.joinAsProducer()
	c.prepare(body, record.PropCheckImmunitySeconds, "0")
	n.awaitQueued(1, "check")
	held.Release()
	c.awaitPush(protocol.CheckTransactionState)

	for work := core.Reporting; work <= core.Reading; work++ {
		n.exhaust(work).Release()
	}
}

func TestClientThatLeavesStopsWaitingButItsCommitStands(t *testing.T) {
	t.Parallel()
	n := startNode(t, checksAfter(time.Hour, 1))
	c, body := n.client(), strings.Repeat("x", 1<<20+1)
	_, offset, err := record.ParseOffsetID(c.must(sendRequest("T", body)).Fields.Get("msgId"))
	require.NoError(t, err)
	half, held := c.prepare(body), n.exhaust(core.Copying)
	c.begin(sendBackRequest(offset))
	c.begin(verdictRequest(half, record.TransactionCommit))
	n.awaitQueued(2, "both")
	c.Close()
	n.awaitQueued(1, "the commit")
	held.Release()
	require.Len(t, n.client().awaitRecords("T", 1, 1), 1)
}

func TestAReportThatAccessControlOvertakesGivesItsMemoryBack(t *testing.T) {
	t.Parallel()
	n := startNode(t, withSecret)
	c, held := n.client(), n.exhaust(core.Reporting)
	answer := c.begin(request(protocol.GetTopicConfigs, nil, nil))
	n.awaitQueued(1, "the report")
	n.client().must(updateRequest("aclEnable=true"))
	held.Release()
	require.Equal(t, protocol.NoPermission, answer().Code)
	n.exhaust(core.Reporting).Release()
	c.must(asAdmin(request(protocol.GetTopicConfigs, nil, nil)))
}

func TestTheCallThatTurnsAccessControlOnIsAnswered(t *testing.T) {
	t.Parallel()
	n := startNode(t, withSecret)
	tool := n.nameServer()
	require.Equal(t, "200", tool.must(apiRequest("PATCH", "/config", `{"acl": "true"}`)).Fields.Get("status"))
	tool.expect(protocol.NoPermission, apiRequest("GET", "/topics", ""))
	tool.must(asAdmin(apiRequest("GET", "/topics", "")))
}
