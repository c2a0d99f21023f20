package fsm

import (
	"cmp"
	"slices"

	"github.com/raftmq/raftmq/store"
)

// Inflight sums up a consumer group's popped messages in one queue that await their acknowledgement.
type Inflight struct {
	Count int
	// Next is the first offset that has not been popped.
	Next store.QueueOffset
	// Soonest is the one that can be popped again first, from the log's time Visible on.
	Soonest store.QueueOffset
	Visible int64
}

// Inflight returns those of a consumer group on a topic by queue, leaving out messages that have expired.
func (v GroupView) Inflight(topic, consumerGroup string) (byQueue map[int32]Inflight) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	for queue, q := range v.state.pops.rows[topic][consumerGroup] {
		first, _ := v.state.store.Held(topic, queue)
		expired, _ := q.search(first)
		sum := Inflight{Count: len(q.flights) - expired, Next: q.next}
		if sum.Count > 0 {
			soonest := slices.MinFunc(q.flights[expired:], func(a, b inflightMessage) int { return cmp.Compare(a.visibleAt, b.visibleAt) })
			sum.Soonest, sum.Visible = soonest.offset, soonest.visibleAt
		}
		put(&byQueue, queue, sum)
	}
	return byQueue
}

// HasInflight reports whether any popped message of a topic awaits its acknowledgement.
func (v GroupView) HasInflight(topic string) bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return len(v.state.pops.rows[topic]) > 0
}

// TimersOn returns how many timers are pending for a topic.
func (v GroupView) TimersOn(topic string) int {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.state.timers.held.byTenant[topic]
}
