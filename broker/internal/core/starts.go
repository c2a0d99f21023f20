package core

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/store"
)

const (
	// youngQueueBytes is how far from the CommitLog's end a queue's first message may lie for a new
	// group to start there. RocketMQ uses 40% of the RAM, which would differ between replicas.
	youngQueueBytes = 4 << 30
	// clockPatience is how long a subscription waits for a group's clock. Without it, it allows for
	// a next leader whose clock is behind by clockAllowance.
	clockPatience, clockAllowance = 500 * time.Millisecond, 5 * time.Second
)

// present returns a store time that no message sent from now on is below, in any group.
func (c *Core) present(ctx context.Context) int64 {
	time.Sleep(time.Millisecond) // so that what was sent before is below it
	ctx, cancel := context.WithTimeout(ctx, clockPatience)
	defer cancel()
	now := c.Clock.Now()
	_ = c.EachGroup(func(g *Group) error { return g.Refresh(ctx) }) // a barrier sets the log's clock
	present := now.UnixMilli()
	for _, g := range c.Groups() {
		present = min(present, max(g.Tables().Now(), now.Add(-clockAllowance).UnixMilli()))
	}
	return present
}

// noteSubscriptions records when a heartbeat's consumers first subscribed to each of their topics.
// A group that shares its queues has one such time for good. A broadcasting member has its own.
func (c *Core) noteSubscriptions(ctx context.Context, client string, joins []*fsm.Join) error {
	consumers := map[string]fsm.Consumption{}
	for _, join := range joins {
		if !join.Registration.ClientGroup.Producer {
			consumers[join.Registration.ClientGroup.Name] = join.Consumption
		}
	}
	present := sync.OnceValue(func() int64 { return c.present(ctx) })
	bearingsOf(ctx).hear(client, consumers, present)
	var errs []error
	for consumerGroup, consumption := range consumers {
		errs = append(errs, c.putStarts(consumerGroup, consumption, present))
	}
	return errors.Join(errs...)
}

func (c *Core) putStarts(consumerGroup string, consumption fsm.Consumption, present func() int64) error {
	command := &fsm.PutStarts{ConsumerGroup: consumerGroup, Topics: c.unstarted(consumerGroup, consumption)}
	if len(command.Topics) == 0 {
		return nil
	}
	if consumption.From != protocol.FromFirst {
		command.Start.Since = present()
	}
	return c.Metadata.Do(command, nil)
}

// unstarted returns the topics of a subscription that need a Start.
func (c *Core) unstarted(consumerGroup string, consumption fsm.Consumption) (topics []string) {
	metadata := c.Metadata.Tables()
	if consumption.Model == protocol.Broadcasting || consumerGroup == ToolsGroup || metadata.Level() < 2 {
		return nil
	}
	for topic := range consumption.Subscriptions {
		if _, has := metadata.Start(topic, consumerGroup); !has && !IsRetryTopic(topic) {
			topics = append(topics, topic)
		}
	}
	slices.Sort(topics)
	return topics
}

// ChooseStart has a consumer group begin some topics, or fsm.AnyTopic, at the first message stored
// at or after a time. The zero time is the present.
func (c *Core) ChooseStart(ctx context.Context, consumerGroup string, topics []string, from time.Time) error {
	since := c.present(ctx)
	if !from.IsZero() {
		since = min(since, max(from.UnixMilli(), 0))
	}
	return c.Metadata.Do(&fsm.PutStarts{ConsumerGroup: consumerGroup, Topics: topics, Start: fsm.Start{Since: since, Chosen: true}}, nil)
}

// startOf returns where a consumer group begins a queue on which it has no offset, if that is settled.
func (g *Group) startOf(q fsm.ConsumerGroupQueue) (fsm.Start, bool) {
	metadata := g.Core.Metadata.Tables()
	start, ok := metadata.Start(q.Topic, q.ConsumerGroup)
	if !ok {
		start, ok = metadata.Start(fsm.AnyTopic, q.ConsumerGroup)
	}
	if q.Topic == protocol.RetryTopicPrefix+q.ConsumerGroup || !start.Chosen && g.standing(fsm.Reader{ConsumerGroupQueue: q}).Recreated {
		return fsm.Start{Chosen: true}, true // all of it was sent for this group
	}
	return start, ok
}

// offsetOf finds a start in a queue of the local replica.
func (g *Group) offsetOf(ctx context.Context, q fsm.ConsumerGroupQueue, start fsm.Start) (store.QueueOffset, error) {
	if bounds := g.Store().Bounds(q.Topic, q.Queue); start.Since == 0 || bounds.Min == bounds.Max {
		return bounds.Min, nil
	}
	return g.FirstSince(ctx, q.Topic, q.Queue, start.Since)
}

// young reports whether a new consumer group should read a queue from its start, whatever its client asks for.
func (g *Group) young(topic string, queue int32) bool {
	if g.Store().Bounds(topic, queue).Min > 0 {
		return false
	}
	first, err := g.Store().Entries(nil, topic, queue, 0, 1)
	return err != nil || len(first) == 0 || g.Tables().ConfirmOffset()-first[0].LogOffset <= youngQueueBytes
}

// Position returns the next offset that a consumer group reads in a queue of the local replica, within
// its bounds. It is not known for a group that has neither an offset there nor a start.
func (g *Group) Position(ctx context.Context, q fsm.ConsumerGroupQueue) (offset store.QueueOffset, known bool, err error) {
	if offset, ok := g.committed(q); ok {
		return max(offset, g.Store().Bounds(q.Topic, q.Queue).Min), true, nil
	}
	start, known := g.startOf(q)
	if !known || !start.Chosen && g.young(q.Topic, q.Queue) {
		return g.Store().Bounds(q.Topic, q.Queue).Min, known, nil
	}
	offset, err = g.offsetOf(ctx, q, start)
	return offset, true, err
}

// FirstPop returns where a group with no offset begins to pop a queue. A pop needs no heartbeat, so it
// counts as a subscription.
func (g *Group) FirstPop(ctx context.Context, q fsm.ConsumerGroupQueue, fromEnd bool) (store.QueueOffset, error) {
	c, consumption := g.Core, fsm.Consumption{Subscriptions: map[string]fsm.Subscription{q.Topic: {}}}
	if !fromEnd {
		consumption.From = protocol.FromFirst
	}
	if len(c.unstarted(q.ConsumerGroup, consumption)) > 0 {
		if err := cmp.Or(c.putStarts(q.ConsumerGroup, consumption, func() int64 { return c.present(ctx) }), c.Metadata.Refresh(ctx)); err != nil {
			return 0, err
		}
	}
	switch start, known := g.startOf(q); {
	case !start.Chosen && (!fromEnd || g.young(q.Topic, q.Queue)):
		return g.Store().Bounds(q.Topic, q.Queue).Min, nil
	case known:
		return g.offsetOf(ctx, q, start)
	}
	return g.Store().Bounds(q.Topic, q.Queue).Max, nil
}

// ResumeOffset answers a consumer that asks where its group is in a queue. NotFound leaves the choice
// to it. A group with no offset replays a young queue, unless replay is off.
func (g *Group) ResumeOffset(ctx context.Context, q fsm.ConsumerGroupQueue, replay bool) (store.QueueOffset, error) {
	if err := errors.Join(CheckTopicName(q.Topic), CheckGroupName(q.ConsumerGroup)); err != nil {
		return 0, err
	}
	if err := g.Refresh(ctx); err != nil {
		return 0, err
	}
	g.restart(ctx, q)
	if offset, ok := g.committed(q); ok {
		return offset, nil
	}
	if _, exists := g.Tables().Topic(q.Topic); exists {
		if offset, ok, err := g.firstOffset(ctx, q, replay); ok || err != nil {
			return offset, err
		}
	}
	return 0, NotFound.Errorf("group %q has committed no offset on queue %d of %q", q.ConsumerGroup, q.Queue, q.Topic)
}

// firstOffset returns where a group with no offset begins, unless that is for its client to say.
func (g *Group) firstOffset(ctx context.Context, q fsm.ConsumerGroupQueue, replay bool) (offset store.QueueOffset, ok bool, err error) {
	behind := g.Core.Metadata.Refresh(ctx) // without it, only "no start" may be wrong in a way that loses messages
	start, known := g.startOf(q)
	members, young := g.Core.Metadata.Tables().Consumption(q.ConsumerGroup), g.young(q.Topic, q.Queue)
	switch {
	case start.Chosen:
	case young && replay:
		return 0, true, nil
	case !known || members.From == protocol.FromTimestamp:
		return 0, false, behind
	case members.From == protocol.FromFirst:
		start.Since = 0
	case members.Type == protocol.Polling && !young:
		// Its heartbeat says "from the end" whatever it was told. If it means that, it asks for the end next.
		g.promiseEnd(ctx, q, start)
		return 0, false, nil
	}
	offset, err = g.offsetOf(ctx, q, start)
	return offset, err == nil, err
}
