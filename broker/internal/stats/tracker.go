package stats

import (
	"sync"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/store"
)

// tracker finds what has happened in one replica from one sample to the next.
type tracker struct {
	group *core.Group
	meter *meter
	// These are of the last sample.
	topics  map[string]topicState
	lags    map[string]int64 // by topic, unless 0
	changes uint64
	timers  int
	stale   bool

	mu     sync.Mutex
	events events
}

// events is what has happened since the last sample that no state shows.
type events struct {
	topics    map[string]bool
	timersSet int
	restored  bool
}

// topicState changes whenever the positions on a topic do, unless messages are in flight.
type topicState struct {
	store.Extent
	revision uint64
	inFlight bool
}

func newTracker(g *core.Group) *tracker {
	t := &tracker{group: g, meter: newMeter(), topics: map[string]topicState{}, lags: map[string]int64{}, events: events{topics: map[string]bool{}}}
	g.Watch(t.note)
	return t
}

func (t *tracker) note(event fsm.Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch event := event.(type) {
	case fsm.TopicChanged:
		t.events.topics[event.Topic] = true
	case fsm.TimerScheduled:
		t.events.timersSet++
	case fsm.Restored:
		t.events.restored = true
	}
}

// update feeds the meter, and adds the topics whose positions may have changed.
func (t *tracker) update(changed map[string]bool) {
	t.mu.Lock()
	happened := t.events
	t.events = events{topics: map[string]bool{}}
	t.mu.Unlock()

	// What a replica catches up on did not happen just now, so it is no traffic.
	replica := t.group.Tables()
	live := !happened.restored && !t.stale
	t.stale = Stale(t.group.Core)

	changes, timers := replica.Revision(), replica.TimerCount()
	if live {
		t.meter.add(Key{Figure: TimersSet}, int64(happened.timersSet))
		t.meter.add(Key{Figure: TimersEnded}, int64(t.timers+happened.timersSet-timers))
	}
	if t.updateTopics(happened, changed) || changes != t.changes {
		t.readTopics(live, changed)
	}
	t.changes, t.timers = changes, timers
}

// updateTopics brings the list of topics up to date, and reports whether any has changed.
func (t *tracker) updateTopics(happened events, changed map[string]bool) bool {
	if happened.restored {
		for name := range t.topics {
			happened.topics[name] = true
		}
		for _, topic := range t.group.Tables().Topics() {
			happened.topics[topic.Name] = true
		}
	}
	gone := map[string]bool{}
	for name := range happened.topics {
		changed[name] = true
		_, exists := t.group.Tables().Topic(name)
		id := t.group.Store().Extent(name).Topic
		before, known := t.topics[name]
		if known && (!exists || before.Topic != id) {
			gone[name], known = true, false
			delete(t.topics, name)
		}
		if exists && !known {
			t.topics[name] = topicState{Extent: store.Extent{Topic: id}}
		}
	}
	if len(gone) > 0 {
		t.meter.forget(func(key Key) bool { return gone[key.Topic] })
	}
	return len(happened.topics) > 0
}

func (t *tracker) readTopics(live bool, changed map[string]bool) {
	replica := t.group.Tables()
	for name, before := range t.topics {
		state := topicState{replica.Messages().Extent(name), replica.OffsetsRevision(name), replica.HasInflight(name)}
		if state.Topic != before.Topic || state == before && !state.inFlight { // the first is in the next sample's events
			continue
		}
		if t.topics[name], changed[name] = state, true; live {
			t.meter.add(Key{Figure: Stored, Topic: name}, state.Stored-before.Stored)
		}
	}
}
