package fsm

import (
	"errors"

	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/store"
)

func init() { defineCommand[Roll](190, level2) }

const (
	// rollBytes is the least that is worth a Roll, unless that is over a quarter of a segment.
	rollBytes = 1 << 20
	// A Roll copies at most this much, and at most a quarter of what it frees.
	maxRollCopies      = 16 << 10
	maxRollCopiedBytes = 8 << 20
)

// ErrRollOvertaken refuses a Roll after whose planning something was stored.
var ErrRollOvertaken = refusal(190, "the CommitLog has grown meanwhile")

// ErrRollTooCostly is PlanRoll's answer while there are too many waiting messages to copy.
var ErrRollTooCostly = errors.New("delayed or undecided messages keep the CommitLog from shrinking")

// Roll frees the CommitLog of a group whose queues are all empty. It closes the open segment, appends
// the waiting records again, and moves the CommitLog's minimum to them.
type Roll struct {
	End store.LogOffset // of the CommitLog, when its queues were found empty
	CopyForward
}

// Fields implements codec.Value.
func (r *Roll) Fields(c *codec.Coder) {
	codec.Int(c, &r.End)
	r.CopyForward.Fields(c)
}

func (r *Roll) apply(s *state) (codec.Value, error) {
	// The queues are looked at again, since a plan made during a Restore pairs the old ones with the new end.
	if end, _ := s.store.Flush(); end != r.End || s.store.HoldsAny() { // a failure is latched, and ends the entry
		return nil, ErrRollOvertaken
	}
	if err := r.check(s); err != nil {
		return nil, err
	}
	s.store.Roll()
	next, _ := s.store.Flush()
	r.store(s)
	s.store.Trim(store.Trim{MinOffset: min(next, s.floor())})
	return nil, nil
}

// WorthRolling reports whether the open segment holds enough to be rolled once its messages have gone.
func (v GroupView) WorthRolling() bool {
	end := v.store.ConfirmOffset()
	return v.worthRolling(end - v.store.SegmentStart(end))
}

func (v GroupView) worthRolling(freed store.LogOffset) bool {
	return freed >= min(rollBytes, v.store.SegmentEnd(0)/4) && v.Level() >= level2
}

// PlanRoll returns a Roll if one would free enough, or else nil.
func (v GroupView) PlanRoll() (*Roll, error) {
	// The end is read first: queues that are empty after that hold nothing before it.
	roll := &Roll{End: v.store.ConfirmOffset()}
	freed := roll.End - v.store.MinOffset()
	if !v.worthRolling(freed) || !v.store.Unneeded() {
		return nil, nil
	}
	waiting := v.WaitingBelow(roll.End, maxRollCopies+1)
	if len(waiting) > maxRollCopies {
		return nil, ErrRollTooCostly
	}
	allowed := min(freed/4, maxRollCopiedBytes)
	for _, p := range waiting {
		r, err := v.store.RecordAt(p.At)
		if err != nil {
			return nil, err
		}
		if allowed -= store.LogOffset(len(r)); allowed < 0 {
			return nil, ErrRollTooCostly
		}
		roll.Copies = append(roll.Copies, Copy{Of: p, Record: r})
	}
	return roll, nil
}
