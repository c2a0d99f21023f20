package stats

import (
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/store"
)

// Position is where a consumer group is in a queue.
type Position struct {
	In *core.Group
	fsm.ConsumerGroupQueue
	store.Bounds
	// Offset is the first message that it is not done with, within the bounds.
	Offset store.QueueOffset
	// Inflight.Next is Offset unless it pops.
	Inflight fsm.Inflight
	// Unsubscribed says that the members which are online read other topics, and not this one.
	Unsubscribed bool
}

// members is what a consumer group's members say of it. It is zero while none is online.
type members struct {
	subscriptions map[string]fsm.Subscription // of all members together
	distinct      []fsm.Consumption
	broadcasting  bool
	// namesTopics is false for consumers that pick their own queues, whose heartbeats name no topic.
	namesTopics bool
}

func membersOf(c *core.Core, consumerGroup string) members {
	consumption := c.Metadata.Tables().Consumption(consumerGroup)
	r := members{subscriptions: consumption.Subscriptions, broadcasting: consumption.Broadcasts()}
	r.distinct = c.Metadata.Tables().Subscribers(fsm.Registration{ClientGroup: fsm.ClientGroup{Name: consumerGroup}}).Distinct
	for topic := range r.subscriptions {
		r.namesTopics = r.namesTopics || !core.IsRetryTopic(topic)
	}
	return r
}

func (r members) equal(other members) bool {
	return slices.EqualFunc(r.distinct, other.distinct, func(a, b fsm.Consumption) bool {
		return a.Model == b.Model && maps.Equal(a.Subscriptions, b.Subscriptions)
	})
}

// dropped reports whether the members have given a topic up. Retries wait for their group in any case.
func (r members) dropped(topic string) bool {
	_, subscribed := r.subscriptions[topic]
	return r.namesTopics && !subscribed && !core.IsRetryTopic(topic)
}

// Scan finds positions in the local replicas. It holds those of one consumer group on one topic at
// a time, so its memory does not grow with their number. It is for one goroutine.
type Scan struct {
	ctx  context.Context
	core *core.Core
	// groups has the consumer groups that are covered, and subscribers the same by topic.
	groups      map[string]members
	subscribers map[string][]string
	// budget is how many more bytes it may read to try filters on.
	budget int

	readers   []string
	offsets   []fsm.Position
	queues    []Position
	positions []Position
	entries   []store.Entry
}

// NewScan covers some consumer groups.
func NewScan(ctx context.Context, c *core.Core, consumerGroups ...fsm.ConsumerGroup) *Scan {
	s := &Scan{ctx: ctx, core: c, groups: make(map[string]members, len(consumerGroups)), subscribers: map[string][]string{}, budget: scanBytes}
	for _, consumerGroup := range consumerGroups {
		if consumerGroup.Name == core.ToolsGroup {
			continue
		}
		s.groups[consumerGroup.Name] = membersOf(c, consumerGroup.Name)
		for topic := range s.groups[consumerGroup.Name].subscriptions {
			s.subscribers[topic] = append(s.subscribers[topic], consumerGroup.Name)
		}
	}
	return s
}

// ScanAll covers every consumer group.
func ScanAll(ctx context.Context, c *core.Core) *Scan {
	return NewScan(ctx, c, c.Metadata.Tables().ConsumerGroups()...)
}

// Covers reports whether a consumer group is among the scan's.
func (s *Scan) Covers(consumerGroup string) bool {
	_, covered := s.groups[consumerGroup]
	return covered
}

// readersOf returns, in order, the covered groups that subscribe to a topic, have a start or an offset on it
// anywhere, or own it as their retry topic. The result is valid until the next call.
func (s *Scan) readersOf(topic string) []string {
	s.readers, _ = s.core.AppendReaders(append(s.readers[:0], s.subscribers[topic]...), topic)
	s.readers = slices.DeleteFunc(s.readers, func(consumerGroup string) bool { return !s.Covers(consumerGroup) })
	slices.Sort(s.readers)
	return slices.Compact(s.readers)
}

// Consumers returns, in order, the consumer groups that read a topic.
func (s *Scan) Consumers(topic string) []string {
	return slices.DeleteFunc(append([]string{}, s.readersOf(topic)...), func(consumerGroup string) bool { return s.groups[consumerGroup].dropped(topic) })
}

// TopicsOf returns the topics that a consumer group reads or once did, in no order and some more than once.
func (s *Scan) TopicsOf(consumerGroup string) []string {
	topics := slices.AppendSeq([]string{protocol.RetryTopicPrefix + consumerGroup}, maps.Keys(s.groups[consumerGroup].subscriptions))
	topics = append(topics, s.core.Metadata.Tables().StartedTopics(consumerGroup)...)
	for _, g := range s.core.Groups() {
		topics = append(topics, g.Tables().TopicsOf(consumerGroup)...)
	}
	return topics
}

// Topic yields, in order, each consumer group that reads a topic or once did, with its position in
// each readable queue that some Raft groups have. They are valid until the next.
func (s *Scan) Topic(name string, in ...*core.Group) iter.Seq2[string, []Position] {
	return func(yield func(string, []Position) bool) {
		readers := s.readersOf(name)
		if len(readers) > 0 {
			s.findQueues(name, in)
		}
		for _, consumerGroup := range readers {
			if positions := s.positionsOf(consumerGroup); len(positions) > 0 && !yield(consumerGroup, positions) {
				return
			}
		}
	}
}

// Of returns a consumer group's positions on a topic, whether or not it has ever read it. They are valid until the next call.
func (s *Scan) Of(consumerGroup, topic string, in *core.Group) []Position {
	s.findQueues(topic, []*core.Group{in})
	return s.positionsOf(consumerGroup)
}

func (s *Scan) findQueues(name string, in []*core.Group) {
	s.queues = s.queues[:0]
	for _, g := range in {
		topic, _ := g.Tables().Topic(name)
		for queue := range topic.ReadQueues {
			s.queues = append(s.queues, Position{In: g, ConsumerGroupQueue: fsm.ConsumerGroupQueue{Topic: name, Queue: queue}, Bounds: g.Store().Bounds(name, queue)})
		}
	}
}

// positionsOf returns a consumer group's positions in the queues. Broadcasting members keep their own, so they have none here.
func (s *Scan) positionsOf(consumerGroup string) []Position {
	r := s.groups[consumerGroup]
	if r.broadcasting {
		return nil
	}
	s.positions = s.positions[:0]
	var offsets []fsm.Position
	var inflight map[int32]fsm.Inflight
	for _, p := range s.queues {
		if p.Queue == 0 {
			s.offsets = p.In.Tables().AppendOffsets(s.offsets[:0], p.Topic, consumerGroup)
			offsets, inflight = s.offsets, p.In.Tables().Inflight(p.Topic, consumerGroup)
		}
		p.ConsumerGroup, p.Inflight, p.Unsubscribed = consumerGroup, inflight[p.Queue], r.dropped(p.Topic)
		committed := len(offsets) > 0 && offsets[0].Queue == p.Queue
		if committed {
			p.Offset, offsets = offsets[0].Offset, offsets[1:]
		}
		if (!committed || p.Offset > p.Max) && p.Min < p.Max {
			p.Offset, _, _ = p.In.Position(s.ctx, p.ConsumerGroupQueue) // if that cannot be read, every message counts
		}
		p.Offset = min(max(p.Offset, p.Min), p.Max)
		p.Inflight.Next = min(max(p.Inflight.Next, p.Offset), p.Max)
		s.positions = append(s.positions, p)
	}
	return s.positions
}
