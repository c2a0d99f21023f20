package remoting

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/bits"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

// withValue returns the delivery with one value of its receipt replaced.
func (d delivery) withValue(position int, value any) delivery {
	values := strings.Split(d.receipt, " ")
	values[position] = fmt.Sprint(value)
	d.receipt = strings.Join(values, " ")
	return d
}

func TestChangedInvisibleTimeReplacesTheReceipt(t *testing.T) {
	t.Parallel()
	p := startNode(t).popper()
	p.must(sendRequest("T", "x"))
	old := p.pop(with(popRequest("T"), fields{"invisibleTime": 1}))[0]
	for _, absurd := range []int64{-1, 12*time.Hour.Milliseconds() + 1, math.MaxInt64} {
		require.Zero(t, number(t, p.expect(protocol.InvalidParameter, old.hideFor(absurd)), "popTime"))
	}
	renewed := old.withValue(receiptStamp, p.number("popTime", old.hideFor(time.Hour.Milliseconds())))
	p.expect(protocol.PollingTimeout, with(popRequest("T"), fields{"pollTime": 20}))
	p.expect(protocol.NoMessage, old.ack())
	p.expect(protocol.NoMessage, old.hideFor(0))
	p.must(renewed.ack())
	p.expect(protocol.NoMessage, renewed.ack())
}

func TestForgedReceiptChangesAndRevealsNothing(t *testing.T) {
	t.Parallel()
	p := startNode(t).popper()
	p.must(batchRequest("T", "popped", "waiting"))
	p.must(sendRequest("secret", "secret"))
	d := p.pop(with(popRequest("T"), fields{"maxMsgNums": 1}))[0]
	for _, forged := range []struct {
		code int
		delivery
		changes fields
	}{
		{protocol.InvalidParameter, d, fields{"extraInfo": ""}},
		{protocol.InvalidParameter, d, fields{"extraInfo": d.receipt + " 9"}},
		{protocol.InvalidParameter, d, fields{"consumerGroup": "a b"}},
		{protocol.InvalidParameter, d.withValue(receiptStamp, "now"), nil},
		{protocol.NoMessage, d.withValue(receiptStamp, d.stamp+1), nil},
		{protocol.NoMessage, d.withValue(receiptBroker, "elsewhere"), nil},
		{protocol.NoMessage, d.withValue(receiptQueue, 1), nil},
		{protocol.NoMessage, d.withValue(receiptOffset, 1), nil},
		{protocol.NoMessage, d.withValue(receiptOffset, 1), fields{"offset": 1}},
		{protocol.NoMessage, d.withValue(receiptOffset, -1), fields{"offset": -1}},
		{protocol.NoMessage, d, fields{"consumerGroup": "other"}},
		{protocol.NoMessage, d, fields{"topic": "secret"}},
		{protocol.TopicNotExist, d, fields{"topic": "missing"}},
		{protocol.MessageIllegal, d.withValue(receiptQueue, 99), fields{"queueId": 99}},
	} {
		for _, command := range []*transport.Command{forged.ack(), forged.hideFor(0)} {
			require.Empty(t, p.expect(forged.code, with(command, forged.changes)).Body)
		}
	}
	require.Equal(t, []string{"waiting"}, bodiesIn(p.pop(popRequest("T"))))
	require.Zero(t, p.committed("T"))
	p.must(d.ack())
}

func TestBatchAcknowledgement(t *testing.T) {
	t.Parallel()
	p := startNode(t).popper()
	p.must(batchRequest("T", strings.Split("0123456789", "")...))
	stamp := p.pop(with(popRequest("T"), fields{"invisibleTime": 1}))[0].stamp
	batch := func(broker string, start int, offsets ...byte) *transport.Command {
		return jsonRequest(protocol.BatchAckMessage, fields{"brokerName": broker, "acks": []fields{
			{"c": "g", "t": "T", "r": "0", "so": start, "q": 0, "rq": 0, "pt": stamp, "it": 1, "b": offsets},
		}})
	}
	p.expect(protocol.NoMessage, batch(p.broker, 0))
	p.expect(protocol.NoMessage, batch("elsewhere", 0, 0xff))
	p.expect(protocol.InvalidParameter, batch(p.broker, 0, bytes.Repeat([]byte{0xff}, maxBatchReceipts/8+1)...))
	p.must(batch(p.broker, 0, 0b1111_0011, 0b10))
	require.Contains(t, p.expect(protocol.NoMessage, batch(p.broker, 1, 0b11)).Remark, "1 of 2")
	require.Equal(t, []string{"3", "8"}, bodiesIn(p.pop(heldPopRequest("T"))))
}

func FuzzParseReceipt(f *testing.F) {
	f.Add("0 1766690000000 60000 999 0 broker-0 3 17")
	f.Add("0 1 2 3 4 5 6")
	f.Add("0 -1 2 0 0  +4294967296 7 8")
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := parseReceipt(text)
		if err != nil {
			require.Equal(t, core.Invalid, core.KindOf(err))
			return
		}
		mark := map[bool]int{true: orderedReviveQueue}[parsed.ordered]
		again, err := parseReceipt(fmt.Sprintf("0 %d 1 %d 0 %s %d %d", parsed.stamp, mark, parsed.broker, parsed.queue, parsed.offset))
		require.NoError(t, err)
		require.Equal(t, parsed, again)
	})
}

func FuzzBatchReceipts(f *testing.F) {
	f.Add(`{"acks":[{"c":"g","t":"T","so":5,"q":1,"pt":7,"b":"8wI="},{"so":9223372036854775807,"b":"/w=="}]}`)
	f.Add(`{"acks":[{"b":"` + strings.Repeat("/", 800) + `"}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		var body batchAckBody
		if json.Unmarshal([]byte(text), &body) != nil {
			return
		}
		named := 0
		for _, ack := range body.Acks {
			for _, set := range ack.Offsets {
				named += bits.OnesCount8(set)
			}
		}
		receipts, err := batchReceipts(body.Acks)
		require.Equal(t, named == 0 || named > maxBatchReceipts, err != nil)
		require.True(t, err != nil || len(receipts) == named)
	})
}
