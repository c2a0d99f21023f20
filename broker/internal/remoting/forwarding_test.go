package remoting

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/transport"
)

// forwardRequest sends a consumed message on as clients do, with all its properties and then those given.
func forwardRequest(topic string, r record.Record, properties ...string) *transport.Command {
	send := sendRequest(topic, string(r.Body()), properties...)
	return with(send, fields{"i": string(r.Properties()) + send.Fields.Get("i")})
}

func TestForwardedMessageHasItsNewDelayAndNoOther(t *testing.T) {
	t.Parallel()
	n := startNode(t, quickLevels)
	c := n.client()
	inAnHour := millis(time.Now().Add(time.Hour))
	pasts := [][]string{
		{record.PropDelayLevel, "1"},
		{record.PropDelayLevel, "1", record.PropTimerDeliverMs, inAnHour},
		{record.PropTimerDelayMs, "20"},
		{record.PropTimerDelaySec, "0"},
		{record.PropTimerDeliverMs, millis(time.Now().Add(100 * time.Millisecond))},
	}
	for _, past := range pasts {
		c.must(sendRequest("T", "x", past...))
	}
	consumed := c.awaitRecords("T", 0, len(pasts))
	c.must(sendBackRequest(consumed[0].LogOffset()))
	consumed = append(consumed, c.awaitRecords("%RETRY%g", 0, 1)...)

	for i, r := range consumed {
		c.must(forwardRequest("U", r))
		require.EqualValues(t, i+1, c.length("U"), r.Properties())
		require.Empty(t, c.awaitRecords("U", int64(i), 1)[0].Property(record.PropTimerOutMs))
		for name, value := range map[string]string{record.PropTimerDelaySec: "3600", record.PropTimerDelayMs: "3600000", record.PropTimerDeliverMs: inAnHour} {
			require.NotEmpty(t, c.must(forwardRequest("U", r, name, value)).Fields.Get("recallHandle"), "%s after %q", name, r.Properties())
		}
	}
	require.Equal(t, 3*len(consumed), n.Core.Groups()[0].Tables().TimerCount())
}

func TestCommittedMessageIsMarkedAndIsSentOnAsAPlainOne(t *testing.T) {
	t.Parallel()
	n := startNode(t, quickLevels, checksAfter(time.Hour, 15))
	c := n.client()
	c.must(verdictRequest(c.prepare("x", record.PropCheckImmunitySeconds, "86400"), record.TransactionCommit))
	committed := c.awaitRecords("T", 0, 1)[0]
	c.must(sendBackRequest(committed.LogOffset()))
	for _, r := range []record.Record{committed, c.awaitRecords("%RETRY%g", 0, 1)[0]} {
		require.Equal(t, "true", string(r.Property(record.PropTransaction)))
		require.Empty(t, r.Property(record.PropCheckImmunitySeconds))
	}

	c.must(forwardRequest("U", committed))
	c.must(with(batchOf(forwardRequest("U", committed)), fields{"a": "p"}))
	require.Zero(t, n.Core.Groups()[0].Tables().HalfCount())
	for _, r := range c.awaitRecords("U", 0, 2) {
		require.Empty(t, r.Property(record.PropTransaction))
	}

	c.must(forwardRequest("U", committed, record.PropProducerGroup, "producers")) // in a transaction of the sender's
	require.Equal(t, 1, n.Core.Groups()[0].Tables().HalfCount())
	require.Contains(t, c.expect(protocol.MessageIllegal, halfRequest("%RETRY%g")).Remark, "no transaction")
}

func TestForwardedMessageIsNoRepeatOfItself(t *testing.T) {
	t.Parallel()
	c := startNode(t).client()
	c.must(with(putTopicRequest("once", 1), fields{"attributes": "+dedup.window=10m"}))
	c.must(sendRequest("once", "x"))
	for pass := range int64(3) {
		again := forwardRequest("once", c.awaitRecords("once", pass, 1)[0])
		for range 2 {
			require.Equal(t, pass+1, c.number("queueOffset", again))
		}
	}
}

func TestForwardedMessageStartsItsOwnRetries(t *testing.T) {
	t.Parallel()
	c := startNode(t, quickLevels).client()
	sent := c.must(sendRequest("T", "x", record.PropRetryTopic, "earlier", record.PropOriginMessageID, "earlier", record.PropPopReceipt, "0 1 2"))
	consumed := c.awaitRecords("T", 0, 1)[0]
	require.Empty(t, consumed.Property(record.PropPopReceipt))
	c.must(sendBackRequest(consumed.LogOffset()))
	retried := c.awaitRecords("%RETRY%g", 0, 1)[0].Properties()
	require.Equal(t, []string{"T", sent.Fields.Get("msgId")}, []string{retried.Get(record.PropRetryTopic), retried.Get(record.PropOriginMessageID)})
}
