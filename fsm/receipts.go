package fsm

import (
	"slices"

	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/store"
)

func init() {
	defineCommand[Acknowledge](121, level1)
	defineCommand[ChangeInvisibility](122, level1)
}

// ErrStaleReceipt refuses a receipt that is not the latest one for a message in flight.
var ErrStaleReceipt = refusal(121, "the receipt is not valid: its message was acknowledged or delivered again, or the receipt was replaced or never issued")

// QueueReopened says that a consumer group may get something from a queue that has not grown.
type QueueReopened struct{ TopicQueue }

// PopReceipt names one delivery of a message.
type PopReceipt struct {
	ConsumerGroupQueue
	Offset  store.QueueOffset
	PopTime int64
}

// Fields implements codec.Value.
func (r *PopReceipt) Fields(c *codec.Coder) {
	r.ConsumerGroupQueue.Fields(c)
	codec.Int(c, &r.Offset)
	codec.Int(c, &r.PopTime)
}

// findPopped returns the position of the message in flight that a receipt is valid for. A receipt outlasts its
// invisible time until the message is popped again.
func (s *state) findPopped(r PopReceipt) (*popQueue, int, error) {
	if err := s.checkQueue(r.Topic, r.Queue); err != nil {
		return nil, 0, err
	}
	if q, ok := s.pops.get(r.ConsumerGroupQueue); ok {
		if i, found := q.search(r.Offset); found && q.inflight[i].popTime == r.PopTime {
			return q, i, nil
		}
	}
	return nil, 0, ErrStaleReceipt
}

// Acknowledge says that a popped message was consumed.
type Acknowledge struct{ PopReceipt }

func (a *Acknowledge) apply(s *state) (codec.Value, error) {
	q, i, err := s.findPopped(a.PopReceipt)
	if err != nil {
		return nil, err
	}
	// A queue that is full, or popped in order, may have a pop waiting for this.
	if q.ordered || s.popExcess(a.ConsumerGroup, q) != nil {
		s.emit(QueueReopened{TopicQueue{a.Topic, a.Queue}})
	}
	q.inflight = slices.Delete(q.inflight, i, i+1)
	s.pops.held.add(a.ConsumerGroup, -1)
	s.putPopQueue(a.ConsumerGroupQueue, q)
	return nil, nil
}

// ChangeInvisibility hides a popped message for a time from now, under a new receipt. Its result
// is a Popped that holds only the new PopTime.
type ChangeInvisibility struct {
	PopReceipt
	// Invisible is in milliseconds.
	Invisible int64
}

// Fields implements codec.Value.
func (v *ChangeInvisibility) Fields(c *codec.Coder) {
	v.PopReceipt.Fields(c)
	codec.Int(c, &v.Invisible)
}

func (v *ChangeInvisibility) apply(s *state) (codec.Value, error) {
	q, i, err := s.findPopped(v.PopReceipt)
	if err != nil {
		return nil, err
	}
	m := &q.inflight[i]
	if s.now+v.Invisible < m.visibleAt {
		s.emit(QueueReopened{TopicQueue{v.Topic, v.Queue}})
	}
	m.popTime, m.visibleAt = s.pops.popTimeAfter(m.popTime, s.now), s.now+v.Invisible
	return &Popped{PopTime: m.popTime}, nil
}
