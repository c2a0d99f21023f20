package retention

import (
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/iosync"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/store"
)

// topicRetentions are the retentions that topics have asked for. They never change.
type topicRetentions struct {
	byTopic  map[string]time.Duration
	shortest time.Duration
	version  int64
}

// retentionCache reads a group's topicRetentions again only after a topic has changed.
type retentionCache struct {
	group *core.Group
	stale atomic.Bool
	mu    iosync.Mutex
	last  *topicRetentions
}

func newRetentionCache(g *core.Group) *retentionCache {
	t := &retentionCache{group: g}
	g.Watch(func(event fsm.Event) {
		switch event.(type) {
		case fsm.TopicChanged, fsm.Restored:
			t.stale.Store(true)
		}
	})
	return t
}

func (t *retentionCache) current() *topicRetentions {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.stale.Swap(false) {
		t.last = &topicRetentions{shortest: store.Forever}
		t.last.byTopic, t.last.version = t.group.Tables().TopicRetentions()
		for _, age := range t.last.byTopic {
			t.last.shortest = min(t.last.shortest, age)
		}
	}
	return t.last
}

// rules are what retention goes by in a group. Equal ones mean that no topic or setting has changed.
type rules struct {
	age   time.Duration
	bytes int64
	// keepsUnread says that age is only the default, which waits for consumers.
	keepsUnread bool
	version     int64 // of the settings
	ages        *topicRetentions
}

func (c *cleaner) rules() rules {
	now := c.core.Settings()
	return rules{now.Retention, now.RetentionBytes, !now.RetentionSet, now.Version, c.ages.current()}
}

func (s *service) limits(g *core.Group, r rules) store.Retention {
	limits := store.Retention{
		Cutoff: s.cutoff, MaxAge: r.age, TopicAge: r.ages.byTopic, MaxBytes: r.bytes, Floor: g.Tables().Floor(),
	}
	if r.keepsUnread {
		limits.Unread = (&readers{group: g}).unread
	}
	return limits
}

// cutoff goes by the cluster's time, since the log's stands still while a group is idle. The age of
// a restored message counts from the restore.
func (s *service) cutoff(age time.Duration) int64 {
	restored, cutoff := s.core.Metadata.RestoredAt(), s.core.Clock.Cutoff(age).UnixMilli()
	if restored > s.core.Clock.Now().UnixMilli() { // by a wrong clock, which must not stop retention
		restored = s.started.UnixMilli()
	}
	if restored >= cutoff {
		return math.MinInt64
	}
	return cutoff
}

// readers finds out who has yet to read a group's queues. It is quickest for one topic after another.
type readers struct {
	group *core.Group
	topic string
	names []string
	// complete is false if the topic is in a group which could not be asked, where it may have further ones.
	complete bool
}

// slowest returns the consumer group that is furthest behind in a queue, and its offset. A topic that
// has none is unread, since its first consumer may be still to come, and then the name is "".
func (r *readers) slowest(topic string, queue int32) (name string, unread store.QueueOffset) {
	if topic != r.topic {
		r.topic = topic
		r.names, r.complete = consumersOf(r.group.Core, topic)
	}
	if (len(r.names) == 0 || !r.complete) && topic != protocol.TraceTopic { // traces are looked up, not consumed
		return "", 0
	}
	f, unread := r.group.Tables(), store.QueueOffset(math.MaxInt64)
	for _, candidate := range r.names {
		// One that has no offset on this queue has read none of it.
		if offset, _ := f.Offset(fsm.ConsumerGroupQueue{Topic: topic, ConsumerGroup: candidate, Queue: queue}); offset < unread {
			name, unread = candidate, offset
		}
	}
	return name, unread
}

func (r *readers) unread(topic string, queue int32) store.QueueOffset {
	_, offset := r.slowest(topic, queue)
	return offset
}

// consumersOf returns a topic's readers in order. Those that were deleted do not count, nor do RocketMQ's tools.
func consumersOf(c *core.Core, topic string) (_ []string, complete bool) {
	names, complete := c.AppendReaders(nil, topic)
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		_, exists := c.Metadata.Tables().ConsumerGroup(name)
		return name == core.ToolsGroup || !exists && !isCursor(name)
	}), complete
}

// isCursor reports whether offsets are the broker's own, such as how far dead letters were redriven.
func isCursor(name string) bool { return core.CheckGroupName(name) != nil }
