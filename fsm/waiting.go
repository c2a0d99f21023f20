package fsm

import (
	"math"
	"slices"

	"github.com/raftmq/raftmq/store"
)

// HalfAt returns the undecided transaction whose record lies at an offset, or first lay there.
func (f *FSM) HalfAt(offset store.LogOffset) (Parked, bool) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	if h := f.state.halves.byID[offset]; h != nil {
		return h.Parked, true
	}
	for h := range f.state.halves.byAt.from(&Half{Parked: Parked{At: offset}}) {
		return h.Parked, h.At == offset
	}
	return Parked{}, false
}

// TimerAt returns the pending timer whose record lies at an offset, or first lay there. It looks among
// those that are due at one time, or with 0 through all of them, and does not hold up Apply meanwhile.
func (f *FSM) TimerAt(offset store.LogOffset, due int64) (Parked, bool) {
	first, last := Parked{Due: due}, Parked{Due: due, ID: offset}
	if due == 0 {
		last.Due = math.MaxInt64
	}
	f.mu.RLock()
	list := &f.state.timers.timerList
	blocks := slices.Clone(list.blocks[list.blockOf(first):min(list.blockOf(last)+1, len(list.blocks))]) // which never change
	f.mu.RUnlock()
	timers := make([]timer, 0, blockTimers)
	for _, block := range slices.Backward(blocks) {
		for _, t := range block.unpack(timers) {
			if t.ID == offset || t.At == offset {
				return t.Parked, true
			}
		}
	}
	return Parked{}, false
}
