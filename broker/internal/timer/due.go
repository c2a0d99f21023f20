// Package timer delays messages: by level, or until any time up to a year ahead. The leader of each
// group delivers them.
package timer

import (
	"context"
	"strconv"
	"time"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/record"
)

// MaxDelay is how far ahead a message can be due. It covers a leap year.
const MaxDelay = 366 * 24 * time.Hour

// Properties are those that ask for a delay.
var Properties = []string{record.PropDelayLevel, record.PropTimerDelaySec, record.PropTimerDelayMs, record.PropTimerDeliverMs}

// Levels are the delays of level 1 and up.
type Levels []time.Duration

// LevelsOf returns the levels in force.
func LevelsOf(c *core.Core) Levels { return c.Settings().DelayLevels }

// Due returns when a message that gets a level now is due, in Unix ms, or 0 for no delay. A level
// past the last counts as the last.
func (l Levels) Due(level int64, now time.Time) int64 {
	if level = min(level, int64(len(l))); level < 1 {
		return 0
	}
	return roundUp(now.Add(l[level-1]))
}

// roundUp keeps a message from being early by a fraction of a millisecond.
func roundUp(t time.Time) int64 { return t.Add(time.Millisecond - 1).UnixMilli() }

// Requested returns when a message's properties make it due, or 0 for at once, and whether they
// name a time rather than a level.
func (l Levels) Requested(properties record.Properties, now time.Time) (due int64, timed bool, err error) {
	var level, seconds, millis, deliverAt string
	for name, value := range properties.All() {
		switch name {
		case record.PropDelayLevel:
			level = value
		case record.PropTimerDelaySec:
			seconds = value
		case record.PropTimerDelayMs:
			millis = value
		case record.PropTimerDeliverMs:
			deliverAt = value
		}
	}
	if level != "" {
		n, err := number(record.PropDelayLevel, level)
		if err != nil || n > 0 {
			return l.Due(n, now), false, err
		}
	}
	// One that asks for no delay, as it may since an earlier send, leaves the choice to the next.
	if seconds != "" {
		due, err = dueAt(record.PropTimerDelaySec, seconds, roundUp(now), 1000, now)
	}
	if millis != "" && due == 0 && err == nil {
		due, err = dueAt(record.PropTimerDelayMs, millis, roundUp(now), 1, now)
	}
	if deliverAt != "" && due == 0 && err == nil {
		due, err = dueAt(record.PropTimerDeliverMs, deliverAt, 0, 1, now)
	}
	return due, due != 0, err
}

// afterDelay drops the properties that would delay a delivered message again if a consumer sent it on,
// or would overrule its new delay. The time that it was due at can do neither.
func afterDelay(properties record.Properties) record.Properties {
	if properties.Get(record.PropTimerDeliverMs) == properties.Get(record.PropTimerOutMs) {
		return properties.Without(record.PropDelayLevel, record.PropTimerDelaySec, record.PropTimerDelayMs)
	}
	return properties.Without(Properties...)
}

// dueAt reads a property that counts units of some milliseconds from an origin.
func dueAt(name, value string, origin, unit int64, now time.Time) (int64, error) {
	n, err := number(name, value)
	switch {
	case err != nil || n <= 0:
		return 0, err
	case n > (roundUp(now.Add(MaxDelay))-origin)/unit:
		return 0, core.IllegalMessage.Errorf("property %s is %d, over 366 days ahead; check its unit, or choose an earlier time", name, n)
	case origin+n*unit <= now.UnixMilli():
		return 0, nil
	}
	return origin + n*unit, nil
}

func number(name, value string) (int64, error) {
	n, err := strconv.ParseInt(value, 10, 64)
	if err != nil {
		return 0, core.IllegalMessage.Errorf("property %s is %.40q; give a whole number of at most 64 bits", name, value)
	}
	return n, nil
}

// Encode returns the record of a message that is stored in a state of record.TransactionMask, or
// that waits if due is not 0.
func Encode(m record.Message, state int32, due int64) []byte {
	if due != 0 {
		state = record.TransactionPrepared
		m.Properties = m.Properties.With(record.PropTimerOutMs, strconv.FormatInt(due, 10))
	}
	return core.Encode(m, state)
}

// Command returns the command that delivers a message at due, or at once for 0. Its result is fsm.Appended.
func Command(m record.Message, due int64) fsm.Command {
	return fsm.QueueOrSchedule(Encode(m, record.TransactionNone, due), due)
}

// Serve makes c delay the sends that ask for it, and deliver timers in the groups that it leads.
func Serve(c *core.Core) {
	c.AddSendRule(func(_ *core.Group, send *core.Send, receipt *core.Receipt) (fsm.Command, error) {
		due, timed, err := LevelsOf(c).Requested(send.Properties, c.Clock.Now())
		if due == 0 {
			return nil, err
		}
		if timed {
			receipt.RecallUntil = due
		}
		return Command(send.Message, due), nil
	})
	c.OnGroup(func(g *core.Group) {
		g.Go(newScheduler(g).run)
		g.Every(time.Second, func(ctx context.Context) { rewind(ctx, g) })
	})
}
