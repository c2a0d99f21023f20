package remoting

import (
	"cmp"
	"errors"
	"math/bits"
	"strconv"
	"strings"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/store"
	"github.com/raftmq/raftmq/transport"
)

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
	if values := strings.SplitN(text, " ", receiptValues); len(values) == receiptValues {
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

func acknowledge(c *call) (*transport.Command, error) {
	receipt, _ := decodeReceipt(c)
	return nil, c.Acknowledge(receipt)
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
	return nil, c.Acknowledge(receipts...)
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
