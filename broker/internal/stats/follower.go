package stats

import (
	"sync"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/store"
)

// follower finds what has happened in one replica from one sample to the next.
type follower struct {
	group *core.Group
	meter *meter
	// These are of the last sample.
	topics  map[string]topicState
	changes uint64
	timers  int
	stale   bool

	mu   sync.Mutex
	news news
}

// news is what has happened since the last sample that no state shows.
type news struct {
	topics    map[string]bool
	timersSet int
	restored  bool
}

// topicState changes whenever the positions on a topic do, unless messages are in flight.
type topicState struct {
	store.Extent
	revision uint64
	flights  bool
}

func newFollower(g *core.Group) *follower {
	f := &follower{group: g, meter: newMeter(), topics: map[string]topicState{}, news: news{topics: map[string]bool{}}}
	g.Watch(f.note)
	return f
}

func (f *follower) note(event fsm.Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch event := event.(type) {
	case fsm.TopicChanged:
		f.news.topics[event.Topic] = true
	case fsm.TimerScheduled:
		f.news.timersSet++
	case fsm.Restored:
		f.news.restored = true
	}
}

// follow feeds the meter, and adds the topics whose positions may have changed.
func (f *follower) follow(changed map[string]bool) {
	f.mu.Lock()
	happened := f.news
	f.news = news{topics: map[string]bool{}}
	f.mu.Unlock()

	// What a replica catches up on did not happen just now, so it is no traffic.
	replica := f.group.Tables()
	live := !happened.restored && !f.stale
	f.stale = Stale(f.group.Core)

	changes, timers := replica.Revision(), replica.TimerCount()
	if live {
		f.meter.add(Key{Figure: TimersSet}, int64(happened.timersSet))
		f.meter.add(Key{Figure: TimersEnded}, int64(f.timers+happened.timersSet-timers))
	}
	if f.followTopics(happened, changed) || changes != f.changes {
		f.readTopics(live, changed)
	}
	f.changes, f.timers = changes, timers
}

// followTopics brings the list of topics up to date, and reports whether any has changed.
func (f *follower) followTopics(happened news, changed map[string]bool) bool {
	if happened.restored {
		for name := range f.topics {
			happened.topics[name] = true
		}
		for _, topic := range f.group.Tables().Topics() {
			happened.topics[topic.Name] = true
		}
	}
	gone := map[string]bool{}
	for name := range happened.topics {
		changed[name] = true
		_, exists := f.group.Tables().Topic(name)
		id := f.group.Store().Extent(name).Topic
		before, known := f.topics[name]
		if known && (!exists || before.Topic != id) {
			gone[name], known = true, false
			delete(f.topics, name)
		}
		if exists && !known {
			f.topics[name] = topicState{Extent: store.Extent{Topic: id}}
		}
	}
	if len(gone) > 0 {
		f.meter.forget(func(key Key) bool { return gone[key.Topic] })
	}
	return len(happened.topics) > 0
}

func (f *follower) readTopics(live bool, changed map[string]bool) {
	replica := f.group.Tables()
	for name, before := range f.topics {
		state := topicState{replica.Messages().Extent(name), replica.OffsetsRevision(name), replica.HasInflight(name)}
		if state.Topic != before.Topic || state == before && !state.flights { // the first is in the next sample's news
			continue
		}
		if f.topics[name], changed[name] = state, true; live {
			f.meter.add(Key{Figure: Stored, Topic: name}, state.Stored-before.Stored)
		}
	}
}
