package history

import (
	"cmp"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"
)

// register is the model of one consumer offset. Its first value is unknown, which is nil, so that any
// stretch of calls can be checked without those before.
var register = porcupine.Model{
	Init: func() any { return nil },
	Step: func(state, input, _ any) (bool, any) {
		call := input.(OffsetCall)
		return call.Commit || state == nil || state == call.Value, call.Value
	},
}

func (r *Report) judgeOffsets(calls []OffsetCall) {
	for _, queue := range groupBy(calls, func(o OffsetCall) Queue { return o.Queue }) {
		for _, stretch := range split(append([]OffsetCall{initialOffset(queue[0].Queue)}, settle(queue)...)) {
			if !linearizable(stretch) {
				r.Violate(StaleOffset, asEvidence(shrink(stretch))...)
			}
		}
	}
}

// judgeCommitOrder requires each read to give the last commit that succeeded. It allows any whose
// outcome is unknown, since that may land later.
func (r *Report) judgeCommitOrder(calls []OffsetCall) {
	for _, queue := range groupBy(calls, func(o OffsetCall) Queue { return o.Queue }) {
		last, commits := initialOffset(queue[0].Queue), map[int64]OffsetCall{}
		commits[last.Value] = last
		for _, c := range queue {
			if c.Commit {
				if commits[c.Value] = c; c.Outcome == OK {
					last = c
				}
				continue
			}
			switch read, asked := commits[c.Value]; {
			case c.Outcome != OK || c.Value == last.Value || read.Outcome == Unknown:
			case asked && read.Outcome == OK:
				r.Violate(CommitsReordered, read, last, c)
			default:
				r.Violate(StaleOffset, last, c)
			}
		}
	}
}

func initialOffset(q Queue) OffsetCall {
	return OffsetCall{Call: Call{Span{-1, -1}, "the start", OK}, Queue: q, Commit: true}
}

// settle gives every call an end, and sorts them by start. A commit with an unknown outcome took
// effect before the first read of its value ended. If there is none, it may as well never have.
func settle(calls []OffsetCall) (settled []OffsetCall) {
	firstRead := map[int64]time.Duration{}
	for _, c := range calls {
		if end, known := firstRead[c.Value]; !c.Commit && c.Outcome == OK && (!known || c.End < end) {
			firstRead[c.Value] = c.End
		}
	}
	for _, c := range calls {
		if end, read := firstRead[c.Value]; c.Commit && c.Outcome == Unknown && read {
			c.End = max(c.Start, end)
		} else if c.Outcome != OK {
			continue
		}
		settled = append(settled, c)
	}
	slices.SortStableFunc(settled, func(a, b OffsetCall) int { return cmp.Compare(a.Start, b.Start) })
	return settled
}

// split cuts at each call that overlaps no other. It fixes the value, so it ends one stretch and starts
// the next. That keeps the search small however long the run was.
func split(calls []OffsetCall) (stretches [][]OffsetCall) {
	from, busyUntil := 0, calls[0].End
	for i := 1; i < len(calls); i++ {
		if i == len(calls)-1 || calls[i].Start > busyUntil && calls[i].End < calls[i+1].Start {
			stretches, from = append(stretches, calls[from:i+1]), i
		}
		busyUntil = max(busyUntil, calls[i].End)
	}
	return stretches
}

func linearizable(calls []OffsetCall) bool {
	operations := make([]porcupine.Operation, len(calls))
	for i, c := range calls {
		operations[i] = porcupine.Operation{Input: c, Call: int64(c.Start), Return: int64(c.End)}
	}
	return porcupine.CheckOperations(register, operations)
}

// shrink drops calls for as long as the rest are not linearizable. It keeps a commit whose value is
// read, or the rest would fail for the lack of it.
func shrink(calls []OffsetCall) []OffsetCall {
	for _, commits := range []bool{false, true} {
		for i := len(calls) - 1; i > 0; i-- {
			rest := slices.Delete(slices.Clone(calls), i, i+1)
			needed := commits && slices.ContainsFunc(rest, func(c OffsetCall) bool { return c.Value == calls[i].Value })
			if calls[i].Commit == commits && !needed && !linearizable(rest) {
				calls = rest
			}
		}
	}
	return calls
}
