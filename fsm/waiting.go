package fsm

import (
	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/store"
)

func init() { defineCommand[CopyForward](100, level1) }

// Waiting is a record that waits in the CommitLog for a time or a verdict. It has its real topic and
// queue, and the prepared flag, so the dispatcher skips it. Delivering it appends a copy.
type Waiting struct {
	// Due is when a timer fires, in Unix ms, and 0 for a half message.
	Due int64
	// ID is where the record was first stored, which is how clients know it. At is where it is now.
	ID, At store.LogOffset
}

// Fields implements codec.Value.
func (p *Waiting) Fields(c *codec.Coder) {
	codec.Int(c, &p.Due)
	codec.Int(c, &p.ID)
	codec.Int(c, &p.At)
}

// Copy is a record that a proposer made from a waiting one, since Apply does not read.
type Copy struct {
	Of     Waiting
	Record []byte
}

// Fields implements codec.Value.
func (p *Copy) Fields(c *codec.Coder) {
	p.Of.Fields(c)
	codec.Bytes(c, &p.Record)
}

// A waitingTable is a table whose rows need their records in the CommitLog.
type waitingTable interface {
	// floor returns the lowest At, or store.NoFloor.
	floor() store.LogOffset
	// waitingBelow appends rows that lie below an offset, until dst has limit of them.
	waitingBelow(dst []Waiting, below store.LogOffset, limit int) []Waiting
	// move gives a row the offset that storeAgain returns, if the row is still as p has it.
	move(p Waiting, storeAgain func() store.LogOffset)
}

// floor is the offset of the oldest waiting record that is still needed, or store.NoFloor.
func (s *state) floor() store.LogOffset {
	floor := store.NoFloor
	eachTable(s, func(table waitingTable) { floor = min(floor, table.floor()) })
	return floor
}

// admitOne is admit for data that is exactly one record, either queued or waiting.
func (s *state) admitOne(data []byte, queued bool) (record.Record, error) {
	r, err := s.admit(data)
	if err == nil && (len(r) != len(data) || r.Queued() != queued) {
		return nil, ErrBadRecord
	}
	return r, err
}

// CopyForward appends waiting records again, so that retention can pass the old copies. Their IDs stay.
// It ignores those that were delivered or moved meanwhile.
type CopyForward struct{ Copies []Copy }

// Fields implements codec.Value.
func (r *CopyForward) Fields(c *codec.Coder) { codec.Slice(c, &r.Copies, codec.Struct) }

func (r *CopyForward) apply(s *state) (codec.Value, error) {
	err := r.check(s)
	if err == nil {
		r.store(s)
	}
	return nil, err
}

func (r *CopyForward) check(s *state) error {
	for _, again := range r.Copies {
		// Not admit: the record's queue may have gone, which only its delivery has to mind.
		stored, rest, err := record.Cut(again.Record)
		if err != nil || len(rest) > 0 || !stored.Sealed() || stored.Queued() || !s.fitsSegment(stored) {
			return ErrBadRecord
		}
	}
	return nil
}

func (r *CopyForward) store(s *state) {
	for _, again := range r.Copies {
		eachTable(s, func(table waitingTable) {
			table.move(again.Of, func() store.LogOffset { return s.store.Append(again.Record, s.now).LogOffset })
		})
	}
}

// Floor returns the offset of the oldest waiting record that is still needed, or store.NoFloor.
func (v GroupView) Floor() store.LogOffset {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.state.floor()
}

// WaitingBelow returns up to limit of the waiting records that lie below an offset, in no order.
func (v GroupView) WaitingBelow(below store.LogOffset, limit int) []Waiting {
	v.mu.RLock()
	defer v.mu.RUnlock()
	var waiting []Waiting
	eachTable(v.state, func(table waitingTable) { waiting = table.waitingBelow(waiting, below, limit) })
	return waiting
}
