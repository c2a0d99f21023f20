package broker

import (
	"cmp"
	"encoding/json"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

// Unlike in RocketMQ, a consumer group's settings are the same under every broker name.
func serveConsumerGroups(b *Broker) {
	b.brokerRequests.add(protocol.PutConsumerGroup, adminChange, b.putConsumerGroup)
	b.brokerRequests.add(protocol.PutConsumerGroups, adminChange, b.putConsumerGroups)
	b.brokerRequests.add(protocol.GetConsumerGroup, adminRead, b.consumerGroup)
	b.brokerRequests.report(protocol.GetConsumerGroups, adminRead, b.consumerGroups)
	b.brokerRequests.add(protocol.DeleteConsumerGroup, adminChange, b.deleteConsumerGroup)
}

func (b *Broker) putConsumerGroup(c *call) (*transport.Command, error) {
	body := groupBodyOf(core.NewConsumerGroup(""))
	if err := c.decodeBody(&body); err != nil {
		return nil, err
	}
	c.subject = append(c.subject, body.Name)
	return nil, b.core.PutConsumerGroup(c.ctx, body.Name, body.apply)
}

// putConsumerGroups stops at the first group that is refused.
func (b *Broker) putConsumerGroups(c *call) (*transport.Command, error) {
	var body struct {
		Groups []json.RawMessage `json:"groupConfigList"`
	}
	if err := c.decodeBody(&body); err != nil {
		return nil, err
	}
	for _, c.Body = range body.Groups {
		if _, err := b.putConsumerGroup(c); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

func (b *Broker) consumerGroup(c *call) (*transport.Command, error) {
	name := c.text("group")
	if err := cmp.Or(c.invalid, b.core.First().Refresh(c.ctx)); err != nil {
		return nil, err
	}
	group, exists := b.core.First().FSM().ConsumerGroup(name)
	if !exists {
		return nil, core.NoConsumerGroup.Errorf("consumer group %.127q does not exist", name)
	}
	return withJSON(groupBodyOf(group))
}

func (b *Broker) consumerGroups(c *call) (*transport.Command, error) {
	first := b.core.First()
	if err := first.Refresh(c.ctx); err != nil {
		return nil, err
	}
	groups := map[string]consumerGroupBody{}
	for _, group := range first.FSM().ConsumerGroups() {
		groups[group.Name] = groupBodyOf(group)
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
