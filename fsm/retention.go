package fsm

import (
	"maps"
	"slices"
	"time"

	"github.com/raftmq/raftmq/internal/codec"
)

// ErrRetentionChanged refuses an Expire that was planned before a topic's retention changed.
var ErrRetentionChanged = refusal(180, "a topic's retention changed meanwhile")

// retentionTable counts the changes to topics' retentions, so that an Expire can name those that it knew.
type retentionTable struct{ version int64 }

func (t *retentionTable) Fields(c *codec.Coder) { codec.Int(c, &t.version) }

// noteRetention is called before a topic's settings are replaced.
func (s *state) noteRetention(next Topic) {
	if former, exists := s.topics[next.Name]; exists && former.Retention != next.Retention && s.at(level2) {
		s.retention.version++
	}
}

func (s *state) checkRetentions(plannedUnder int64) error {
	if plannedUnder != s.retention.version {
		return ErrRetentionChanged
	}
	return nil
}

// TopicRetentions returns the retention of each topic that has its own, and the value for Expire.Retentions.
func (v GroupView) TopicRetentions() (ages map[string]time.Duration, version int64) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	ages = map[string]time.Duration{}
	for name, topic := range v.state.topics {
		if topic.Retention > 0 {
			ages[name] = topic.Retention
		}
	}
	return ages, v.state.retention.version
}

// ConsumerGroupsOn returns the consumer groups that have an offset on a topic, in no order.
func (v GroupView) ConsumerGroupsOn(topic string) []string {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return slices.Collect(maps.Keys(v.state.offsets.rows[topic]))
}
