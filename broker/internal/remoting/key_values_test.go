package remoting

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

func TestKeyValuesAreKeptAndMarkOrderedTopics(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	names, c := n.nameServer(), n.client()
	about := func(code int) *transport.Command {
		return request(code, fields{"namespace": "ORDER_TOPIC_CONFIG", "key": "T", "value": "broker-a:2"}, nil)
	}
	c.must(putTopicRequest("T", 2))
	names.expect(protocol.QueryNotFound, about(protocol.GetKVConfig))
	names.must(about(protocol.PutKVConfig))
	require.Equal(t, "broker-a:2", names.must(about(protocol.GetKVConfig)).Fields.Get("value"))
	require.JSONEq(t, `{"table":{"T":"broker-a:2"}}`, string(names.must(about(protocol.ListKVConfig)).Body))
	require.True(t, decodeJSON[topicBody](t, c.must(request(protocol.GetTopicConfig, fields{"topic": "T"}, nil))).Ordered)

	names.expect(protocol.InvalidParameter, with(about(protocol.PutKVConfig), fields{"key": strings.Repeat("k", maxKeyBytes+1)}))
	names.must(about(protocol.DeleteKVConfig))
	names.must(about(protocol.DeleteKVConfig))
	names.expect(protocol.QueryNotFound, about(protocol.ListKVConfig))
}

func TestUnitFlagsDecideWhichListsATopicIsIn(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	for flags, name := range []string{"plain", "unit", "subscribed", "both"} {
		n.client().must(with(putTopicRequest(name, 1), fields{"topicSysFlag": flags}))
	}
	for code, want := range map[int][]string{
		protocol.GetUnitTopics: {"both", "unit"}, protocol.GetUnitSubscribedTopics: {"both", "subscribed"}, protocol.GetUnitSubscribedOnly: {"subscribed"},
	} {
		require.Equal(t, want, decodeJSON[protocol.TopicList](t, n.nameServer().must(request(code, nil, nil))).Topics)
	}
}
