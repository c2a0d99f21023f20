package remoting

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/transport"
)

// sendBackRequest fails a message of topic T for group g, which allows two retries.
func sendBackRequest(offset int64) *transport.Command {
	return request(protocol.SendMessageBack, fields{"group": "g", "originTopic": "T", "offset": offset, "delayLevel": 0, "maxReconsumeTimes": 2}, nil)
}

func TestRetriesBackOffAndEndInADeadLetter(t *testing.T) {
	t.Parallel()
	c := startNode(t, quickLevels).client()
	id := c.must(sendRequest("T", "poison", "TAGS", "a")).Fields.Get("msgId")
	attempt := c.awaitRecords("T", 0, 1)[0]
	for retry, wait := range []int64{60, 80} {
		c.must(sendBackRequest(attempt.LogOffset()))
		next := c.awaitRecords("%RETRY%g", int64(retry), 1)[0]
		require.GreaterOrEqual(t, next.StoreTime()-attempt.StoreTime(), wait)
		require.EqualValues(t, retry+1, next.Message().ReconsumeTimes)
		attempt = next
	}
	c.must(sendBackRequest(attempt.LogOffset()))

	dead := c.awaitRecords("%DLQ%g", 0, 1)[0].Message()
	require.Equal(t, []string{"poison", "a", "T", id}, []string{
		string(dead.Body), dead.Properties.Get("TAGS"), dead.Properties.Get(record.PropRetryTopic), dead.Properties.Get(record.PropOriginMessageID),
	})
	require.EqualValues(t, 2, c.length("%RETRY%g"))
}

func TestSendToTheRetryTopicStandsInForASendBack(t *testing.T) {
	t.Parallel()
	c := startNode(t, quickLevels).client()
	c.must(heartbeatRequest("c1", "T", "*", "1"))
	c.must(with(sendRequest("%RETRY%g", "again", record.PropDelayLevel, "3"), fields{"j": 2, "l": 2}))
	c.must(with(sendRequest("%RETRY%g", "spent", record.PropDelayLevel, "3"), fields{"j": 3, "l": 2}))
	require.Equal(t, "again", string(c.awaitRecords("%RETRY%g", 0, 1)[0].Body()))
	require.Equal(t, "spent", string(c.awaitRecords("%DLQ%g", 0, 1)[0].Body()))
}

func TestBadSendBackCopiesNothing(t *testing.T) {
	t.Parallel()
	n := startNode(t, quickLevels)
	c := n.client()
	c.must(sendRequest("secret", "of another topic"))
	c.must(sendRequest("T", "visible"))
	visible := c.awaitRecords("T", 0, 1)[0]
	// A body that is a whole record, and a message that is not yet due.
	c.must(sendRequest("T", string(visible)))
	outer := c.awaitRecords("T", 1, 1)[0]
	inner := outer.LogOffset() + int64(strings.Index(string(outer), string(visible)))
	parked := int64(n.Core.Groups()[0].Tables().ConfirmOffset())
	c.must(sendRequest("T", "later", record.PropTimerDelaySec, "3600"))
	end := n.Core.Groups()[0].Tables().ConfirmOffset()

	c.expect(protocol.NoPermission, sendBackRequest(0))
	for _, offset := range []int64{-1, 1, visible.LogOffset() + 4, inner, parked, int64(end), 1 << 62} {
		require.Contains(t, c.expect(protocol.SystemError, sendBackRequest(offset)).Remark, strconv.FormatInt(offset, 10))
	}
	require.Equal(t, end, n.Core.Groups()[0].Tables().ConfirmOffset())
}

func TestLargestMessageIsDelayedRetriedAndDeadLettered(t *testing.T) {
	t.Parallel()
	c := startNode(t, quickLevels).client()
	body := strings.Repeat("x", 4<<20)
	send := func(padding int) *transport.Command {
		return sendRequest("T", body, record.PropDelayLevel, "1", "padding", strings.Repeat("p", padding))
	}
	padding := core.MaxPropertiesBytes - len("DELAY=1;padding=;CLUSTER=DefaultCluster;MSG_REGION=DefaultRegion;UNIQ_KEY=;") - 32
	c.expect(protocol.MessageIllegal, send(padding+1))
	c.must(send(padding))
	c.must(sendRequest("T", "behind", record.PropDelayLevel, "1"))

	delivered := c.awaitRecords("T", 0, 2)
	require.Equal(t, "behind", string(delivered[1].Body()))
	attempt := delivered[0]
	for retry := range 2 {
		c.must(sendBackRequest(attempt.LogOffset()))
		attempt = c.awaitRecords("%RETRY%g", int64(retry), 1)[0]
	}
	c.must(sendBackRequest(attempt.LogOffset()))
	dead := c.awaitRecords("%DLQ%g", 0, 1)[0]
	require.True(t, string(dead.Body()) == body)
	require.Len(t, dead.Property("padding"), padding)
}
