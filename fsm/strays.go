package fsm

import (
	"slices"

	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/store"
)

func init() { register[SetAside](220, level2) }

// maxRememberedStrays applies to one consumer group on one queue. One that is forgotten may be set aside twice.
const maxRememberedStrays = 10_000

// Stray is a message that one member's filter passes over and another member wants.
type Stray struct {
	Offset store.QueueOffset
	// Letter is its copy for the consumer group's dead letters.
	Letter []byte
}

// Fields implements codec.Value.
func (y *Stray) Fields(c *codec.Coder) {
	codec.Int(c, &y.Offset)
	codec.Bytes(c, &y.Letter)
}

func (s *state) admitStrays(strays []Stray) error {
	for _, stray := range strays {
		if r, err := s.admit(stray.Letter); err != nil {
			return err
		} else if len(r) != len(stray.Letter) {
			return ErrBadRecord
		}
	}
	return nil
}

// strayTable holds the offsets, sorted, of the strays that were set aside and that their consumer
// group has not committed, since a pull may pass over them again.
type strayTable struct {
	queueTable[[]store.QueueOffset]
}

func (t *strayTable) Fields(c *codec.Coder) {
	t.fields(c, func(c *codec.Coder, offsets *[]store.QueueOffset) { codec.Slice(c, offsets, codec.Int) })
}

func (t *strayTable) trim(s *state) {
	for topic, groups := range t.rows {
		for consumerGroup, queues := range groups {
			for queue, offsets := range queues {
				t.keep(s, ConsumerGroupQueue{topic, consumerGroup, queue}, offsets)
			}
		}
	}
}

// keep stores those of the offsets that are still worth remembering.
func (t *strayTable) keep(s *state, q ConsumerGroupQueue, offsets []store.QueueOffset) {
	committed, _ := s.offsets.get(q)
	first, _ := s.store.Held(q.Topic, q.Queue)
	passed, _ := slices.BinarySearch(offsets, max(committed, first))
	if offsets = slices.Delete(offsets, 0, max(passed, len(offsets)-maxRememberedStrays)); len(offsets) > 0 {
		t.set(q, offsets)
	} else {
		t.remove(q)
	}
}

// SetAside stores the letters of a pull's strays, but for those that an earlier pull set aside.
type SetAside struct {
	ConsumerGroupQueue
	// History is the id of the topic that they were read from.
	History store.TopicID
	Strays  []Stray
}

// Fields implements codec.Value.
func (a *SetAside) Fields(c *codec.Coder) {
	a.ConsumerGroupQueue.Fields(c)
	codec.Int(c, &a.History)
	codec.Slice(c, &a.Strays, codec.Struct)
}

func (a *SetAside) apply(s *state) (codec.Value, error) {
	if err := s.checkHistory(a.ConsumerGroupQueue, a.History); err != nil {
		return nil, err
	}
	if err := s.admitStrays(a.Strays); err != nil {
		return nil, err
	}
	offsets, _ := s.strays.get(a.ConsumerGroupQueue)
	for _, stray := range a.Strays {
		if at, known := slices.BinarySearch(offsets, stray.Offset); !known {
			offsets = slices.Insert(offsets, at, stray.Offset)
			s.append(record.Record(stray.Letter))
		}
	}
	s.strays.keep(s, a.ConsumerGroupQueue, offsets)
	return nil, nil
}
