package fsm

import (
	"slices"

	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/store"
)

func init() {
	register[Acknowledge](121, level1)
	register[ChangeInvisibility](122, level1)
}

// ErrStaleReceipt refuses a receipt that is not the latest one for a message in flight.
var ErrStaleReceipt = refusal(121, "the receipt is not valid: its message was acknowledged or delivered again, or the receipt was replaced or never issued")

// QueueReopened says that a consumer group may get something from a queue that has not grown.
type QueueReopened struct{ TopicQueue }

// PopReceipt names one delivery of a message.
type PopReceipt struct {
	ConsumerGroupQueue
	Offset store.QueueOffset
	Stamp  int64
}

// Fields implements codec.Value.
func (r *PopReceipt) Fields(c *codec.Coder) {
	r.ConsumerGroupQueue.Fields(c)
	codec.Int(c, &r.Offset)
	codec.Int(c, &r.Stamp)
}

// redeem returns the position of the flight that a receipt is valid for. A receipt outlasts its
// invisible time until the message is popped again.
func (s *state) redeem(r PopReceipt) (*popQueue, int, error) {
	if err := s.checkQueue(r.Topic, r.Queue); err != nil {
		return nil, 0, err
	}
	if q, ok := s.pops.get(r.ConsumerGroupQueue); ok {
		if i, found := q.search(r.Offset); found && q.flights[i].stamp == r.Stamp {
			return q, i, nil
		}
	}
	return nil, 0, ErrStaleReceipt
}

// Acknowledge ends the flight of a popped message.
type Acknowledge struct{ PopReceipt }

func (a *Acknowledge) apply(s *state) (codec.Value, error) {
	q, i, err := s.redeem(a.PopReceipt)
	if err != nil {
		return nil, err
	}
	// A queue that is full, or popped in order, may have a pop waiting for this.
	if q.ordered || s.popExcess(a.ConsumerGroup, q) != nil {
		s.emit(QueueReopened{TopicQueue{a.Topic, a.Queue}})
	}
	q.flights = slices.Delete(q.flights, i, i+1)
	s.pops.held.add(a.ConsumerGroup, -1)
	s.putPopQueue(a.ConsumerGroupQueue, q)
	return nil, nil
}

// ChangeInvisibility hides a popped message for a time from now, under a new receipt. Its result
// is a Popped that holds only the new stamp.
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
	q, i, err := s.redeem(v.PopReceipt)
	if err != nil {
		return nil, err
	}
	f := &q.flights[i]
	if s.now+v.Invisible < f.visibleAt {
		s.emit(QueueReopened{TopicQueue{v.Topic, v.Queue}})
	}
	f.stamp, f.visibleAt = s.pops.stampAfter(f.stamp, s.now), s.now+v.Invisible
	return &Popped{Stamp: f.stamp}, nil
}
