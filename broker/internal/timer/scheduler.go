package timer

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/loop"
	"github.com/raftmq/raftmq/internal/record"
)

const (
	// maxSleep bounds how long a step of the system's clock goes unnoticed. It also means that a
	// timer which is further off need not wake the scheduler.
	maxSleep      = time.Second
	sleepOnError  = 50 * time.Millisecond
	warningPeriod = time.Minute
)

// scheduler fires a group's timers while this node leads it. It goes by the cluster's time, since the
// log's stands still between entries.
type scheduler struct {
	group *core.Group
	wake  loop.Signal
	// current says that the replica was refreshed since this node took the lead, so it knows every
	// timer and cannot pass one over.
	current bool
	warned  time.Time
}

func newScheduler(g *core.Group) *scheduler {
	c := &scheduler{group: g, wake: loop.NewSignal()}
	g.Watch(func(event fsm.Event) {
		if added, ok := event.(fsm.TimerScheduled); ok && added.Due <= roundUp(g.Core.Clock.Now().Add(maxSleep)) {
			c.wake.Notify()
		}
	})
	return c
}

func (c *scheduler) run(ctx context.Context) {
	for {
		changed := c.group.Core.Directory.Changed()
		sleep, err := c.tick(ctx)
		if err != nil {
			c.current, sleep = false, sleepOnError
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
			c.current = false
		case <-c.wake:
		case <-time.After(sleep):
		}
	}
}

// tick fires what is due, in order, and returns the time until more is. It has one command in
// flight, so that live sends take turns with any number of timers.
func (c *scheduler) tick(ctx context.Context) (time.Duration, error) {
	var from fsm.Waiting
	for c.group.IsLeader() && c.group.Core.Capacity.HasSpaceToDeliver(c.group.Index()) && ctx.Err() == nil {
		if !c.current && c.group.Tables().TimerCount() > 0 {
			if err := c.group.Refresh(ctx); err != nil {
				return 0, err
			}
			c.current = true
		}
		now := c.group.Core.Clock.Now().UnixMilli()
		timers := c.group.Tables().Timers(from, now, core.MaxCopies)
		if len(timers) == 0 {
			break
		}
		if timers[0].Due > now {
			return min(time.UnixMilli(timers[0].Due).Sub(c.group.Core.Clock.Now()), maxSleep), nil
		}
		if later := slices.IndexFunc(timers, func(t fsm.Waiting) bool { return t.Due > now }); later >= 0 {
			timers = timers[:later]
		}
		var err error
		if from, err = c.fire(ctx, timers); err != nil {
			return 0, err
		}
	}
	return maxSleep, nil
}

// fire delivers the leading timers that fit in a command, and says where to go on. It passes over a
// damaged record, which must not hold up the others; a later tick tries it again.
func (c *scheduler) fire(ctx context.Context, due []fsm.Waiting) (next fsm.Waiting, _ error) {
	due, grant, err := c.group.AdmitWaiting(ctx, core.Copying, due...)
	if err != nil {
		return next, err
	}
	defer grant.Release()
	var copies []fsm.Copy
	for _, t := range due {
		next = fsm.Waiting{Due: t.Due, ID: t.ID + 1}
		m, err := c.group.ReadWaiting(t)
		if err != nil {
			c.warn(err)
			continue
		}
		m.Properties, m.PreparedOffset = afterDelay(m.Properties), cmp.Or(m.PreparedOffset, int64(t.ID)) // so that its first id finds it
		copies = append(copies, fsm.Copy{Of: t, Record: core.Encode(m, record.TransactionNone)})
	}
	if len(copies) == 0 {
		return next, nil
	}
	return next, c.group.Do(&fsm.FireTimers{Copies: copies}, nil)
}

func (c *scheduler) warn(err error) {
	if time.Since(c.warned) >= warningPeriod {
		c.warned = time.Now()
		c.group.Core.Logger.Warn("a delayed message is late until it can be read", "group", c.group.Name(), "error", err)
	}
}
