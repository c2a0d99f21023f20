package fsm

import (
	"maps"

	"github.com/raftmq/raftmq/internal/codec"
)

// Subscription is a consumer group's filter on one topic.
type Subscription struct {
	Kind, Expression string
	// Version is the client's clock when it subscribed. The highest wins.
	Version int64
}

// Fields implements codec.Value.
func (s *Subscription) Fields(c *codec.Coder) {
	codec.String(c, &s.Kind)
	codec.String(c, &s.Expression)
	codec.Int(c, &s.Version)
}

// Consumption is how a consumer group consumes, as its members' heartbeats say.
type Consumption struct {
	// Type, Model and From are the names of RocketMQ's enum values.
	Type, Model, From string
	// Subscriptions are by topic. The map is replaced, never changed, so readers may keep it.
	Subscriptions map[string]Subscription
}

// Fields implements codec.Value.
func (n *Consumption) Fields(c *codec.Coder) {
	codec.String(c, &n.Type)
	codec.String(c, &n.Model)
	codec.String(c, &n.From)
	codec.Map(c, &n.Subscriptions, codec.String, codec.Struct)
}

// merged follows RocketMQ: the latest heartbeat decides the topics, the highest version each filter.
func (n Consumption) merged(latest Consumption) Consumption {
	latest.Subscriptions = maps.Clone(latest.Subscriptions)
	for topic, offered := range latest.Subscriptions {
		if held, ok := n.Subscriptions[topic]; ok && held.Version >= offered.Version {
			latest.Subscriptions[topic] = held
		}
	}
	return latest
}

func (n Consumption) sameTopics(other Consumption) bool {
	return maps.EqualFunc(n.Subscriptions, other.Subscriptions, func(_, _ Subscription) bool { return true })
}

func (n Consumption) equal(other Consumption) bool {
	return n.Type == other.Type && n.Model == other.Model && n.From == other.From && maps.Equal(n.Subscriptions, other.Subscriptions)
}

// Consumption returns how a consumer group consumes. It is zero while the group has no member.
func (f *FSM) Consumption(group string) Consumption {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.state.members.roster(Party{Name: group}).consumption
}
