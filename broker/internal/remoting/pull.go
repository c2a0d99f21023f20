package remoting

import (
	"cmp"
	"errors"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/retry"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/store"
	"github.com/raftmq/raftmq/transport"
)

func pull(c *call) {
	request, commit := decodePull(c)
	wait := c.Pull(request, commit)
	c.detach(func() {
		pulled, err := wait()
		if err != nil {
			c.answer(nil, err)
			return
		}
		c.replyLazily(pulled.Bytes(), func() error {
			return c.ReadPulled(request, pulled, func(records []byte) { c.Reply(pullResponse(pulled, records)) })
		})
	})
}

func decodePull(c *call) (request *core.Pull, commit *fsm.CommitOffset) {
	request = &core.Pull{
		ConsumerGroupQueue:  c.consumerGroupQueue(),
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
		request.Hold = c.hold(c.int64("suspendTimeoutMillis"))
	}
	if flags&protocol.PullCommitsOffset != 0 {
		commit = &fsm.CommitOffset{Offset: store.QueueOffset(c.int64("commitOffset"))}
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

// sendBack is silent about a failure that may pass. The Go client v2.1.2 takes any answer for a
// success and moves past the message, while after a time-out every client tries again.
func sendBack(c *call) {
	failure := retry.Failure{
		ConsumerGroup: c.text("group"),
		Topic:         c.Fields.Get("originTopic"),
		Offset:        store.LogOffset(c.int64("offset")),
		Level:         c.int32("delayLevel"),
		MaxRetries:    c.int32Or("maxReconsumeTimes", -1),
	}
	c.detach(func() {
		err := c.SendBack(failure)
		kind := core.KindOf(err)
		if err == nil || errors.Is(err, store.ErrNoRecord) || kind == core.Invalid || kind == core.Forbidden || kind == core.NoConsumerGroup {
			c.answer(nil, err)
			return
		}
		if kind != core.Unavailable {
			c.Logger.Warn("a failed message stays with its consumer", "consumer_group", failure.ConsumerGroup, "error", err)
		}
		c.Drop()
	})
}
