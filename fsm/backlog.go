package fsm

import (
	"cmp"
	"slices"

	"github.com/raftmq/raftmq/store"
)

// Flights sums up a consumer group's popped messages in one queue that await their acknowledgement.
type Flights struct {
	Count int
	// Next is the first offset that has not been popped.
	Next store.QueueOffset
	// Soonest is the one that can be popped again first, from the log's time Visible on.
	Soonest store.QueueOffset
	Visible int64
}

// Flights returns those of a consumer group on a topic by queue, leaving out messages that have expired.
func (f *FSM) Flights(topic, group string) (byQueue map[int32]Flights) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	for queue, q := range f.state.pops.rows[topic][group] {
		first, _ := f.state.store.Held(topic, queue)
		expired, _ := q.search(first)
		sum := Flights{Count: len(q.flights) - expired, Next: q.next}
		if sum.Count > 0 {
			soonest := slices.MinFunc(q.flights[expired:], func(a, b flight) int { return cmp.Compare(a.visibleAt, b.visibleAt) })
			sum.Soonest, sum.Visible = soonest.offset, soonest.visibleAt
		}
		put(&byQueue, queue, sum)
	}
	return byQueue
}

// HasFlights reports whether any popped message of a topic awaits its acknowledgement.
func (f *FSM) HasFlights(topic string) bool {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return len(f.state.pops.rows[topic]) > 0
}

// TimersOn returns how many timers are pending for a topic.
func (f *FSM) TimersOn(topic string) int {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.state.timers.held.byTenant[topic]
}
