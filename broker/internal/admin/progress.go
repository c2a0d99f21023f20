package admin

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/stats"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/store"
)

// maxProgressRows is more than a Remoting frame can hold, at over 112 bytes for each.
const maxProgressRows = 150_000

// QueueProgress is how far a consumer group has come in a queue. Tools work the lag out from it.
type QueueProgress struct {
	End       store.QueueOffset `json:"brokerOffset"`
	Committed store.QueueOffset `json:"consumerOffset"`
	// LastStoreTime is that of the message before Committed, or 0.
	LastStoreTime int64             `json:"lastTimestamp"`
	Popped        store.QueueOffset `json:"pullOffset"`
}

// Progress is one consumer group's under one broker name.
type Progress struct {
	Rows []protocol.QueueRow[QueueProgress]
	// Rate is how many messages it gets a second.
	Rate float64
}

// addProgress adds a consumer group's positions on a topic, unless it has given the topic up.
func (a *Admin) addProgress(to *Progress, consumerGroup, topic string, positions []stats.Position) error {
	to.Rate += a.Stats.Rise(a.group, stats.Key{Figure: stats.Delivered, Topic: topic, ConsumerGroup: consumerGroup}, stats.Minute).PerSecond
	for _, p := range positions {
		if p.Unsubscribed {
			break
		}
		row := protocol.QueueRow[QueueProgress]{Queue: protocol.Queue{Broker: a.group.Name(), ID: p.Queue, Topic: topic}}
		row.Value = QueueProgress{End: p.Max, Committed: p.Offset, Popped: p.Inflight.Next}
		if p.Min < p.Offset && p.Offset <= p.Dispatched {
			var err error
			if row.Value.LastStoreTime, err = a.group.StoreTimeIn(a.ctx, p.Topic, p.Queue, p.Offset-1); err != nil && !errors.Is(err, store.ErrOffsetTooSmall) {
				return err
			}
		}
		to.Rows = append(to.Rows, row)
	}
	return nil
}

// Progress covers the topics that are named, or else those that the consumer group reads.
func (a *Admin) Progress(consumerGroup string, topics []string) (*Progress, error) {
	if err := cmp.Or(core.CheckGroupName(consumerGroup), a.refreshPositions()); err != nil {
		return nil, err
	}
	scan := stats.NewScan(a.ctx, a.core, fsm.ConsumerGroup{Name: consumerGroup})
	if len(topics) == 0 {
		topics = scan.TopicsOf(consumerGroup)
	}
	all := &Progress{}
	for _, topic := range slices.Compact(slices.Sorted(slices.Values(topics))) {
		if err := a.addProgress(all, consumerGroup, topic, scan.Of(consumerGroup, topic, a.group)); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// refreshPositions also brings the subscriptions up to date, which the metadata holds.
func (a *Admin) refreshPositions() error {
	var refreshing sync.WaitGroup
	defer refreshing.Wait()
	refreshing.Go(func() { _ = a.core.Metadata.Refresh(a.ctx) }) // without it, this broker name's offsets are still worth telling
	return a.group.RefreshQueues(a.ctx)
}

// AllProgress covers every consumer group, on all topics or just the ordered ones.
func (a *Admin) AllProgress(onlyOrdered bool) (map[string]*Progress, error) {
	if err := a.refreshPositions(); err != nil {
		return nil, err
	}
	topics := a.group.Tables().Topics()
	slices.SortFunc(topics, func(a, b fsm.Topic) int { return cmp.Compare(a.Name, b.Name) })
	scan, all, rows := stats.ScanAll(a.ctx, a.core), map[string]*Progress{}, 0
	for _, topic := range topics {
		if onlyOrdered && !topic.Ordered {
			continue
		}
		for consumerGroup, positions := range scan.Topic(topic.Name, a.group) {
			if rows += len(positions); rows > maxProgressRows {
				return nil, core.Failed.Errorf("%s has over %d offsets, too many for one answer; ask for one consumer group at a time", a.group.Name(), maxProgressRows)
			}
			all[consumerGroup] = cmp.Or(all[consumerGroup], &Progress{})
			if err := a.addProgress(all[consumerGroup], consumerGroup, topic.Name, positions); err != nil {
				return nil, err
			}
		}
	}
	return all, nil
}

// TopicConsumers returns the consumer groups that read a topic in any group.
func (a *Admin) TopicConsumers(topic string) ([]string, error) {
	if err := cmp.Or(core.CheckTopicName(topic), a.core.RefreshPlaces(a.ctx)); err != nil {
		return nil, err
	}
	parts, err := a.services.operations.consumers.Over(a.ctx, core.BrokersOf(a.core.Places(topic)), topic)
	names := slices.Concat(append(parts, stats.ScanAll(a.ctx, a.core).Consumers(topic))...)
	slices.Sort(names)
	return append([]string{}, slices.Compact(names)...), err
}

func readConsumers(ctx context.Context, groups []*core.Group, topic string) ([]string, error) {
	err := refresh(ctx, groups...)
	return stats.ScanAll(ctx, groups[0].Core).Consumers(topic), err
}

// ConsumedTopics returns those in which a consumer group has an offset in the group, sorted.
func (a *Admin) ConsumedTopics(consumerGroup string) ([]string, error) {
	err := cmp.Or(core.CheckGroupName(consumerGroup), a.group.Refresh(a.ctx))
	topics := append([]string{}, a.group.Tables().TopicsOf(consumerGroup)...)
	slices.Sort(topics)
	return topics, err
}

// NoTime stands for the store time of a message that is not there.
const NoTime = -1

// TimeSpan has the store times of a queue's first and last message, and of the last that a consumer
// group has consumed, or else the first. Delay is the age of the next, in milliseconds.
type TimeSpan struct {
	Queue    protocol.Queue `json:"messageQueue"`
	First    int64          `json:"minTimeStamp"`
	Last     int64          `json:"maxTimeStamp"`
	Consumed int64          `json:"consumeTimeStamp"`
	Delay    int64          `json:"delayTime"`
}

// TimeSpans has one for each of a topic's queues in the group.
func (a *Admin) TimeSpans(consumerGroup, name string) ([]TimeSpan, error) {
	if err := cmp.Or(core.CheckGroupName(consumerGroup), a.core.Metadata.Refresh(a.ctx), a.group.RefreshQueues(a.ctx)); err != nil {
		return nil, err
	}
	topic, err := a.group.Topic(a.ctx, name)
	if err != nil {
		return nil, err
	}
	spans := make([]TimeSpan, topic.Queues())
	for id := range topic.Queues() {
		if spans[id], err = a.timeSpan(fsm.ConsumerGroupQueue{Topic: name, ConsumerGroup: consumerGroup, Queue: id}); err != nil {
			return nil, err
		}
	}
	return spans, nil
}

func (a *Admin) timeSpan(q fsm.ConsumerGroupQueue) (TimeSpan, error) {
	bounds := a.group.Store().Bounds(q.Topic, q.Queue)
	next, _, err := a.group.Position(a.ctx, q)
	next = min(max(next, bounds.Min), bounds.Dispatched)
	storedAt := func(offset store.QueueOffset) (at int64) {
		if err != nil || offset < bounds.Min || offset >= bounds.Dispatched {
			return NoTime
		}
		at, err = a.group.StoreTimeIn(a.ctx, q.Topic, q.Queue, offset)
		return at
	}
	span := TimeSpan{
		Queue: protocol.Queue{Broker: a.group.Name(), ID: q.Queue, Topic: q.Topic},
		First: storedAt(bounds.Min), Last: storedAt(bounds.Dispatched - 1), Consumed: storedAt(max(next-1, bounds.Min)),
	}
	if waiting := storedAt(next); waiting != NoTime {
		span.Delay = max(a.core.Clock.Now().UnixMilli()-waiting, 0)
	}
	return span, err
}
