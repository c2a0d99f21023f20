package core

import (
	"context"
	"math"
	"strings"

	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/store"
)

// endRequests follows one connection's requests for a queue's end. They name no consumer group, so the
// broker must infer which of them come from a consumer that means to begin there.
type endRequests struct {
	// answer is the latest that was given.
	answer store.QueueOffset
	// starts are those of the consumer groups that were told of no offset and have yet to pull. The
	// earliest is the answer to the next expected requests.
	starts   map[string]fsm.Start
	expected int
	// broadcasters counts the requests that got a broadcasting consumer's start. Each such consumer gets one.
	broadcasters int
}

// QueueEnd answers a client that asks for a queue's end. A subscriber that asks in order to begin there
// is told where the end was when it subscribed: one that was just told of no offset, or one that
// broadcasts and asks for the first time.
func (g *Group) QueueEnd(ctx context.Context, topic string, queue int32) (store.QueueOffset, error) {
	bounds, err := g.QueueBounds(ctx, topic, queue)
	if err != nil {
		return 0, err
	}
	q, end := queueItself(topic, queue), bounds.Max
	var start *fsm.Start
	g.updateState(ctx, q, func(s *queueState) { start = connectionOf(ctx).earliestStart(&s.ends, q) })
	if start != nil {
		if end, err = g.offsetOf(ctx, q, *start); err != nil {
			return 0, err
		}
	}
	g.updateState(ctx, q, func(s *queueState) { s.ends.answer, s.ends.expected = end, max(s.ends.expected-1, 0) })
	return end, nil
}

// expectEndRequest notes that a consumer group was told of no offset, and may ask for the end next.
func (g *Group) expectEndRequest(ctx context.Context, q fsm.ConsumerGroupQueue, start fsm.Start) {
	g.updateState(ctx, queueItself(q.Topic, q.Queue), func(s *queueState) {
		if s.ends.expected == 0 {
			s.ends.starts = map[string]fsm.Start{}
		}
		s.ends.starts[strings.Clone(q.ConsumerGroup)] = start
		s.ends.expected = min(s.ends.expected+1, len(s.ends.starts))
	})
}

// cancelEndRequest notes that a consumer group has begun a queue. The caller holds mu.
func (c *connection) cancelEndRequest(q fsm.ConsumerGroupQueue) {
	if s := c.queues[queueItself(q.Topic, q.Queue)]; s != nil {
		delete(s.ends.starts, q.ConsumerGroup)
		s.ends.expected = min(s.ends.expected, len(s.ends.starts))
	}
}

// earliestStart returns that of the connection's consumers that are about to begin a queue, or nil.
// The caller holds mu.
func (c *connection) earliestStart(ends *endRequests, q fsm.ConsumerGroupQueue) (earliest *fsm.Start) {
	for _, start := range ends.starts {
		if ends.expected > 0 && (earliest == nil || start.Since < earliest.Since) {
			earliest = &start
		}
	}
	broadcasters, first := 0, int64(math.MaxInt64)
	for consumerGroup, topics := range c.broadcasts {
		if since, subscribed := topics[q.Topic]; subscribed {
			broadcasters++
			if pulls := c.queues[fsm.ConsumerGroupQueue{Topic: q.Topic, ConsumerGroup: consumerGroup, Queue: q.Queue}]; pulls == nil || !pulls.served {
				first = min(first, since)
			}
		}
	}
	if ends.broadcasters < broadcasters && first != math.MaxInt64 {
		if ends.broadcasters++; earliest == nil || first < earliest.Since {
			earliest = &fsm.Start{Since: first}
		}
	}
	return earliest
}
