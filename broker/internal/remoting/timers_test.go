package remoting

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/broker/internal/service"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/transport"
)

// quickLevels makes level n wait n × 20 ms.
func quickLevels(c *service.Config) {
	for level := range 6 {
		c.DelayLevels = append(c.DelayLevels, time.Duration(level+1)*20*time.Millisecond)
	}
}

// awaitRecords pulls queue 0 from an offset until it has that many records, through any election.
func (c *client) awaitRecords(topic string, offset int64, count int) (records []record.Record) {
	c.t.Helper()
	for deadline := time.Now().Add(patience); len(records) < count; {
		response := c.begin(heldPullRequest(topic, offset+int64(len(records))))()
		require.True(c.t, time.Now().Before(deadline), "%d of %d messages; then code %d: %s", len(records), count, response.Code, response.Remark)
		records = append(records, recordsOf(c.t, response)...)
	}
	return records
}

// settled makes a request until its outcome is known.
func (c *client) settled(command *transport.Command) (response *transport.Command) {
	c.t.Helper()
	require.Eventually(c.t, func() bool {
		response = c.begin(command)()
		return response.Code != protocol.ServiceNotAvailable
	}, patience, time.Millisecond)
	return response
}

func (c *client) length(topic string) int64 {
	c.t.Helper()
	return number(c.t, c.settled(queueRequest(protocol.GetMaxOffset, topic)), "offset")
}

func millis(t time.Time) string { return strconv.FormatInt(t.UnixMilli(), 10) }

func recallRequest(topic, handle string) *transport.Command {
	return request(protocol.RecallMessage, fields{"topic": topic, "recallHandle": handle}, nil)
}

func TestAbsurdDelayIsRefusedAndStoresNothing(t *testing.T) {
	t.Parallel()
	n := startNode(t, quickLevels)
	c := n.client()
	for _, bad := range [][]string{
		{record.PropDelayLevel, "soon"},
		{record.PropTimerDelaySec, "31708800"},
		{record.PropTimerDelaySec, "9223372036854775807"},
		{record.PropTimerDelayMs, "99999999999999999999"},
		{record.PropTimerDeliverMs, strconv.FormatInt(time.Now().UnixNano(), 10)},
	} {
		require.Contains(t, c.expect(protocol.MessageIllegal, sendRequest("T", "x", bad...)).Remark, bad[0])
	}
	require.Zero(t, n.Core.Groups()[0].Tables().ConfirmOffset())
	c.must(sendRequest("T", "x", record.PropTimerDeliverMs, millis(time.Now().AddDate(1, 0, 0).Add(-time.Minute))))
	require.Equal(t, 1, n.Core.Groups()[0].Tables().TimerCount())
}

func TestASendsHandleRecallsItOnce(t *testing.T) {
	t.Parallel()
	c := startNode(t).client()
	handle := c.must(sendRequest("T", "recalled", record.PropTimerDelaySec, "3600")).Fields.Get("recallHandle")
	c.expect(protocol.IllegalOperation, recallRequest("T", "not base64"))
	c.must(recallRequest("T", handle))
	c.expect(protocol.IllegalOperation, recallRequest("T", handle))
}
