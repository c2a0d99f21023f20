package remoting

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/broker/internal/timer"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/transport"
)

// quickLevels makes level n wait n × 20 ms.
func quickLevels(c *nodeConfig) {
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

func TestNoDelayEndsEarly(t *testing.T) {
	t.Parallel()
	c := startNode(t, quickLevels).client()
	for i, delay := range []struct {
		property, value string
		wait            time.Duration
	}{
		{record.PropDelayLevel, "2", 40 * time.Millisecond},
		{record.PropDelayLevel, "99", 120 * time.Millisecond},
		{record.PropTimerDelayMs, "150", 150 * time.Millisecond},
		{record.PropTimerDelaySec, "1", time.Second},
		{record.PropTimerDeliverMs, "1", 0},
	} {
		earliest := time.Now().Add(delay.wait)
		c.must(sendRequest("T", delay.value, delay.property, delay.value))
		delivered := c.awaitRecords("T", int64(i), 1)[0]
		require.False(t, time.Now().Before(earliest), "%+v", delay)
		require.Equal(t, delay.value, string(delivered.Body()))
	}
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

func TestTimersThatFallDueDuringAFailoverFireOnce(t *testing.T) {
	t.Parallel()
	const count = 1500
	leader, followers := byRole(t, startCluster(t, 3, 1))
	c := followers[0].client()
	c.must(putTopicRequest("T", 1))
	var sent []string
	var pending []func() *transport.Command
	for i := range count {
		sent = append(sent, strconv.Itoa(i))
		pending = append(pending, c.begin(sendRequest("T", sent[i], record.PropTimerDelayMs, strconv.Itoa(1000+2*i))))
	}
	for _, await := range pending {
		require.Equal(t, protocol.Success, await().Code)
	}
	c.awaitRecords("T", 0, 100)
	leader.stop()

	var got []string
	for _, r := range c.awaitRecords("T", 0, count) {
		due, err := strconv.ParseInt(string(r.Property(record.PropTimerOutMs)), 10, 64)
		require.NoError(t, err)
		require.GreaterOrEqual(t, r.StoreTime(), due)
		got = append(got, string(r.Body()))
	}
	require.True(t, slices.Equal(sent, got), "each once, in the order of their times")
	require.EqualValues(t, count, c.length("T"))
	require.Zero(t, followers[0].Core.Groups()[0].Tables().TimerCount())
}

func TestRecallNeedsTheMessagesOwnHandle(t *testing.T) {
	t.Parallel()
	leader, followers := byRole(t, startCluster(t, 3, 1))
	c := followers[0].client()
	c.must(putTopicRequest("other", 1))
	text := c.must(sendRequest("T", "recalled", record.PropTimerDelaySec, "3600")).Fields.Get("recallHandle")
	leader.stop()
	require.Zero(t, c.length("T"))

	handle, err := timer.ParseHandle(text)
	require.NoError(t, err)
	for _, forge := range []func(*timer.Handle){
		func(h *timer.Handle) { h.ID++ },
		func(h *timer.Handle) { h.Due-- },
		func(h *timer.Handle) { h.Due = 1 },
		func(h *timer.Handle) { h.UniqueKey = "guess" },
		func(h *timer.Handle) { h.Topic = "other" },
		func(h *timer.Handle) { h.Broker = "elsewhere" },
	} {
		forged := handle
		forge(&forged)
		c.expect(protocol.IllegalOperation, recallRequest(forged.Topic, forged.String()))
	}
	c.expect(protocol.IllegalOperation, recallRequest("T", "not base64"))
	require.Equal(t, 1, followers[0].Core.Groups()[0].Tables().TimerCount())

	c.must(recallRequest("T", text))
	c.expect(protocol.IllegalOperation, recallRequest("T", text))
	require.Zero(t, followers[0].Core.Groups()[0].Tables().TimerCount())
}

func FuzzRecallHandle(f *testing.F) {
	f.Add(timer.Handle{Topic: "T", Broker: "broker-a", Due: 1, ID: 2, UniqueKey: "a b:c"}.String())
	f.Fuzz(func(t *testing.T, text string) {
		if handle, err := timer.ParseHandle(text); err == nil {
			again, err := timer.ParseHandle(handle.String())
			require.NoError(t, err)
			require.Equal(t, handle, again)
		}
	})
}
