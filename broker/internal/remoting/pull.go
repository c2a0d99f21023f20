package remoting

import (
	"cmp"
	"time"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/store"
	"github.com/raftmq/raftmq/transport"
)

func servePulls(b *Server) {
	b.brokerRequests.inOrder(protocol.PullMessage, consumes, pull)
	b.brokerRequests.inOrder(protocol.LitePullMessage, consumes, pull)
}

func pull(c *call) {
	request, commit := decodePull(c)
	if c.invalid != nil {
		c.answer(nil, c.invalid)
		return
	}
	var committed <-chan struct{}
	if commit != nil {
		committed = c.group.CommitWithPull(c.ctx, commit)
	}
	c.detach(func() {
		pulled, err := c.group.Pull(c.ctx, request)
		if committed != nil {
			<-committed
		}
		if err != nil {
			c.answer(nil, err)
			return
		}
		c.replyLazily(pulled.Bytes(), func() {
			if pulled.Moved || pulled.Status != core.Found {
				c.countDelivery(request.ConsumerGroupQueue, 0, 0)
				c.Reply(pullResponse(pulled, nil))
				return
			}
			err := pulled.Read(c.ctx, core.Reading, func(records []byte) error {
				c.countDelivery(request.ConsumerGroupQueue, len(pulled.Messages), len(records))
				c.Reply(pullResponse(pulled, c.forTools(request.ConsumerGroup, records)))
				return nil
			})
			if err != nil {
				c.answer(nil, err)
			}
		})
	})
}

func decodePull(c *call) (request *core.Pull, commit *fsm.CommitOffset) {
	request = &core.Pull{
		ConsumerGroupQueue:  c.groupQueue(),
		Session:             c.session,
		Offset:              store.QueueOffset(c.int64("queueOffset")),
		MaxMessages:         cmp.Or(int(c.int32("maxMsgNums")), 1), // the Go client's Poll asks for 0 by default
		MaxBytes:            int(c.int32Or("maxMsgBytes", 0)),
		SubscriptionVersion: c.int64Or("subVersion", 0),
	}
	flags := c.int32("sysFlag")
	if flags&protocol.PullHasSubscription != 0 {
		request.Subscription = &fsm.Subscription{Kind: c.Fields.Get("expressionType"), Expression: c.Fields.Get("subscription")}
	}
	if flags&protocol.PullMayBeHeld != 0 {
		if millis := c.int64("suspendTimeoutMillis"); millis > 0 {
			request.Hold = core.HoldFor(time.Duration(min(millis, time.Hour.Milliseconds()))*time.Millisecond, c.park)
		}
	}
	if flags&protocol.PullCommitsOffset != 0 {
		commit = &fsm.CommitOffset{ConsumerGroupQueue: request.ConsumerGroupQueue, Offset: store.QueueOffset(c.int64("commitOffset"))}
	}
	return request, commit
}

func pullResponse(pulled *core.Pulled, records []byte) *transport.Command {
	response := &transport.Command{Code: protocol.PullNotFound, Remark: string(pulled.Status)}
	switch {
	case pulled.Moved:
		response.Code = protocol.PullOffsetMoved
	case pulled.Status == core.NoMatch:
		response.Code = protocol.PullRetryImmediately
	case pulled.Status == core.Found:
		response.Code, response.Body = protocol.Success, records
	}
	response.Fields.AddInt("nextBeginOffset", int64(pulled.Next))
	response.Fields.AddInt("minOffset", int64(pulled.Bounds.Min))
	response.Fields.AddInt("maxOffset", int64(pulled.Bounds.Max))
	response.Fields.AddInt("suggestWhichBrokerId", protocol.MasterID)
	return response
}
