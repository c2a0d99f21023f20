package timer

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/record"
)

// stampLag is the longest from a node's choice of a due time to the leader's stamp on the record.
const stampLag = 5 * time.Second

// rewind sets a group's clock back if a wrong one has put it ahead. The timers go first, so that a
// new leader finds the clock still ahead and finishes them.
func rewind(ctx context.Context, g *core.Group) {
	ahead := g.ClockAhead()
	if ahead == 0 || !g.IsLeader() || !g.Core.Clock.Trusted() || !g.Tables().Accepts(&fsm.RewindClock{}) {
		return
	}
	err := g.Refresh(ctx)
	if err == nil {
		err = moveTimers(ctx, g)
	}
	if err == nil {
		err = g.Do(&fsm.RewindClock{}, nil)
	}
	if err == nil { // else `raftmq status` goes on naming the group, and this is tried again
		g.Core.Logger.Warn("the log's clock was ahead, and has been set back", "group", g.Name(), "by", ahead)
	}
}

// moveTimers restarts the delays that were counted from a time in the future. They end late by as
// long as they have waited, and never early.
func moveTimers(ctx context.Context, g *core.Group) error {
	levels := LevelsOf(g.Core)
	for from := (fsm.Waiting{Due: g.Core.Clock.Now().UnixMilli()}); ctx.Err() == nil; {
		timers := g.Tables().Timers(from, math.MaxInt64, core.MaxCopies)
		if len(timers) == 0 {
			return nil
		}
		var command fsm.MoveTimers
		now := g.Core.Clock.Now()
		for _, t := range timers {
			from = fsm.Waiting{Due: t.Due, ID: t.ID + 1}
			r, err := g.Store().RecordAt(t.At)
			if err != nil {
				return err
			}
			// The producer's clock shows that the record's time is wrong, and not the present one.
			horizon := now.Add(stampLag).UnixMilli()
			if delay, counted := levels.delayOf(r, t.Due); counted && r.StoreTime() > horizon && r.Message().BornTime <= horizon {
				command.Moves = append(command.Moves, fsm.TimerMove{Timer: t, Due: roundUp(now.Add(delay))})
			}
		}
		if len(command.Moves) > 0 {
			if err := g.Do(&command, nil); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

// delayOf returns the delay that a waiting record asked for, if due was counted from its store time.
func (l Levels) delayOf(r record.Record, due int64) (time.Duration, bool) {
	stored := time.UnixMilli(r.StoreTime())
	properties := r.Message().Properties
	delays := l // a retry does not name its level
	if asked, _, _ := l.Requested(properties.Without(record.PropTimerDeliverMs), stored); asked != 0 {
		delays = Levels{time.UnixMilli(asked).Sub(stored)}
	} else if properties.Get(record.PropTimerDeliverMs) != "" {
		return 0, false
	}
	for _, delay := range slices.Backward(delays) {
		if stored.Add(delay).Sub(time.UnixMilli(due)).Abs() <= stampLag {
			return delay, true
		}
	}
	return 0, false
}
