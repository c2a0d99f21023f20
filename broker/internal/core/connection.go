package core

import (
	"context"
	"strings"
	"sync"

	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/store"
)

// maxQueueStates bounds what is remembered of one connection. What is forgotten is checked again.
const maxQueueStates = 20_000

// connection has what one connection of a client has been told about queues. Requests name no history,
// so only this tells an offset that the client found here from one that it brought along.
type connection struct {
	claims claimEnds // the budgets guard these
	// latestCommits has the channel of each queue's latest commit, until that is answered.
	latestCommits sync.Map

	mu sync.Mutex
	// queues has, under the consumer group "", what was asked about the queue itself.
	queues map[fsm.ConsumerGroupQueue]*queueState
	// client and broadcasts are from the latest heartbeat. The latter has, by consumer group and
	// topic, the time of the first heartbeat that named them.
	client     string
	broadcasts map[string]map[string]int64
}

// queueState is what one connection knows of one queue, in one history.
type queueState struct {
	history store.TopicID
	// lookedUp says that it asked for an offset from which it may go on to any other: its consumer
	// group's, the minimum, or one by time. The end does not count, since those who watch their lag ask for it.
	lookedUp bool
	ends     endRequests

	// served says that a pull was let through, and verified that later ones need no check.
	served, verified bool
	// from and next span the latest pull. They are of a former history while stale is set.
	from, next store.QueueOffset
	stale      bool
	// heldOld says that the client has held an offset of another history, and may go on committing it.
	// Only those up to maxServed are surely of this one.
	heldOld   bool
	maxServed store.QueueOffset
}

type connectionKey struct{}

// WithClient returns the context for the requests of a client's new connection. Connections that wait
// for memory take turns. All work in other contexts counts as one more connection's.
func WithClient(ctx context.Context) context.Context {
	return context.WithValue(ctx, connectionKey{}, new(connection))
}

// WithClientOf returns the context of a request that can end before its connection does.
func WithClientOf(request, connection context.Context) context.Context {
	return context.WithValue(request, connectionKey{}, connectionOf(connection))
}

func connectionOf(ctx context.Context) *connection {
	if c, ok := ctx.Value(connectionKey{}).(*connection); ok {
		return c
	}
	return new(connection)
}

// queueItself is the key of what concerns no consumer group.
func queueItself(topic string, queue int32) fsm.ConsumerGroupQueue {
	return fsm.ConsumerGroupQueue{Topic: topic, Queue: queue}
}

// state returns that of a queue in a history. The caller holds mu.
func (c *connection) state(history store.TopicID, q fsm.ConsumerGroupQueue) *queueState {
	s := c.queues[q]
	switch {
	case s == nil:
		if c.queues == nil {
			c.queues = map[fsm.ConsumerGroupQueue]*queueState{}
		}
		for other := range c.queues {
			if len(c.queues) < maxQueueStates {
				break
			}
			delete(c.queues, other)
		}
		s = &queueState{history: history}
		// The names may be parts of a much larger header.
		c.queues[fsm.ConsumerGroupQueue{Topic: strings.Clone(q.Topic), ConsumerGroup: strings.Clone(q.ConsumerGroup), Queue: q.Queue}] = s
	case s.history != history:
		stale := s.served || s.stale
		*s = queueState{history: history, from: s.from, next: s.next, stale: stale, heldOld: stale || s.heldOld}
	}
	return s
}

// couldHaveFound reports whether the connection can have learnt an offset in this history. The caller holds mu.
func (c *connection) couldHaveFound(history store.TopicID, q fsm.ConsumerGroupQueue, offset store.QueueOffset) bool {
	asked := c.queues[queueItself(q.Topic, q.Queue)]
	return c.state(history, q).lookedUp || asked != nil && asked.history == history && (asked.lookedUp || asked.ends.answer == offset)
}

// serve takes note of a pull that is let through.
func (s *queueState) serve(from, next store.QueueOffset) {
	s.served, s.stale, s.from, s.next, s.maxServed = true, false, from, next, max(s.maxServed, next)
}

// noteHeartbeat records which topics the client reads by broadcasting, and since when.
func (c *connection) noteHeartbeat(client string, consumers map[string]fsm.Consumption, now func() int64) {
	c.mu.Lock()
	before := c.broadcasts
	c.mu.Unlock()
	broadcasts := map[string]map[string]int64{}
	for consumerGroup, consumption := range consumers {
		if !consumption.Broadcasts() {
			continue
		}
		broadcasts[consumerGroup] = map[string]int64{}
		for topic := range consumption.Subscriptions {
			since, known := before[consumerGroup][topic]
			if !known {
				since = now()
			}
			broadcasts[consumerGroup][topic] = since
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.client, c.broadcasts = client, broadcasts
}

// broadcaster returns the connection's client, and whether it broadcasts in a consumer group.
func (c *connection) broadcaster(consumerGroup string) (client string, broadcasts bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, broadcasts = c.broadcasts[consumerGroup]
	return c.client, broadcasts
}

// updateState changes the connection's state of a queue, if its topic exists.
func (g *Group) updateState(ctx context.Context, q fsm.ConsumerGroupQueue, change func(*queueState)) {
	if history, exists := g.Store().TopicID(q.Topic); exists {
		c := connectionOf(ctx)
		c.mu.Lock()
		defer c.mu.Unlock()
		change(c.state(history, q))
	}
}

// NoteSeek says that a client was told a queue's minimum, or an offset by time.
func (g *Group) NoteSeek(ctx context.Context, topic string, queue int32) {
	g.updateState(ctx, queueItself(topic, queue), func(s *queueState) { s.lookedUp, s.ends.expected = true, max(s.ends.expected-1, 0) })
}
