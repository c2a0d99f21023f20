package remoting

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/protocol"
)

func TestConsumeStatsShowCommittedAndPoppedOffsets(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	p := n.popper()
	p.must(putTopicRequest("T", 1))
	p.must(batchRequest("T", "a", "b", "c"))
	p.must(p.pop(with(popRequest("T"), fields{"maxMsgNums": 2}))[0].ack())
	stored := recordsOf(t, p.must(pullRequest("T", 0)))[0].StoreTime()
	want := n.offsetTableOfT(fmt.Sprintf(`{"brokerOffset":3,"consumerOffset":1,"lastTimestamp":%d,"pullOffset":2}`, stored))
	stats := request(protocol.GetConsumeStats, fields{"consumerGroup": "g"}, nil)
	for _, given := range []fields{nil, {"topic": "T"}, {"topicList": "T;missing;T"}} {
		require.Regexp(t, `^{"consumeTps":[\d.]+,`+regexp.QuoteMeta(want[1:]), string(p.must(with(stats, given)).Body), given)
	}
	p.expect(protocol.InvalidParameter, with(stats, fields{"topicList": strings.Repeat("T;", maxTopicListBytes)}))
}

func TestConsumerConnectionsListEachMemberOnce(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3, 1)
	c, connections := nodes[0].client(), request(protocol.GetConsumerConns, fields{"consumerGroup": "g"}, nil)
	c.expect(protocol.ConsumerNotOnline, connections)
	for i, member := range []string{"c1", "c1", "c2"} {
		nodes[i].client().must(heartbeatRequest(member, "T", "a || b", "7"))
	}
	body := decodeJSON[consumerConnectionsBody](t, c.must(connections))
	require.Len(t, body.Connections, 2)
	require.Equal(t, "c2", body.Connections[1].Client)
	require.Equal(t, protocol.Clustering, body.Model)
	require.Equal(t, "a || b", body.Subscriptions["T"].Expression)
}
