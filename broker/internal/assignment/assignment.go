// Package assignment shares out a topic's queues for consumers that leave that to the broker, and
// tells them whether to pull or to pop.
package assignment

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
)

// A strategy returns the member, of so many, that owns the queue at a position, of so many.
type strategy func(position, queues, members int) int

// strategies must agree with the clients' own of the same names, since a group may mix the two.
var strategies = map[string]strategy{
	"AVG": func(position, queues, members int) int {
		each, longer := queues/members, queues%members
		if position < longer*(each+1) {
			return position / (each + 1)
		}
		return (position - longer) / each
	},
	"AVG_BY_CIRCLE": func(position, _, members int) int { return position % members },
}

// Query asks for one member's queues.
type Query struct {
	Topic, ConsumerGroup, Client, Strategy string
	Broadcasting                           bool
}

// Assignment is a member's queues. An id of core.AnyQueue stands for all of a group's.
type Assignment struct {
	Queues []protocol.Queue
	Pop    bool
}

// Assign gives the same answer on every node.
func Assign(ctx context.Context, c *core.Core, query Query) (Assignment, error) {
	if err := errors.Join(core.CheckTopicName(query.Topic), core.CheckClientID(query.Client)); err != nil {
		return Assignment{}, err
	}
	members, err := c.Consumers(ctx, query.ConsumerGroup)
	// A client that pulls also asks for %RETRY%<group>_<topic>, which here could only be another group's.
	if err != nil || core.IsRetryTopic(query.Topic) && query.Topic != protocol.RetryTopicPrefix+query.ConsumerGroup {
		return Assignment{}, err
	}
	if _, err := c.Route(ctx, query.Topic, false); err != nil { // which waits for a new topic to reach every group
		return Assignment{}, err
	}
	queues := readableQueues(c, query.Topic)
	if len(queues) == 0 {
		return Assignment{}, core.NoTopic.Errorf("topic %q has no readable queue; create it first", query.Topic)
	}
	if query.Broadcasting {
		return Assignment{Queues: queues}, nil
	}
	share, pops := c.Metadata.Tables().PopMode(query.Topic, query.ConsumerGroup)
	if pops && popsAll(share, members) {
		for i := range queues {
			queues[i].ID = core.AnyQueue
		}
		return Assignment{Queues: slices.Compact(queues), Pop: true}, nil
	}
	owner := strategies[query.Strategy]
	if owner == nil {
		return Assignment{}, core.Invalid.Errorf("the broker has no strategy %.40q; use AVG or AVG_BY_CIRCLE, or let the client rebalance", query.Strategy)
	}
	self := slices.IndexFunc(members, func(m fsm.Member) bool { return m.Client == query.Client })
	switch {
	case self < 0:
		return Assignment{}, nil
	case pops && len(members) > len(queues):
		return Assignment{Queues: []protocol.Queue{queues[self%len(queues)]}, Pop: true}, nil
	}
	assignment := Assignment{Pop: pops}
	for position, queue := range queues {
		// Its own queues, and those of the next share members.
		if (owner(position, len(queues), len(members))-self+len(members))%len(members) <= int(share) {
			assignment.Queues = append(assignment.Queues, queue)
		}
	}
	return assignment, nil
}

// Unread returns the queues of a topic that the clients' default strategy gives to members which do
// not share in it. Clients divide every topic among all members, whatever those subscribe to.
func Unread(c *core.Core, consumerGroup, topic string, members []fsm.Member) (unread []protocol.Queue) {
	if share, pops := c.Metadata.Tables().PopMode(topic, consumerGroup); pops && popsAll(share, members) {
		return nil
	}
	if slices.ContainsFunc(members, func(m fsm.Member) bool {
		_, subscribes := m.Processes[0].Consumption.Subscriptions[topic]
		return subscribes && m.Processes[0].GRPCVersion != ""
	}) {
		return nil
	}
	queues := readableQueues(c, topic)
	for position, queue := range queues {
		if !slices.ContainsFunc(members[strategies["AVG"](position, len(queues), len(members))].Processes, func(p fsm.Process) bool {
			_, subscribes := p.Consumption.Subscriptions[topic]
			return subscribes && !p.Consumption.Broadcasts()
		}) {
			unread = append(unread, queue)
		}
	}
	return unread
}

func popsAll(share int32, members []fsm.Member) bool {
	return share <= 0 || int(share) >= len(members)-1
}

// readableQueues lists a topic's queues in the order in which clients sort them.
func readableQueues(c *core.Core, name string) (queues []protocol.Queue) {
	for _, place := range c.Places(name) {
		if topic := place.Topic; topic.Perm&protocol.PermRead != 0 {
			for id := range topic.ReadQueues {
				queues = append(queues, protocol.Queue{Broker: place.Broker.Name(), ID: id, Topic: name})
			}
		}
	}
	slices.SortStableFunc(queues, func(a, b protocol.Queue) int { return cmp.Compare(a.Broker, b.Broker) })
	return queues
}

// SetMode sets, for the whole cluster, whether a consumer group pops a topic that g has.
func SetMode(ctx context.Context, g *core.Group, mode *fsm.SetPopMode) error {
	if core.IsRetryTopic(mode.Topic) {
		return core.Forbidden.Errorf("a retry topic is always pulled; set the mode of the topic that the group subscribes to")
	}
	if _, err := g.Topic(ctx, mode.Topic); err != nil {
		return err
	}
	if _, err := g.Core.ConsumerGroup(ctx, mode.ConsumerGroup); err != nil {
		return err
	}
	return g.Core.Metadata.Do(mode, nil)
}
