package remoting

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/service"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/transport"
)

func batchRequest(topic string, bodies ...string) *transport.Command {
	command := with(sendRequest(topic, ""), fields{"m": true})
	for _, body := range bodies {
		command.Body = record.AppendBatchEntry(command.Body, record.BatchEntry{Body: []byte(body)})
	}
	return command
}

func TestSentMessageComesBackWhole(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.client()
	sent := c.must(with(sendRequest("T", "body", "TAGS", "a", "color", "蓝"), fields{"g": 1234, "h": 7, "f": record.FlagCompressed | record.TransactionRollback}))

	stored := recordsOf(t, c.must(pullRequest("T", 0)))[0]
	message := stored.Message()
	require.Equal(t, record.OffsetID(message.StoreHost, stored.LogOffset()), sent.Fields.Get("msgId"))
	require.Equal(t, n.endpoint.Address(n.endpoint.BrokerPort), message.StoreHost.String())
	require.Equal(t, c.LocalAddr(), message.BornHost)
	require.Equal(t, []any{"body", int64(1234), int32(7), record.FlagCompressed}, []any{string(message.Body), message.BornTime, message.Flag, message.SysFlag})
	require.Equal(t, "蓝", message.Properties.Get("color"))
	require.Equal(t, "DefaultCluster", message.Properties.Get(record.PropCluster))
	require.Len(t, message.Properties.Get(record.PropUniqueKey), 32)
}

func TestBatchTakesConsecutiveOffsets(t *testing.T) {
	t.Parallel()
	c := startNode(t).client()
	c.must(sendRequest("T", "a"))
	response := c.must(batchRequest("T", "b", "c", "d"))
	require.EqualValues(t, 1, number(t, response, "queueOffset"))
	require.Len(t, strings.Split(response.Fields.Get("msgId"), ","), 3)
	require.Equal(t, []string{"a", "b", "c", "d"}, bodiesOf(t, c.must(pullRequest("T", 0))))
}

func TestBadSendIsRefusedAndStoresNothing(t *testing.T) {
	t.Parallel()
	n := startNode(t, func(c *service.Config) { c.MaxMessageBytes = 1 << 20 })
	c := n.client()
	c.must(putTopicRequest("T", 2))
	torn := batchRequest("T", "a", "b")
	torn.Body = torn.Body[:len(torn.Body)-1]
	for _, bad := range []struct {
		send   *transport.Command
		code   int
		remark string
	}{
		{sendRequest("../etc", "x"), protocol.InvalidParameter, "use only letters"},
		{sendRequest(strings.Repeat("t", 128), "x"), protocol.InvalidParameter, "1 to 127"},
		{sendRequest("SCHEDULE_TOPIC_XXXX", "x"), protocol.NoPermission, "reserved"},
		{with(sendRequest("U", "x"), fields{"c": "T"}), protocol.TopicNotExist, "create it"},
		{with(sendRequest("T", "x"), fields{"e": 2}), protocol.InvalidParameter, "queue 2"},
		{with(sendRequest("T", "x"), fields{"e": "one"}), protocol.InvalidParameter, "whole number"},
		{sendRequest("U", ""), protocol.MessageIllegal, "0 bytes"},
		{sendRequest("T", strings.Repeat("x", 1<<20+1)), protocol.MessageIllegal, "--max-message-size"},
		{sendRequest("T", "x", "p", strings.Repeat("v", 32_767)), protocol.MessageIllegal, "properties"},
		{torn, protocol.MessageIllegal, "message 2"},
		{batchRequest("T", "a", ""), protocol.MessageIllegal, "message 2"},
		{batchRequest("T", strings.Split(strings.Repeat("x", core.MaxBatchMessages+1), "")...), protocol.MessageIllegal, "32768"},
		{batchRequest("%RETRY%g", "a"), protocol.MessageIllegal, "retry topic"},
	} {
		require.Contains(t, c.expect(bad.code, bad.send).Remark, bad.remark)
	}
	require.Zero(t, n.Core.Groups()[0].Tables().ConfirmOffset())
	n.nameServer().expect(protocol.TopicNotExist, routeRequest("U"))
	c.must(sendRequest("T", strings.Repeat("x", 1<<20)))
}

func TestPipelinedSendsThroughAFollowerKeepTheirOrder(t *testing.T) {
	t.Parallel()
	_, followers := byRole(t, startCluster(t, 3, 1))
	c := followers[0].client()
	var pending []func() *transport.Command
	for i := range 2000 {
		pending = append(pending, c.begin(sendRequest("fresh", strconv.Itoa(i))))
	}
	for i, await := range pending {
		require.EqualValues(t, i, number(t, await(), "queueOffset"))
	}
	require.NoError(t, c.Notify(sendRequest("fresh", "one-way")))
	require.Equal(t, []string{"one-way"}, bodiesOf(t, followers[1].client().must(heldPullRequest("fresh", 2000))))
}
