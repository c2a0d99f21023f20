package fsm

import (
	"slices"

	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/store"
)

func init() { defineCommand[DeadLetterSkipped](220, level2) }

// maxRememberedSkipped applies to one consumer group on one queue. One that is forgotten may become a dead letter twice.
const maxRememberedSkipped = 10_000

// Skipped is a message that one member's filter passes over and another member wants.
type Skipped struct {
	Offset store.QueueOffset
	// DeadLetter is its copy for the consumer group's dead letters.
	DeadLetter []byte
}

// Fields implements codec.Value.
func (m *Skipped) Fields(c *codec.Coder) {
	codec.Int(c, &m.Offset)
	codec.Bytes(c, &m.DeadLetter)
}

func (s *state) admitSkipped(messages []Skipped) error {
	for _, m := range messages {
		if _, err := s.admitOne(m.DeadLetter, true); err != nil {
			return err
		}
	}
	return nil
}

// skippedTable holds the offsets, sorted, of the skipped messages that have a dead letter and that their
// consumer group has not committed, since a pull may pass over them again.
type skippedTable struct {
	queueTable[[]store.QueueOffset]
}

func (t *skippedTable) Fields(c *codec.Coder) {
	t.fields(c, func(c *codec.Coder, offsets *[]store.QueueOffset) { codec.Slice(c, offsets, codec.Int) })
}

func (t *skippedTable) trim(s *state) {
	for at, offsets := range t.all() {
		t.keep(s, at, offsets)
	}
}

// keep stores those of the offsets that are still worth remembering.
func (t *skippedTable) keep(s *state, q ConsumerGroupQueue, offsets []store.QueueOffset) {
	committed, _ := s.offsets.get(q)
	first, _ := s.store.Held(q.Topic, q.Queue)
	passed, _ := slices.BinarySearch(offsets, max(committed, first))
	if offsets = slices.Delete(offsets, 0, max(passed, len(offsets)-maxRememberedSkipped)); len(offsets) > 0 {
		t.set(q, offsets)
	} else {
		t.remove(q)
	}
}

// DeadLetterSkipped stores the dead letters of the messages that a pull skips, but for those that have one.
type DeadLetterSkipped struct {
	ConsumerGroupQueue
	// History is the id of the topic that they were read from.
	History store.TopicID
	Skipped []Skipped
}

// Fields implements codec.Value.
func (a *DeadLetterSkipped) Fields(c *codec.Coder) {
	a.ConsumerGroupQueue.Fields(c)
	codec.Int(c, &a.History)
	codec.Slice(c, &a.Skipped, codec.Struct)
}

func (a *DeadLetterSkipped) apply(s *state) (codec.Value, error) {
	if err := s.checkHistory(a.ConsumerGroupQueue, a.History); err != nil {
		return nil, err
	}
	if err := s.admitSkipped(a.Skipped); err != nil {
		return nil, err
	}
	offsets, _ := s.skipped.get(a.ConsumerGroupQueue)
	for _, skipped := range a.Skipped {
		if at, known := slices.BinarySearch(offsets, skipped.Offset); !known {
			offsets = slices.Insert(offsets, at, skipped.Offset)
			s.append(record.Record(skipped.DeadLetter))
		}
	}
	s.skipped.keep(s, a.ConsumerGroupQueue, offsets)
	return nil, nil
}
