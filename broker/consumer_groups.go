package broker

import (
	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

// Unlike in RocketMQ, a consumer group's settings are the same under every broker name.
func serveConsumerGroups(b *Broker) {
	b.brokerRequests.add(protocol.PutConsumerGroup, b.putConsumerGroup)
	b.brokerRequests.add(protocol.GetConsumerGroups, b.consumerGroups)
	b.brokerRequests.add(protocol.DeleteConsumerGroup, b.deleteConsumerGroup)
}

// consumerGroupBody is RocketMQ's SubscriptionGroupConfig. It converts to and from fsm.ConsumerGroup.
type consumerGroupBody struct {
	Name         string `json:"groupName"`
	MayConsume   bool   `json:"consumeEnable"`
	MayBroadcast bool   `json:"consumeBroadcastEnable"`
	RetryQueues  int32  `json:"retryQueueNums"`
	MaxRetries   int32  `json:"retryMaxTimes"`
}

func (b *Broker) putConsumerGroup(c *call) (*transport.Command, error) {
	body := consumerGroupBody(core.NewConsumerGroup(""))
	if err := c.decodeBody(&body); err != nil {
		return nil, err
	}
	return nil, b.core.PutConsumerGroup(fsm.ConsumerGroup(body))
}

func (b *Broker) consumerGroups(c *call) (*transport.Command, error) {
	first := b.core.First()
	if err := first.Refresh(c.ctx); err != nil {
		return nil, err
	}
	groups := map[string]consumerGroupBody{}
	for _, group := range first.FSM().ConsumerGroups() {
		groups[group.Name] = consumerGroupBody(group)
	}
	return withJSON(map[string]any{"subscriptionGroupTable": groups})
}

func (b *Broker) deleteConsumerGroup(c *call) (*transport.Command, error) {
	name := c.text("groupName")
	if c.invalid != nil {
		return nil, c.invalid
	}
	return nil, b.core.DeleteConsumerGroup(name, c.isSet("cleanOffset") || c.isSet("removeOffset"))
}
