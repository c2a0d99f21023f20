package remoting

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/pop"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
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
	response := &transport.Command{}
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
	var starts, offsets, counts []string
	for i, d := range batch.Deliveries {
		if i == 0 || d.Queue != batch.Deliveries[i-1].Queue {
			starts = append(starts, fmt.Sprintf("0 %d %d", d.Queue, d.Offset))
			offsets = append(offsets, starts[len(starts)-1])
		} else {
			offsets[len(offsets)-1] += "," + strconv.FormatInt(int64(d.Offset), 10)
		}
		if request.Ordered {
			counts = append(counts, fmt.Sprintf("0 qo%d%%%d %d", d.Queue, d.Offset, d.Redeliveries))
		}
	}
	response.Fields.Add("startOffsetInfo", strings.Join(starts, ";"))
	response.Fields.Add("msgOffsetInfo", strings.Join(offsets, ";"))
	if request.Ordered {
		response.Fields.Add("orderCountInfo", strings.Join(counts, ";"))
	}
	return response
}
