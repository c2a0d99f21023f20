package fsm

import (
	"maps"
	"slices"

	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/internal/protocol"
)

// Subscription is a consumer's filter on one topic.
type Subscription struct {
	Kind, Expression string
	// Version is the client's clock when it subscribed.
	Version int64
}

// Fields implements codec.Value.
func (s *Subscription) Fields(c *codec.Coder) {
	codec.String(c, &s.Kind)
	codec.String(c, &s.Expression)
	codec.Int(c, &s.Version)
}

// Consumption is how a consumer consumes, as its heartbeats say.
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

// alike compares all but the versions.
func (n Consumption) alike(other Consumption) bool {
	return n.Type == other.Type && n.Model == other.Model && n.From == other.From &&
		maps.EqualFunc(n.Subscriptions, other.Subscriptions, func(a, b Subscription) bool { return a.Kind == b.Kind && a.Expression == b.Expression })
}

// version is the highest of its subscriptions'. Any change that the client makes later has a higher one.
func (n Consumption) version() (highest int64) {
	for _, s := range n.Subscriptions {
		highest = max(highest, s.Version)
	}
	return highest
}

func (n Consumption) bytes() (size int) {
	for topic, s := range n.Subscriptions {
		size += len(topic) + len(s.Kind) + len(s.Expression)
	}
	return size
}

// Broadcasts reports whether the consumer reads every queue and keeps its own offsets.
func (n Consumption) Broadcasts() bool { return n.Model == protocol.Broadcasting }

// combined has every topic of any of the sets, each with its newest filter. It broadcasts only if all do.
func combined(sets []Consumption) Consumption {
	if len(sets) == 1 {
		return sets[0]
	}
	var all Consumption
	for i, set := range sets {
		if i == 0 || all.Broadcasts() {
			all.Type, all.Model, all.From = set.Type, set.Model, set.From
		}
		for topic, s := range set.Subscriptions {
			if held, ok := all.Subscriptions[topic]; !ok || s.Version > held.Version {
				put(&all.Subscriptions, topic, s)
			}
		}
	}
	return all
}

// Consumption sums up how a consumer group's members consume. It is zero while there is none.
func (v MetadataView) Consumption(consumerGroup string) Consumption {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.state.members.of(ClientGroup{Name: consumerGroup}).summary
}

// Subscribers says how a consumer group's members consume, from one registration's point of view.
type Subscribers struct {
	// Distinct has each different Consumption once. Readers may keep it, and must not change it.
	Distinct []Consumption
	// Own is the registration's, or nil if there is no such registration.
	Own *Consumption
	// Version is the highest in the registration's own subscriptions, or 0 if that is not known.
	Version int64
	// SetEnded is the log's time when one of those last ended.
	SetEnded int64
	// Earliest is at most the version of every subscription that a member has had, since the group last had none.
	Earliest int64
}

// Subscribers describes the members of a registration's consumer group.
func (v MetadataView) Subscribers(registration Registration) Subscribers {
	v.tables.RLock()
	defer v.tables.RUnlock()
	list := v.state.members.of(registration.ClientGroup)
	s := Subscribers{Distinct: list.distinct, SetEnded: list.setEnded, Earliest: list.earliest}
	if p := list.registrations[registration.Client][registration.key()]; p != nil {
		s.Own, s.Version = &list.distinct[slices.Index(list.sets, p.set)], p.version
	}
	return s
}
