package core

import (
	"context"
	"fmt"
	"slices"

	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/store"
)

// Limits of one command that copies waiting records. A duty has one such command in flight, so these
// are the most that a live send waits behind. The last record may exceed the bytes.
const (
	MaxCopies     = 1024
	maxCopiedSize = 256 << 10
)

// Encode returns a message's record, in the given state of record.TransactionMask.
func Encode(m record.Message, state int32) []byte {
	m.SysFlag = m.SysFlag&^record.TransactionMask | state
	return record.Append(nil, &m)
}

// AppendStamped encodes a changed message with a checksum that fits it.
func AppendStamped(dst []byte, m *record.Message, queueOffset, logOffset, storeTime int64) []byte {
	start := len(dst)
	dst = record.Append(dst, m)
	record.Record(dst[start:]).Stamp(queueOffset, logOffset, storeTime)
	return dst
}

// AdmitWaiting admits as many of some waiting records, from the first on, as one command takes.
func (g *Group) AdmitWaiting(ctx context.Context, work Work, waiting ...fsm.Waiting) (admitted []fsm.Waiting, _ Grant, _ error) {
	count, size := 0, 0
	for ; count < len(waiting) && size < maxCopiedSize; count++ {
		size += g.Store().SizeAt(waiting[count].At)
	}
	grant, err := g.Core.Admit(ctx, work, size)
	return waiting[:count], grant, err
}

// ReadWaiting reads a waiting message for delivery, after AdmitWaiting. If its queue is gone or draining it gets another.
func (g *Group) ReadWaiting(p fsm.Waiting) (record.Message, error) {
	r, err := g.Store().RecordAt(p.At)
	if err != nil {
		return record.Message{}, fmt.Errorf("read the waiting message at offset %d of %s: %w", p.At, g.Name(), err)
	}
	m := r.Message()
	if topic, _ := g.Tables().Topic(m.Topic); topic.Queues() > 0 {
		m.QueueID %= topic.Asked().Queues()
	}
	return m, nil
}

// Relocate appends again the pending timers and undecided halves that lie below an offset, so that
// the FSM's Floor rises to it. Clients go on knowing them by their first offsets. It returns the bytes copied.
//
// It stops at timers that are due. Their delivery frees the segment too, and a full disk has no room for both copies.
func (g *Group) Relocate(ctx context.Context, below store.LogOffset) (copied int64, _ error) {
	below = min(below, g.Tables().ConfirmOffset())
	for {
		if err := g.Refresh(ctx); err != nil {
			return copied, err
		}
		waiting, now := g.Tables().WaitingBelow(below, MaxCopies), g.Core.Clock.Now().UnixMilli()
		if slices.ContainsFunc(waiting, func(p fsm.Waiting) bool { return p.Due != 0 && p.Due <= now }) {
			return copied, nil
		}
		size, err := g.copyForward(ctx, waiting)
		if err != nil || size == 0 {
			return copied, err
		}
		copied += int64(size)
	}
}

// copyForward appends again as many of some waiting records as one command takes, and returns their size.
func (g *Group) copyForward(ctx context.Context, waiting []fsm.Waiting) (size int, _ error) {
	waiting, grant, err := g.AdmitWaiting(ctx, Copying, waiting...)
	defer grant.Release()
	if err != nil || len(waiting) == 0 {
		return 0, err
	}
	var command fsm.CopyForward
	for _, p := range waiting {
		r, err := g.Store().RecordAt(p.At)
		if err != nil {
			return 0, fmt.Errorf("read the waiting message at offset %d of %s: %w", p.At, g.Name(), err)
		}
		command.Copies, size = append(command.Copies, fsm.Copy{Of: p, Record: r}), size+len(r)
	}
	if !g.Core.Capacity.HasSpaceToCopy(g.Index(), size) {
		return 0, Unavailable.Errorf("the disk of node %s has no room to copy waiting messages forward; free some space there", g.Core.NodeName)
	}
	return size, g.Do(&command, nil)
}
