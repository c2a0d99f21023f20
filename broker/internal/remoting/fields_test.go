package remoting

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/transport"
)

func TestSendThatAsksForAMissingFeatureIsRefused(t *testing.T) {
	t.Parallel()
	n := startNode(t, quickLevels)
	c := n.client()
	for _, property := range []string{"TIMER_DEL_UNIQKEY", "_SYS_MSG_PRIORITY_", "__LITE_TOPIC", "INNER_MULTI_DISPATCH", "INNER_NUM"} {
		send := sendRequest("T", "x", property, "1")
		require.Contains(t, c.expect(protocol.MessageIllegal, send).Remark, property)
		require.Contains(t, c.expect(protocol.MessageIllegal, batchOf(send)).Remark, property)
	}
	require.Contains(t, c.expect(protocol.MessageIllegal, with(sendRequest("T", "x"), fields{"f": 0x80})).Remark, "inner batch")
	reply := sendRequest("T", "x", record.PropDelayLevel, "1")
	reply.Code = protocol.SendReplyMessageV2
	require.Contains(t, c.expect(protocol.MessageIllegal, reply).Remark, "no delay")
	require.Zero(t, n.Core.Groups()[0].Tables().ConfirmOffset())
}

func TestFieldThatCannotBeHonouredIsRefused(t *testing.T) {
	t.Parallel()
	p := startNode(t).popper()
	p.must(sendRequest("T", "x"))
	popped := p.pop(popRequest("T"))[0]
	search := with(queueRequest(protocol.SearchOffsetByTime, "T"), fields{"timestamp": 1})
	for _, command := range []*transport.Command{pullRequest("T", 0), search, popped.ack(), popped.hideFor(1)} {
		require.Contains(t, p.expect(protocol.InvalidParameter, with(command, fields{"liteTopic": "a"})).Remark, "liteTopic")
	}
	require.Contains(t, p.expect(protocol.InvalidParameter, with(search, fields{"boundaryType": "MIDDLE"})).Remark, "boundaryType")
	require.Contains(t, p.expect(protocol.InvalidParameter, with(popped.hideFor(1), fields{"suspend": true})).Remark, "suspend")
	p.must(with(popped.hideFor(1), fields{"suspend": false}))
}

func TestRequestModeIsPullUnlessGiven(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.client()
	c.must(putTopicRequest("T", 1))
	c.must(modeRequest("T", modePop, 0))
	c.must(jsonRequest(protocol.SetRequestMode, fields{"topic": "T", "consumerGroup": "g"}))
	_, pops := n.Core.Metadata.Tables().PopMode("T", "g")
	require.False(t, pops)
}
