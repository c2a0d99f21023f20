package remoting

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/protocol"
)

func TestOpenRoutesOpensLookupsOnEveryNodeAndNothingElse(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3, 1, withACL)
	nodes[0].client().must(asAdmin(sendRequest("T", "secret")))
	set := func(value string) {
		nodes[0].client().must(asAdmin(request(protocol.UpdateBrokerConfig, nil, []byte("open-routes="+value))))
		require.NoError(t, nodes[2].refresh())
	}
	n, lookup := nodes[2], request(protocol.GetRoute, fields{"topic": "T"}, nil)
	require.Contains(t, n.nameServer().begin(lookup)().Remark, "raftmq config set open-routes true")

	set("true")
	n.nameServer().must(lookup)
	n.nameServer().must(request(protocol.GetTopicList, nil, nil))
	for c, table := range map[*client]requestTable{n.client(): n.brokerRequests, n.nameServer(): n.nameServerRequests} {
		for code := range table {
			if code != protocol.GetRoute && code != protocol.GetTopicList {
				c.expect(protocol.NoPermission, anyRequest(int(code), 0))
			}
		}
	}
	set("false")
	n.nameServer().expect(protocol.NoPermission, lookup)
}
