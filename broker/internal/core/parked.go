package core

import (
	"context"
	"fmt"

	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/store"
)

// Limits of one command that copies parked records. A duty has one such command in flight, so these
// are the most that a live send waits behind. The last record may exceed the bytes.
const (
	MaxCopies     = 1024
	MaxCopiedSize = 256 << 10
)

// Encode returns a message's record, in the given state of record.TransactionMask.
func Encode(m record.Message, state int32) []byte {
	m.SysFlag = m.SysFlag&^record.TransactionMask | state
	return record.Append(nil, &m)
}

// Unpark reads a parked message for delivery. If its topic has lost the queue it gets another.
func (g *Group) Unpark(p fsm.Parked) (record.Message, error) {
	r, err := g.Store().RecordAt(p.At)
	if err != nil {
		return record.Message{}, fmt.Errorf("read the waiting message at offset %d of %s: %w", p.At, g.Name(), err)
	}
	m := r.Message()
	if topic, _ := g.FSM().Topic(m.Topic); topic.Queues() > 0 {
		m.QueueID %= topic.Queues()
	}
	return m, nil
}

// Relocate appends again the pending timers and undecided halves that lie below an offset, so that
// the FSM's Floor rises to it. Clients go on knowing them by their first offsets. It returns the bytes copied.
func (g *Group) Relocate(ctx context.Context, below store.LogOffset) (copied int64, _ error) {
	below = min(below, g.FSM().ConfirmOffset())
	for {
		if err := g.Refresh(ctx); err != nil {
			return copied, err
		}
		var command fsm.Repark
		size := 0
		for _, p := range g.FSM().ParkedBelow(below, MaxCopies) {
			r, err := g.Store().RecordAt(p.At)
			if err != nil {
				return copied, fmt.Errorf("read the waiting message at offset %d of %s: %w", p.At, g.Name(), err)
			}
			command.Copies = append(command.Copies, fsm.Copy{Of: p, Record: r})
			if size += len(r); size >= MaxCopiedSize {
				break
			}
		}
		if size == 0 {
			return copied, nil
		}
		if err := g.Do(&command, nil); err != nil {
			return copied, err
		}
		copied += int64(size)
	}
}
