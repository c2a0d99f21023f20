package remoting

import (
	"errors"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/retry"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/store"
)

func serveRetries(b *Server) {
	b.brokerRequests.inOrder(protocol.SendMessageBack, inGroup("group"), func(c *call) { c.detach(func() { sendBack(c) }) })
}

// sendBack is silent about a failure that may pass. The Go client v2.1.2 takes any answer for a
// success and moves past the message, while after a time-out every client tries again.
func sendBack(c *call) {
	failure := retry.Failure{
		Group:      c.text("group"),
		Topic:      c.Fields.Get("originTopic"),
		Offset:     store.LogOffset(c.int64("offset")),
		Level:      c.int32("delayLevel"),
		MaxRetries: c.int32Or("maxReconsumeTimes", -1),
		MayRead:    func(topic string) error { return c.caller.MayUseTopic(topic, fsm.Subscribe) },
	}
	err := c.invalid
	if err == nil {
		err = retry.SendBack(c.ctx, c.group, failure)
	}
	if err == nil {
		c.broker.Stats.SentBack(c.group, failure.Topic, failure.Group)
	}
	kind := core.KindOf(err)
	if err == nil || errors.Is(err, store.ErrNoRecord) || kind == core.Invalid || kind == core.Forbidden || kind == core.NoConsumerGroup {
		c.answer(nil, err)
		return
	}
	if kind != core.Unavailable {
		c.broker.Core.Logger.Warn("a failed message stays with its consumer", "consumer_group", failure.Group, "error", err)
	}
	c.Drop()
}
