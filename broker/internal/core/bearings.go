package core

import (
	"context"
	"math"
	"strings"
	"sync"

	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/store"
)

// maxBearings bounds what is remembered of one connection. What is forgotten is checked again.
const maxBearings = 20_000

// bearings are what a connection has been told about queues. Requests name no history, so only this
// tells a position that the client found here from one that it brought along.
type bearings struct {
	mu sync.Mutex
	// byQueue has under the group "" what was asked about the queue itself.
	byQueue map[fsm.ConsumerGroupQueue]*bearing
	// client and broadcasts are from the latest heartbeat. The latter has, by consumer group and
	// topic, the time of the first that named them.
	client     string
	broadcasts map[string]map[string]int64
}

// bearing is what one connection knows of one queue, in one history.
type bearing struct {
	history store.TopicID
	// sought says that it asked for an offset that may lead to any other: its group's, the
	// minimum, or one by time. The end leads only to itself, since those who watch their lag ask for it.
	sought bool
	end    store.QueueOffset
	// promised has the starts of the consumer groups that were told of no offset and have yet to pull.
	// The request for the end names no group, so the earliest stands in for it the next owed times.
	promised map[string]fsm.Start
	owed     int
	// begun counts the requests for the end that got a broadcasting consumer's start. Each such consumer is owed one.
	begun int

	// served says that a pull was let through, and placed that later ones need no check.
	served, placed bool
	// from and next span the latest pull. They are of a former history while stale is set.
	from, next store.QueueOffset
	stale      bool
	// wary says that the client has held an old position, and may go on committing it. Only offsets
	// up to reach are of this history.
	wary  bool
	reach store.QueueOffset
}

type bearingsKey struct{}

// WithBearings returns the context for the requests of a new connection.
func WithBearings(ctx context.Context) context.Context {
	return context.WithValue(ctx, bearingsKey{}, new(bearings))
}

func bearingsOf(ctx context.Context) *bearings {
	if b, ok := ctx.Value(bearingsKey{}).(*bearings); ok {
		return b
	}
	return new(bearings)
}

// in returns the bearing on a queue in a history. The caller holds mu.
func (b *bearings) in(history store.TopicID, q fsm.ConsumerGroupQueue) *bearing {
	known := b.byQueue[q]
	switch {
	case known == nil:
		if b.byQueue == nil {
			b.byQueue = map[fsm.ConsumerGroupQueue]*bearing{}
		}
		for other := range b.byQueue {
			if len(b.byQueue) < maxBearings {
				break
			}
			delete(b.byQueue, other)
		}
		known = &bearing{history: history}
		// The names may be parts of a much larger header.
		b.byQueue[fsm.ConsumerGroupQueue{Topic: strings.Clone(q.Topic), ConsumerGroup: strings.Clone(q.ConsumerGroup), Queue: q.Queue}] = known
	case known.history != history:
		stale := known.served || known.stale
		*known = bearing{history: history, from: known.from, next: known.next, stale: stale, wary: stale || known.wary}
	}
	return known
}

// vouch reports whether the connection can have found an offset in this history. The caller holds mu.
func (b *bearings) vouch(history store.TopicID, q fsm.ConsumerGroupQueue, offset store.QueueOffset) bool {
	asked := b.byQueue[fsm.ConsumerGroupQueue{Topic: q.Topic, Queue: q.Queue}]
	return b.in(history, q).sought || asked != nil && asked.history == history && (asked.sought || asked.end == offset)
}

// hear takes in a heartbeat.
func (b *bearings) hear(client string, consumers map[string]fsm.Consumption, present func() int64) {
	b.mu.Lock()
	before := b.broadcasts
	b.mu.Unlock()
	broadcasts := map[string]map[string]int64{}
	for consumerGroup, consumption := range consumers {
		if consumption.Model != protocol.Broadcasting {
			continue
		}
		broadcasts[consumerGroup] = map[string]int64{}
		for topic := range consumption.Subscriptions {
			since, known := before[consumerGroup][topic]
			if !known {
				since = present()
			}
			broadcasts[consumerGroup][topic] = since
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.client, b.broadcasts = client, broadcasts
}

// broadcaster returns the connection's client, and whether it broadcasts in a consumer group.
func (b *bearings) broadcaster(consumerGroup string) (client string, broadcasts bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	_, broadcasts = b.broadcasts[consumerGroup]
	return b.client, broadcasts
}

// note changes the connection's bearing on a queue, if its topic exists.
func (g *Group) note(ctx context.Context, q fsm.ConsumerGroupQueue, change func(*bearing)) {
	if history, exists := g.Store().TopicID(q.Topic); exists {
		b := bearingsOf(ctx)
		b.mu.Lock()
		defer b.mu.Unlock()
		change(b.in(history, q))
	}
}

// restart notes that a client asks where its group is, which it does when it has no position.
func (g *Group) restart(ctx context.Context, q fsm.ConsumerGroupQueue) {
	g.note(ctx, q, func(b *bearing) { *b = bearing{history: b.history, sought: true} })
}

// NoteSeek says that a client was told a queue's minimum, or an offset by time.
func (g *Group) NoteSeek(ctx context.Context, topic string, queue int32) {
	g.note(ctx, fsm.ConsumerGroupQueue{Topic: topic, Queue: queue}, func(b *bearing) { b.sought, b.owed = true, max(b.owed-1, 0) })
}

func (g *Group) promiseEnd(ctx context.Context, q fsm.ConsumerGroupQueue, start fsm.Start) {
	g.note(ctx, fsm.ConsumerGroupQueue{Topic: q.Topic, Queue: q.Queue}, func(b *bearing) {
		if b.owed == 0 {
			b.promised = map[string]fsm.Start{}
		}
		b.promised[strings.Clone(q.ConsumerGroup)] = start
		b.owed = min(b.owed+1, len(b.promised))
	})
}

// withdrawPromise notes that a consumer group has begun a queue. The caller holds mu.
func (b *bearings) withdrawPromise(q fsm.ConsumerGroupQueue) {
	if asked := b.byQueue[fsm.ConsumerGroupQueue{Topic: q.Topic, Queue: q.Queue}]; asked != nil {
		delete(asked.promised, q.ConsumerGroup)
		asked.owed = min(asked.owed, len(asked.promised))
	}
}

// QueueEnd answers a client that asks for a queue's end. A subscriber that asks in order to begin there
// is told where the end was when it subscribed: one that was just told of no offset, or one that
// broadcasts and asks for the first time.
func (g *Group) QueueEnd(ctx context.Context, topic string, queue int32) (store.QueueOffset, error) {
	bounds, err := g.QueueBounds(ctx, topic, queue)
	if err != nil {
		return 0, err
	}
	q, end := fsm.ConsumerGroupQueue{Topic: topic, Queue: queue}, bounds.Max
	var start *fsm.Start
	g.note(ctx, q, func(b *bearing) { start = bearingsOf(ctx).beginning(b, q) })
	if start != nil {
		if end, err = g.offsetOf(ctx, q, *start); err != nil {
			return 0, err
		}
	}
	g.note(ctx, q, func(b *bearing) { b.end, b.owed = end, max(b.owed-1, 0) })
	return end, nil
}

// beginning returns the earliest start of the connection's consumers that are about to begin a queue,
// or nil. The caller holds mu.
func (b *bearings) beginning(asked *bearing, q fsm.ConsumerGroupQueue) *fsm.Start {
	var start *fsm.Start
	for _, promised := range asked.promised {
		if asked.owed > 0 && (start == nil || promised.Since < start.Since) {
			start = &promised
		}
	}
	broadcasters, earliest := 0, int64(math.MaxInt64)
	for consumerGroup, topics := range b.broadcasts {
		if since, subscribed := topics[q.Topic]; subscribed {
			broadcasters++
			if pulls := b.byQueue[fsm.ConsumerGroupQueue{Topic: q.Topic, ConsumerGroup: consumerGroup, Queue: q.Queue}]; pulls == nil || !pulls.served {
				earliest = min(earliest, since)
			}
		}
	}
	if asked.begun < broadcasters && earliest != math.MaxInt64 {
		if asked.begun++; start == nil || earliest < start.Since {
			start = &fsm.Start{Since: earliest}
		}
	}
	return start
}

// noHistory stands for that of a topic that does not exist.
const noHistory store.TopicID = -1

// notePullWithoutTopic notes a pull at an offset of a topic that does not exist. Wherever that came from, it is
// not from the topic that may be created next.
func notePullWithoutTopic(ctx context.Context, pull *Pull) {
	if pull.Offset > 0 {
		b := bearingsOf(ctx)
		b.mu.Lock()
		defer b.mu.Unlock()
		b.in(noHistory, pull.ConsumerGroupQueue).serve(pull, &Pulled{Selection: Selection{Next: pull.Offset}})
	}
}
