package remoting

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/api"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/transport"
)

func TestGroupThatAcknowledgesNothingIsToldAndNamed(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.popper()
	c.must(batchRequest("T", slices.Repeat([]string{"x"}, 10_001)...))
	for popped := 0; popped < 10_000; {
		popped += len(recordsOf(t, c.must(popRequest("T"))))
	}
	for _, pop := range []*transport.Command{popRequest("T"), with(popRequest("T"), fields{"pollTime": 50})} {
		require.Equal(t, `consumer group "g" has 10,000 popped messages of one queue unacknowledged, and its limit is 10,000; `+
			`acknowledge some, or reset the group's offsets`, c.expect(protocol.SystemBusy, pop).Remark)
	}
	require.Len(t, c.pop(with(popRequest("T"), fields{"consumerGroup": "other"})), 32)
	require.Regexp(t, `a tenant is at its limit.* resource=queue_pops tenant=g `, n.log.String())
	require.Contains(t, n.visit("GET /metrics", "").Body.String(), `raftmq_tenant_limited_total{group="broker-a",resource="queue_pops",tenant="g"} 2`)

	// Neither group pops again, and what they have in flight goes with the messages.
	ask[api.Topic](n, "PATCH /topics/T", `{"retention":"1s"}`)
	require.Eventually(t, func() bool {
		return c.number("offset", queueRequest(protocol.QueryConsumerOffset, "T")) == 10_001
	}, patience, 20*time.Millisecond)
}

func TestOneProducerGroupsBacklogDelaysNoOthersChecks(t *testing.T) {
	t.Parallel()
	const backlog = 5000
	n := startNode(t, checksAfter(time.Millisecond, 15))
	c := n.client()
	c.must(putTopicRequest("T", 1))
	var waits []func() *transport.Command
	for range backlog {
		waits = append(waits, c.begin(sendRequest("T", "x", record.PropTransaction, "true", record.PropProducerGroup, "greedy")))
	}
	for _, wait := range waits {
		require.Equal(t, protocol.Success, wait().Code)
	}
	c.prepare("mine")
	c.must(jsonRequest(protocol.Heartbeat, protocol.HeartbeatData{ClientID: "both", Producers: []protocol.ProducerData{{Group: "p"}, {Group: "greedy"}}}))
	for asked := 0; string(record.Record(c.awaitPush(protocol.CheckTransactionState).Body).Body()) != "mine"; asked++ {
		require.Less(t, asked, backlog/10)
	}
}
