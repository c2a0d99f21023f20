package fsm

import (
	"cmp"
	"time"

	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/store"
)

func init() { defineCommand[Expire](70, level1) }

// errStillWaiting refuses an Expire that would take a pending timer or an undecided transaction.
var errStillWaiting = refusal(70, "a waiting message lies below that offset")

// Expire moves the minimums of the CommitLog and of queues, as store.PlanTrim has decided.
type Expire struct {
	store.Trim
	// The versions of the cluster's settings and of the topics' retentions that it was planned under.
	Settings, Retentions int64
}

// Fields implements codec.Value.
func (e *Expire) Fields(c *codec.Coder) {
	e.Trim.Fields(c)
	if c.Added(level2, e.Settings != 0 || e.Retentions != 0) {
		codec.Int(c, &e.Settings)
		codec.Int(c, &e.Retentions)
	}
}

func (e *Expire) apply(s *state) (codec.Value, error) {
	if err := cmp.Or(s.checkSettings(e.Settings), s.checkRetentions(e.Retentions)); err != nil {
		return nil, err
	}
	if e.MinOffset > s.floor() {
		return nil, errStillWaiting
	}
	s.store.Trim(e.Trim)
	s.trimmed()
	return nil, nil
}

// Readers returns the offset of each consumer group that has one on a queue.
func (v GroupView) Readers(topic string, queue int32) map[string]store.QueueOffset {
	v.mu.RLock()
	defer v.mu.RUnlock()
	readers := map[string]store.QueueOffset{}
	for consumerGroup := range v.state.offsets.rows[topic] {
		if offset, ok := v.state.offsets.get(ConsumerGroupQueue{topic, consumerGroup, queue}); ok {
			readers[consumerGroup] = offset
		}
	}
	return readers
}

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
