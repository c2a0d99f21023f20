package remoting

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/broker/internal/admin"
	"github.com/raftmq/raftmq/internal/protocol"
)

func TestToolsSeeWhatTheLiveMembersSubscribeTo(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.client()
	join := func(member, kind, expression string) *client {
		own := n.client()
		own.must(jsonRequest(protocol.Heartbeat, protocol.HeartbeatData{ClientID: member, Consumers: []protocol.ConsumerData{{
			Group: "g", Model: protocol.Clustering, Subscriptions: []protocol.Subscription{{Topic: "T", Kind: kind, Expression: expression}},
		}}}))
		return own
	}
	requireShown := func(expression string, tags ...string) admin.Subscription {
		t.Helper()
		shown := decodeJSON[consumerConnectionsBody](t, c.must(request(protocol.GetConsumerConns, fields{"consumerGroup": "g"}, nil))).Subscriptions["T"]
		require.Equal(t, []any{expression, append([]string{}, tags...)}, []any{shown.Expression, shown.Tags})
		return shown
	}
	leave := func(member string, own *client) {
		own.must(request(protocol.UnregisterClient, fields{"clientID": member, "consumerGroup": "g"}, nil))
	}
	join("c1", "TAG", "b||a ||b")
	require.Equal(t, []int32{'a', 'b'}, requireShown("b||a ||b", "a", "b").Codes)
	canary := join("c2", "TAG", "b || it's")
	requireShown("a || b || it's", "a", "b", "it's")
	sql := join("c3", "SQL92", "n > 1")
	requireShown("(n > 1) OR TAGS = 'a' OR TAGS = 'b' OR TAGS = 'it''s'")
	all := join("c4", "TAG", "*")
	requireShown("*")
	leave("c2", canary)
	leave("c3", sql)
	leave("c4", all)
	requireShown("b||a ||b", "a", "b")

	c.must(batchRequest("T", "a", "b"))
	entries := request(protocol.QueryConsumeQueue, fields{"topic": "T", "queueId": 0, "index": 0, "count": 1, "consumerGroup": "g"}, nil)
	require.Contains(t, string(c.must(entries).Body), `"tagsSet":["a","b"]`)
	require.Contains(t, string(c.must(with(entries, fields{"consumerGroup": "absent"})).Body), `no member of \"absent\" subscribes`)
	c.expect(protocol.InvalidParameter, with(entries, fields{"count": maxQueueEntries + 1}))
}
