package remoting

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/transport"
)

// batchOf packs single sends to one topic into a batch.
func batchOf(sends ...*transport.Command) *transport.Command {
	batch := batchRequest(sends[0].Fields.Get("b"))
	for _, send := range sends {
		batch.Body = record.AppendBatchEntry(batch.Body, record.BatchEntry{Body: send.Body, Properties: record.Properties(send.Fields.Get("i"))})
	}
	return batch
}

func TestEachMessageOfABatchHasItsOwnDelay(t *testing.T) {
	t.Parallel()
	n := startNode(t, quickLevels)
	c := n.client()
	sent := time.Now()
	response := c.must(batchOf(
		sendRequest("T", "tomorrow", record.PropTimerDeliverMs, millis(sent.Add(24*time.Hour))),
		sendRequest("T", "first", record.PropDelayLevel, "2"),
		sendRequest("T", "second", record.PropDelayLevel, "2"),
		sendRequest("T", "timed", record.PropTimerDelayMs, "150"),
		sendRequest("T", "now"),
	))
	require.Len(t, strings.Split(response.Fields.Get("msgId"), ","), 5)
	records := c.awaitRecords("T", 0, 4)
	require.GreaterOrEqual(t, time.Since(sent), 150*time.Millisecond)
	for i, body := range []string{"now", "first", "second", "timed"} {
		require.Equal(t, body, string(records[i].Body()))
	}
	require.Equal(t, 1, n.Core.Groups()[0].Tables().TimerCount())
}

func TestRepeatsInABatchAreStoredOnce(t *testing.T) {
	t.Parallel()
	c := startNode(t).client()
	c.must(with(putTopicRequest("once", 1), fields{"attributes": "+dedup.window=10m"}))
	keyed := func(key string) *transport.Command { return sendRequest("once", key, record.PropUniqueKey, key) }
	single := c.must(keyed("a"))
	batch := batchOf(keyed("a"), keyed("b"), sendRequest("once", "no key"))
	first, repeat := c.must(batch).Fields.Get("msgId"), c.must(batch).Fields.Get("msgId")
	require.Equal(t, []string{single.Fields.Get("msgId"), strings.Split(first, ",")[1]}, strings.Split(repeat, ",")[:2])
	c.must(keyed("b"))
	require.Equal(t, []string{"a", "b", "no key", "no key"}, bodiesOf(t, c.must(pullRequest("once", 0))))
}

func TestBatchThatCannotBeHonouredStoresNothing(t *testing.T) {
	t.Parallel()
	n := startNode(t, quickLevels)
	c := n.client()
	delayed := sendRequest("T", "x", record.PropDelayLevel, "1")
	for remark, batch := range map[string]*transport.Command{
		"message 2 of the batch: a transaction":  batchOf(delayed, halfRequest("T")),
		"message 2 of the batch: a reply":        batchOf(delayed, sendRequest("T", "x", record.PropMessageType, "reply")),
		"message 2 of the batch: property DELAY": batchOf(delayed, sendRequest("T", "x", record.PropDelayLevel, "soon")),
		"as a whole: it takes no delay":          with(batchRequest("T", "x"), fields{"i": delayed.Fields.Get("i")}),
		"no transaction":                         with(batchRequest("T", "x"), fields{"i": halfRequest("T").Fields.Get("i")}),
	} {
		require.Contains(t, c.expect(protocol.MessageIllegal, batch).Remark, remark)
	}
	require.Zero(t, n.Core.Groups()[0].Tables().ConfirmOffset())

	// A Java producer that batches by itself lists every message's keys on the batch.
	own := record.Properties("").With(record.PropKeys, strings.Repeat("key ", 10_000)).With(record.PropUniqueKey, "batch")
	require.Equal(t, "batch", c.must(with(batchRequest("T", "x"), fields{"i": own})).Fields.Get("transactionId"))
}
