package remoting

import (
	"encoding/json"

	"github.com/raftmq/raftmq/broker/internal/admin"
	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

// putConsumerGroup acts under every broker name, unlike in RocketMQ.
func putConsumerGroup(c *call, a *admin.Admin) (*transport.Command, error) {
	return nil, putConsumerGroupBodies(c, a, c.Body)
}

func putConsumerGroups(c *call, a *admin.Admin) (*transport.Command, error) {
	var body struct {
		List []json.RawMessage `json:"groupConfigList"`
	}
	if err := c.decodeBody(&body); err != nil {
		return nil, err
	}
	return nil, putConsumerGroupBodies(c, a, body.List...)
}

// putConsumerGroupBodies gives a field that is left out its default.
func putConsumerGroupBodies(c *call, a *admin.Admin, texts ...json.RawMessage) error {
	var edits []admin.Edit[fsm.ConsumerGroup]
	for _, c.Body = range texts {
		body := consumerGroupBodyOf(core.NewConsumerGroup(""))
		if err := c.decodeBody(&body); err != nil {
			return err
		}
		edits, c.subject = append(edits, admin.Edit[fsm.ConsumerGroup]{Name: body.Name, Apply: body.apply}), append(c.subject, body.Name)
	}
	return a.PutConsumerGroups(edits)
}

func consumerGroupConfig(c *call, a *admin.Admin) (*transport.Command, error) {
	consumerGroup, err := a.ConsumerGroupSettings(c.text("group"))
	return withJSON(consumerGroupBodyOf(consumerGroup), err)
}

func consumerGroupConfigs(c *call, a *admin.Admin) (*transport.Command, error) {
	metadata, err := a.Metadata()
	if err != nil {
		return nil, err
	}
	name := func(g fsm.ConsumerGroup) string { return g.Name }
	return withPage(c, pageFields{"groupSeq", "maxGroupNum", "totalGroupNum"}, metadata.ConsumerGroups(), name, func(page []fsm.ConsumerGroup) map[string]any {
		groups, forbidden := map[string]consumerGroupBody{}, map[string]map[string]int{}
		for _, consumerGroup := range page {
			groups[consumerGroup.Name] = consumerGroupBodyOf(consumerGroup)
			if len(consumerGroup.Barred) > 0 {
				forbidden[consumerGroup.Name] = map[string]int{}
			}
			for _, topic := range consumerGroup.Barred {
				forbidden[consumerGroup.Name][topic] = protocol.PermRead
			}
		}
		return map[string]any{"subscriptionGroupTable": groups, "forbiddenTable": forbidden}
	})
}

func deleteConsumerGroup(c *call, a *admin.Admin) (*transport.Command, error) {
	name := c.text("groupName")
	if c.Malformed != nil {
		return nil, c.Malformed
	}
	return nil, a.DeleteConsumerGroupSettings(name, c.isSet("cleanOffset") || c.isSet("removeOffset"))
}

// barConsumerGroup says whether it may read a topic, after changing that if the request says how.
func barConsumerGroup(c *call, a *admin.Admin) (*transport.Command, error) {
	name, topic := c.text("group"), c.text("topic")
	var change *bool
	if c.Audited = c.has("readable"); c.Audited {
		change, c.subject = new(c.isSet("readable")), []string{"readable=" + c.Fields.Get("readable")}
	}
	if c.Malformed != nil {
		return nil, c.Malformed
	}
	readable, err := a.Readable(name, topic, change)
	return withJSON(map[string]any{"group": name, "topic": topic, "readable": readable}, err)
}
