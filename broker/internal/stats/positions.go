package stats

import (
	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/store"
)

// Position is where a consumer group is in a queue.
type Position struct {
	fsm.GroupQueue
	store.Bounds
	// Offset is the next to read, within the bounds.
	Offset    store.QueueOffset
	Committed bool
}

// Lag counts the messages that the group has yet to commit, whether or not its filter takes them.
func (p Position) Lag() int64 { return int64(p.Max - p.Offset) }

// Positions returns, from the local replica and in no order, the queues in which a consumer group
// has an offset or subscribes. Broadcasting members keep their own offsets, so they have none here.
func Positions(g *core.Group) (all []Position) {
	first, offsets := g.Core.First().FSM(), g.FSM().Offsets()
	position := func(q fsm.GroupQueue) Position {
		offset, committed := offsets[q]
		bounds := g.Store().Bounds(q.Topic, q.Queue)
		return Position{q, bounds, min(max(offset, bounds.Min), bounds.Max), committed}
	}
	clustering := map[string]bool{}
	for _, group := range first.ConsumerGroups() {
		consumption := first.Consumption(group.Name)
		if group.Name == core.ToolsGroup || consumption.Model == protocol.Broadcasting {
			continue
		}
		clustering[group.Name] = true
		for name := range consumption.Subscriptions {
			topic, _ := g.FSM().Topic(name)
			for queue := range topic.ReadQueues {
				if p := position(fsm.GroupQueue{Topic: name, Group: group.Name, Queue: queue}); !p.Committed {
					all = append(all, p)
				}
			}
		}
	}
	for q := range offsets {
		if clustering[q.Group] {
			all = append(all, position(q))
		}
	}
	return all
}

// Extent returns how many messages a topic has ever had in a group, and how many it still holds.
func Extent(g *core.Group, topic fsm.Topic) (stored, held int64) {
	for queue := range topic.Queues() {
		bounds := g.Store().Bounds(topic.Name, queue)
		stored, held = stored+int64(bounds.Max), held+int64(bounds.Max-bounds.Min)
	}
	return stored, held
}

// Consumers returns the consumer groups that subscribe to a topic, or have an offset on it in a group.
func Consumers(g *core.Group, topic string) (names []string) {
	first := g.Core.First().FSM()
	for _, group := range first.ConsumerGroups() {
		if _, subscribed := first.Consumption(group.Name).Subscriptions[topic]; subscribed || g.FSM().HasOffsets(topic, group.Name) {
			names = append(names, group.Name)
		}
	}
	return names
}
