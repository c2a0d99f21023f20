package remoting

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

// Unlike in RocketMQ, a consumer group's settings are the same under every broker name.
func serveConsumerGroups(b *Server) {
	b.brokerRequests.add(protocol.PutConsumerGroup, adminChange, b.putConsumerGroup)
	b.brokerRequests.add(protocol.PutConsumerGroups, adminChange, b.putConsumerGroups)
	b.brokerRequests.add(protocol.GetConsumerGroup, adminRead, b.consumerGroup)
	b.brokerRequests.report(protocol.GetConsumerGroups, adminRead, b.consumerGroups)
	b.brokerRequests.add(protocol.DeleteConsumerGroup, adminChange, b.deleteConsumerGroup)
	b.brokerRequests.add(protocol.BarGroup, adminChange, b.barGroup)
}

func (b *Server) putConsumerGroup(c *call) (*transport.Command, error) {
	return nil, b.putGroupBodies(c, c.Body)
}

func (b *Server) putConsumerGroups(c *call) (*transport.Command, error) {
	var body struct {
		Groups []json.RawMessage `json:"groupConfigList"`
	}
	if err := c.decodeBody(&body); err != nil {
		return nil, err
	}
	return nil, b.putGroupBodies(c, body.Groups...)
}

// putGroupBodies checks every group before it changes any. A field that is left out takes its default.
func (b *Server) putGroupBodies(c *call, texts ...json.RawMessage) error {
	var bodies []consumerGroupBody
	for _, c.Body = range texts {
		body := groupBodyOf(core.NewConsumerGroup(""))
		if err := c.decodeBody(&body); err != nil {
			return err
		}
		c.subject = append(c.subject, body.Name)
		trial := fsm.ConsumerGroup{Name: body.Name}
		if err := body.apply(&trial); err != nil {
			return fmt.Errorf("group %.127q: %w", body.Name, err)
		}
		if err := core.CheckConsumerGroup(trial); err != nil {
			return err
		}
		bodies = append(bodies, body)
	}
	for _, body := range bodies {
		if err := b.Core.PutConsumerGroup(c.ctx, body.Name, body.apply); err != nil {
			return err
		}
	}
	return nil
}

func (b *Server) consumerGroup(c *call) (*transport.Command, error) {
	name := c.text("group")
	if err := cmp.Or(c.invalid, b.Core.Metadata.Refresh(c.ctx)); err != nil {
		return nil, err
	}
	consumerGroup, exists := b.Core.Metadata.Tables().ConsumerGroup(name)
	if !exists {
		return nil, core.NoConsumerGroup.Errorf("consumer group %.127q does not exist", name)
	}
	return withJSON(groupBodyOf(consumerGroup))
}

var consumerGroupListing = listing[fsm.ConsumerGroup, *fsm.ConsumerGroup]{
	skipField: "groupSeq", limitField: "maxGroupNum", totalField: "totalGroupNum",
	name: func(g fsm.ConsumerGroup) string { return g.Name },
	body: func(page []fsm.ConsumerGroup) map[string]any {
		groups, forbidden := map[string]consumerGroupBody{}, map[string]map[string]int{}
		for _, consumerGroup := range page {
			groups[consumerGroup.Name] = groupBodyOf(consumerGroup)
			if len(consumerGroup.Barred) > 0 {
				forbidden[consumerGroup.Name] = map[string]int{}
			}
			for _, topic := range consumerGroup.Barred {
				forbidden[consumerGroup.Name][topic] = protocol.PermRead
			}
		}
		return map[string]any{"subscriptionGroupTable": groups, "forbiddenTable": forbidden}
	},
}

func (b *Server) consumerGroups(c *call) (*transport.Command, error) {
	metadata := b.Core.Metadata
	if err := metadata.Refresh(c.ctx); err != nil {
		return nil, err
	}
	return consumerGroupListing.answer(c, metadata.Tables().ConsumerGroups())
}

func (b *Server) deleteConsumerGroup(c *call) (*transport.Command, error) {
	name := c.text("groupName")
	if c.invalid != nil {
		return nil, c.invalid
	}
	return nil, b.Core.DeleteConsumerGroup(name, c.isSet("cleanOffset") || c.isSet("removeOffset"))
}

// barGroup says whether a consumer group may read a topic, after changing that if the request says how.
func (b *Server) barGroup(c *call) (*transport.Command, error) {
	name, topic, first := c.text("group"), c.text("topic"), b.Core.Metadata
	err := cmp.Or(c.invalid, core.CheckGroupName(name), core.CheckTopicName(topic))
	if c.audited = c.has("readable"); err == nil && c.audited {
		c.subject = []string{"readable=" + c.Fields.Get("readable")}
		err = b.Core.BarTopic(c.ctx, &fsm.BarTopic{ConsumerGroup: name, Topic: topic, Barred: !c.isSet("readable")})
	}
	if err = cmp.Or(err, first.Refresh(c.ctx)); err != nil {
		return nil, err
	}
	consumerGroup, _ := first.Tables().ConsumerGroup(name)
	return withJSON(map[string]any{"group": name, "topic": topic, "readable": !consumerGroup.IsBarredFrom(topic)})
}
