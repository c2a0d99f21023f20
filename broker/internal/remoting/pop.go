package remoting

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/pop"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

const (
	// initAtEnd is the initMode of a consumer that starts from the last offset.
	initAtEnd = 1
	// orderedMark is the revive queue by which clients know the receipt of an ordered pop.
	orderedMark = 999
)

func servePops(b *Server) {
	b.brokerRequests.inOrder(protocol.PopMessage, consumes, func(c *call) { c.detach(func() { popMessages(c) }) })
	b.brokerRequests.add(protocol.AckMessage, consumes, acknowledge)
	b.brokerRequests.add(protocol.BatchAckMessage, byHandler, acknowledgeBatch)
	b.brokerRequests.add(protocol.ChangeInvisibleTime, consumes, changeInvisibleTime)
}

func popMessages(c *call) {
	request := decodePop(c)
	if c.invalid != nil {
		c.answer(nil, c.invalid)
		return
	}
	switch batch, err := c.broker.Pops.Pop(c.ctx, c.group, request); {
	case core.KindOf(err) == core.Busy && !errors.Is(err, fsm.ErrExcess): // clients do not show the remark of this code
		c.Reply(noPop(protocol.PollingFull, err.Error()))
	case err != nil:
		c.answer(nil, err)
	case batch == nil:
		c.countDelivery(request.ConsumerGroupQueue, 0, 0)
		c.Reply(noPop(protocol.PollingTimeout, "no message"))
	default:
		c.replyLazily(batch.Bytes(), func() {
			err := batch.Read(c.ctx, func(records []byte) {
				c.countDelivery(request.ConsumerGroupQueue, len(batch.Deliveries), len(records))
				c.Reply(popResponse(request, batch, records))
			})
			if err != nil {
				c.answer(nil, err)
			}
		})
	}
}

// decodePop ignores bornTime, which would make the hold depend on the client's clock.
func decodePop(c *call) *pop.Request {
	request := &pop.Request{
		ConsumerGroupQueue: c.groupQueue(),
		Session:            c.session,
		Subscription:       fsm.Subscription{Kind: c.Fields.Get("expType"), Expression: c.Fields.Get("exp")},
		MaxMessages:        int(c.int32("maxMsgNums")),
		InvisibleMillis:    c.int64("invisibleTime"),
		FromEnd:            c.int32Or("initMode", 0) == initAtEnd,
		Ordered:            c.isSet("order"),
		Attempt:            c.Fields.Get("attemptId"),
	}
	if millis := c.int64Or("pollTime", 0); millis > 0 {
		request.Hold = core.HoldFor(time.Duration(min(millis, time.Hour.Milliseconds()))*time.Millisecond, c.park)
	}
	return request
}

// withReceipt is a success with the fields from which a client builds receipts.
func withReceipt(stamp, invisible int64, ordered bool) *transport.Command {
	response := &transport.Command{}
	response.Fields.AddInt("popTime", stamp)
	response.Fields.AddInt("invisibleTime", invisible)
	if ordered {
		response.Fields.AddInt("reviveQid", orderedMark)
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
	response := withReceipt(batch.Stamp, request.InvisibleMillis, request.Ordered)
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
