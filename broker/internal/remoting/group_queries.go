package remoting

import (
	"cmp"
	"slices"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/store"
	"github.com/raftmq/raftmq/transport"
)

// serveGroupQueries says what one consumer group reads, and how far it has come in time.
func serveGroupQueries(b *Server) {
	b.brokerRequests.report(protocol.GetGroupTopics, adminRead, topicsOfGroup)
	b.brokerRequests.add(protocol.GetGroupSubscription, adminRead, b.subscriptionOfGroup)
	b.brokerRequests.report(protocol.GetConsumeTimeSpans, adminRead, timeSpans)
}

// topicsOfGroup lists those in which a consumer group has an offset under this broker name.
func topicsOfGroup(c *call) (*transport.Command, error) {
	consumerGroup := c.text("group")
	if err := cmp.Or(c.invalid, core.CheckGroupName(consumerGroup), c.group.Refresh(c.ctx)); err != nil {
		return nil, err
	}
	topics := append([]string{}, c.group.Tables().TopicsOf(consumerGroup)...)
	slices.Sort(topics)
	return withJSON(protocol.TopicList{Topics: topics})
}

// subscriptionOfGroup leaves the subscription out if no live member has one.
func (b *Server) subscriptionOfGroup(c *call) (*transport.Command, error) {
	consumerGroup, topic := c.text("group"), c.text("topic")
	if err := cmp.Or(c.invalid, core.CheckGroupName(consumerGroup), core.CheckTopicName(topic), b.Core.Metadata.Refresh(c.ctx)); err != nil {
		return nil, err
	}
	body := map[string]any{"group": consumerGroup, "topic": topic}
	if subscription, ok := b.subscriptionTable(consumerGroup)[topic]; ok {
		body["subscriptionData"] = subscription
	}
	return withJSON(body)
}

// noTime stands for the store time of a message that is not there.
const noTime = -1

// timeSpan has the store times of a queue's first and last message, and of the last that a consumer
// group has consumed, or else the first. Delay is the age of the next, in milliseconds.
type timeSpan struct {
	Queue    protocol.Queue `json:"messageQueue"`
	First    int64          `json:"minTimeStamp"`
	Last     int64          `json:"maxTimeStamp"`
	Consumed int64          `json:"consumeTimeStamp"`
	Delay    int64          `json:"delayTime"`
}

func timeSpans(c *call) (*transport.Command, error) {
	consumerGroup, name := c.text("group"), c.text("topic")
	if err := cmp.Or(c.invalid, core.CheckGroupName(consumerGroup), c.broker.Core.Metadata.Refresh(c.ctx), c.group.RefreshQueues(c.ctx)); err != nil {
		return nil, err
	}
	topic, err := c.group.Topic(c.ctx, name)
	if err != nil {
		return nil, err
	}
	spans := make([]timeSpan, topic.Queues())
	for id := range topic.Queues() {
		if spans[id], err = timeSpanOf(c, fsm.ConsumerGroupQueue{Topic: name, ConsumerGroup: consumerGroup, Queue: id}); err != nil {
			return nil, err
		}
	}
	return withJSON(map[string]any{"consumeTimeSpanSet": spans})
}

func timeSpanOf(c *call, q fsm.ConsumerGroupQueue) (timeSpan, error) {
	bounds := c.group.Store().Bounds(q.Topic, q.Queue)
	next, _, err := c.group.Position(c.ctx, q)
	next = min(max(next, bounds.Min), bounds.Dispatched)
	storedAt := func(offset store.QueueOffset) (at int64) {
		if err != nil || offset < bounds.Min || offset >= bounds.Dispatched {
			return noTime
		}
		at, err = c.group.StoreTimeIn(c.ctx, q.Topic, q.Queue, offset)
		return at
	}
	span := timeSpan{
		Queue: protocol.Queue{Broker: c.group.Name(), ID: q.Queue, Topic: q.Topic},
		First: storedAt(bounds.Min), Last: storedAt(bounds.Dispatched - 1), Consumed: storedAt(max(next-1, bounds.Min)),
	}
	if waiting := storedAt(next); waiting != noTime {
		span.Delay = max(c.broker.Core.Clock.Now().UnixMilli()-waiting, 0)
	}
	return span, err
}
