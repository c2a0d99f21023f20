package fsm

import (
	"cmp"

	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/store"
)

func init() { register[Expire](70, level1) }

// errStillParked refuses an Expire that would take a pending timer or an undecided transaction.
var errStillParked = refusal(70, "a waiting message lies below that offset")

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
		return nil, errStillParked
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
