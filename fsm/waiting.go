package fsm

import (
	"math"
	"slices"

	"github.com/raftmq/raftmq/store"
)

// HalfAt returns the undecided transaction whose record lies at an offset, or first lay there.
func (v GroupView) HalfAt(offset store.LogOffset) (Parked, bool) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if h := v.state.halves.byID[offset]; h != nil {
		return h.Parked, true
	}
	for h := range v.state.halves.byAt.from(&Half{Parked: Parked{At: offset}}) {
		return h.Parked, h.At == offset
	}
	return Parked{}, false
}

// TimerAt returns the pending timer whose record lies at an offset, or first lay there. It looks among
// those that are due at one time, or with 0 through all of them, and does not hold up Apply meanwhile.
func (v GroupView) TimerAt(offset store.LogOffset, due int64) (Parked, bool) {
	first, last := Parked{Due: due}, Parked{Due: due, ID: offset}
	if due == 0 {
		last.Due = math.MaxInt64
	}
	v.mu.RLock()
	list := &v.state.timers.timerList
	blocks := slices.Clone(list.blocks[list.blockOf(first):min(list.blockOf(last)+1, len(list.blocks))]) // which never change
	v.mu.RUnlock()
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
