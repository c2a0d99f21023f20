package remoting

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"strconv"
	"strings"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/pop"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/store"
	"github.com/raftmq/raftmq/transport"
)

const (
	// initAtEnd is the initMode of a consumer that starts from the last offset.
	initAtEnd = 1
	// orderedReviveQueue is the revive queue by which clients know the receipt of an ordered pop.
	orderedReviveQueue = 999
)

func popMessages(c *call) {
	request := decodePop(c)
	c.detach(func() {
		switch batch, err := c.Pop(request); {
		case core.KindOf(err) == core.Busy && !errors.Is(err, fsm.ErrExcess): // clients do not show the remark of this code
			c.Reply(noPop(protocol.PollingFull, err.Error()))
		case err != nil:
			c.answer(nil, err)
		case batch == nil:
			c.Reply(noPop(protocol.PollingTimeout, "no message"))
		default:
			c.replyLazily(batch.Bytes(), func() error {
				return c.ReadPopped(request, batch, func(records []byte) { c.Reply(popResponse(request, batch, records)) })
			})
		}
	})
}

// decodePop ignores bornTime, which would make the hold depend on the client's clock.
func decodePop(c *call) *pop.Request {
	return &pop.Request{
		ConsumerGroupQueue: c.consumerGroupQueue(),
		Subscription:       fsm.Subscription{Kind: c.Fields.Get("expType"), Expression: c.Fields.Get("exp")},
		MaxMessages:        int(c.int32("maxMsgNums")),
		InvisibleMillis:    c.int64("invisibleTime"),
		FromEnd:            c.int32Or("initMode", 0) == initAtEnd,
		Ordered:            c.isSet("order"),
		Attempt:            c.Fields.Get("attemptId"),
		Hold:               c.hold(c.int64Or("pollTime", 0)),
	}
}

// withReceipt is a success with the fields from which a client builds receipts.
func withReceipt(stamp, invisible int64, ordered bool) *transport.Command {
	response := &transport.Command{Fields: make(transport.Fields, 0, 7)}
	response.Fields.AddInt("popTime", stamp)
	response.Fields.AddInt("invisibleTime", invisible)
	if ordered {
		response.Fields.AddInt("reviveQid", orderedReviveQueue)
	} else {
		response.Fields.AddInt("reviveQid", 0)
	}
	return response
}

// noPop has the fields that a client requires even of an empty answer.
func noPop(code int, remark string) *transport.Command {
	response := withReceipt(0, 0, false)
	response.Code, response.Remark = code, remark
	response.Fields.AddInt("restNum", 0)
	return response
}

func popResponse(request *pop.Request, batch *pop.Batch, body []byte) *transport.Command {
	if len(body) == 0 {
		return noPop(protocol.PollingTimeout, "the messages have expired")
	}
	response := withReceipt(batch.PopTime, request.InvisibleMillis, request.Ordered)
	response.Body = body
	response.Fields.AddInt("restNum", batch.Backlog)

	// Each entry starts with 0, for "not from a retry topic".
	var starts, counts []string
	var offsets []byte
	for i, d := range batch.Deliveries {
		if i == 0 || d.Queue != batch.Deliveries[i-1].Queue {
			starts = append(starts, fmt.Sprintf("0 %d %d", d.Queue, d.Offset))
			offsets = append(append(offsets, ';'), starts[len(starts)-1]...)
		} else {
			offsets = strconv.AppendInt(append(offsets, ','), int64(d.Offset), 10)
		}
		if request.Ordered {
			counts = append(counts, fmt.Sprintf("0 qo%d%%%d %d", d.Queue, d.Offset, d.Redeliveries))
		}
	}
	response.Fields.Add("startOffsetInfo", strings.Join(starts, ";"))
	response.Fields.Add("msgOffsetInfo", string(offsets[1:]))
	if request.Ordered {
		response.Fields.Add("orderCountInfo", strings.Join(counts, ";"))
	}
	return response
}

// The positions of the values that matter in a receipt, which has eight, separated by spaces.
const (
	receiptStamp  = 1
	receiptRevive = 3
	receiptBroker = 5
	receiptQueue  = 6
	receiptOffset = 7
	receiptValues = 8
)

// maxBatchReceipts bounds the messages of one batch acknowledgement.
const maxBatchReceipts = 4096

// receiptText is what matters of a receipt as clients write it.
type receiptText struct {
	broker  string
	queue   int32
	offset  store.QueueOffset
	stamp   int64
	ordered bool
}

func parseReceipt(text string) (receiptText, error) {
	var values [receiptValues]string
	rest, whole := text, true
	for i := range receiptValues - 1 {
		values[i], rest, whole = strings.Cut(rest, " ")
	}
	if values[receiptValues-1] = rest; whole {
		stamp, badStamp := strconv.ParseInt(values[receiptStamp], 10, 64)
		queue, badQueue := strconv.ParseInt(values[receiptQueue], 10, 32)
		offset, badOffset := strconv.ParseInt(values[receiptOffset], 10, 64)
		if errors.Join(badStamp, badQueue, badOffset) == nil {
			return receiptText{values[receiptBroker], int32(queue), store.QueueOffset(offset), stamp, values[receiptRevive] == strconv.Itoa(orderedReviveQueue)}, nil
		}
	}
	return receiptText{}, core.Invalid.Errorf("%.80q is no receipt; pass the message's POP_CK property", text)
}

// decodeReceipt reads the message that a request names, and the receipt that must be for it.
func decodeReceipt(c *call) (receipt fsm.PopReceipt, ordered bool) {
	queue, offset, text := c.consumerGroupQueue(), store.QueueOffset(c.int64("offset")), c.text("extraInfo")
	given, err := parseReceipt(text)
	if err == nil && (given.broker != c.port.group.Name() || given.queue != queue.Queue || given.offset != offset) {
		err = core.NoMessage.Errorf("the receipt %.200q is for another message than the request names on %s", text, c.port.group.Name())
	}
	c.Malformed = cmp.Or(c.Malformed, err)
	return fsm.PopReceipt{ConsumerGroupQueue: queue, Offset: offset, PopTime: given.stamp}, given.ordered
}

func acknowledge(c *call) {
	receipt, _ := decodeReceipt(c)
	c.Acknowledge(receipt, func(err error) {
		c.answer(nil, err)
		c.recycle()
	})
}

func changeInvisibleTime(c *call) (*transport.Command, error) {
	invisible := c.int64("invisibleTime")
	if c.isSet("suspend") {
		c.reject("field \"suspend\" asks for a redelivery that is not counted, and raftmq counts each; leave it out")
	}
	receipt, ordered := decodeReceipt(c)
	stamp, err := c.ChangeInvisibility(receipt, invisible)
	if core.KindOf(err) == core.Forbidden {
		return nil, err
	}
	// A client reads the fields before the code, so a refusal has them too.
	response := withReceipt(stamp, invisible, ordered)
	if err != nil {
		refusal := failure(err)
		response.Code, response.Remark = refusal.Code, refusal.Remark
	}
	return response, nil
}

// batchAck acknowledges messages of one pop from one queue.
type batchAck struct {
	ConsumerGroup string            `json:"c"`
	Topic         string            `json:"t"`
	Queue         int32             `json:"q"`
	Stamp         int64             `json:"pt"`
	Start         store.QueueOffset `json:"so"`
	// Offsets has a bit for each offset from Start, the least significant first.
	Offsets []byte `json:"b"`
}

type batchAckBody struct {
	Broker string     `json:"brokerName"`
	Acks   []batchAck `json:"acks"`
}

func acknowledgeBatch(c *call) (*transport.Command, error) {
	var body batchAckBody
	if err := c.decodeBody(&body); err != nil {
		return nil, err
	}
	if body.Broker != "" && body.Broker != c.port.group.Name() {
		return nil, core.NoMessage.Errorf("the receipts are from %.127q and this is %s; send them there", body.Broker, c.port.group.Name())
	}
	receipts, err := batchReceipts(body.Acks)
	if err != nil {
		return nil, err
	}
	return nil, c.AcknowledgeAll(receipts...)
}

func batchReceipts(acks []batchAck) (receipts []fsm.PopReceipt, err error) {
	for _, ack := range acks {
		queue := fsm.ConsumerGroupQueue{Topic: ack.Topic, ConsumerGroup: ack.ConsumerGroup, Queue: ack.Queue}
		for i, set := range ack.Offsets {
			for ; set != 0; set &= set - 1 {
				if len(receipts) == maxBatchReceipts {
					return nil, core.Invalid.Errorf("a batch acknowledges at most %d messages; split it", maxBatchReceipts)
				}
				offset := ack.Start + store.QueueOffset(8*i+bits.TrailingZeros8(set))
				receipts = append(receipts, fsm.PopReceipt{ConsumerGroupQueue: queue, Offset: offset, PopTime: ack.Stamp})
			}
		}
	}
	if len(receipts) == 0 {
		return nil, core.NoMessage.Errorf("the batch acknowledges no message")
	}
	return receipts, nil
}
