package fsm

import (
	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/store"
)

func init() { defineCommand[Redrive](160, level1) }

// ErrRedriven refuses a Redrive that another has overtaken.
var ErrRedriven = refusal(160, "someone else is redriving these messages")

// Redrive appends copies of a queue's messages and moves a cursor past the originals, both or
// neither, so that each is copied once. The cursor is a committed offset, and 0 without one.
type Redrive struct {
	Cursor   ConsumerGroupQueue
	From, To store.QueueOffset
	Copies   Append
}

// Fields implements codec.Value.
func (r *Redrive) Fields(c *codec.Coder) {
	r.Cursor.Fields(c)
	codec.Int(c, &r.From)
	codec.Int(c, &r.To)
	r.Copies.Fields(c)
}

func (r *Redrive) apply(s *state) (codec.Value, error) {
	if err := s.checkReader(r.Cursor.Topic, r.Cursor.ConsumerGroup, r.Cursor.Queue); err != nil {
		return nil, err
	}
	if at, _ := s.offsets.get(r.Cursor); at != r.From {
		return nil, ErrRedriven
	}
	if _, err := r.Copies.apply(s); err != nil {
		return nil, err
	}
	s.offsets.set(r.Cursor, r.To)
	return nil, nil
}
