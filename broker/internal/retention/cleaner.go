package retention

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/store"
)

const (
	// longestInterval is the most that passes between two looks at a group's queues.
	longestInterval = time.Minute
	// longestPause is the longest that copying waiting messages pauses after it has freed little.
	longestPause = time.Hour
)

// cleaner applies retention in one group.
type cleaner struct {
	*service
	*losses
	group   *core.Group
	ages    *retentionCache
	overdue prometheus.Gauge
	holders holderCache

	last      scan // zero if there is none to go by
	diskCheck time.Time
	warned    time.Time
	// No waiting message is copied until the CommitLog reaches pauseOffset, or it is pauseEnd.
	pauseOffset store.LogOffset
	pauseEnd    time.Time
}

// scan is one look at all of a group's queues.
type scan struct {
	store.Plan
	rules rules
	at    time.Time
	end   store.LogOffset
}

// idle reports whether the scan found nothing to do.
func (s *scan) idle() bool { return !s.Moves && s.WithoutFloor <= s.Trim.MinOffset }

func newCleaner(s *service, g *core.Group) *cleaner {
	return &cleaner{service: s, group: g, ages: newRetentionCache(g), losses: newLosses(g, s.lostMessages), overdue: s.overdueBytes.WithLabelValues(g.Name())}
}

func (c *cleaner) run(ctx context.Context) {
	c.disk.observe(c.core.Groups())
	c.warn()
	if !c.group.IsLeader() {
		c.last = scan{}
		c.overdue.Set(0)
		return
	}
	var err error
	if c.due() {
		err = c.expire(ctx)
	}
	err = errors.Join(err, c.freeDiskSpace(ctx))
	if err != nil && ctx.Err() == nil && c.group.IsLeader() && time.Since(c.warned) >= time.Minute {
		c.warned = time.Now()
		c.core.Logger.Warn("retention has to wait", "group", c.group.Name(), "error", err)
	}
}

// due reports whether a scan could find something. It looks at no queue. Messages go within a
// tenth of the shortest age.
func (c *cleaner) due() bool {
	rules := c.rules()
	end, messages := c.group.Tables().ConfirmOffset(), c.group.Store()
	if rules != c.last.rules || messages.SegmentEnd(end) != messages.SegmentEnd(c.last.end) || c.oversize() {
		return true
	}
	since, general := time.Since(c.last.at), longestInterval
	if age := rules.age; age > 0 {
		general = min(general, age/10)
	}
	return since >= general || since >= rules.ages.shortest/10 && (end != c.last.end || !c.last.idle() || c.last.Outdated(c.cutoff))
}

// oversize reports whether the size limit could free a segment now.
func (c *cleaner) oversize() bool {
	f := c.group.Tables()
	first := f.Messages().MinOffset()
	end := f.Messages().SegmentEnd(first)
	limit := c.core.Settings().RetentionBytes
	if limit <= 0 || int64(f.ConfirmOffset()-first) <= limit || f.ConfirmOffset() < end {
		return false
	}
	return !c.copyingPaused() || f.Floor() >= end
}

func (c *cleaner) expire(ctx context.Context) error {
	if c.rules().keepsUnread {
		c.core.RefreshReaders(ctx)
	}
	if err := c.scan(ctx, 0); err != nil || c.last.idle() {
		return err
	}
	return c.trim(ctx, 0) // idle groups skip its entries
}

// refresh is needed because a new leader's replica may lack a topic's longer age, a timer or an offset,
// and its replica of the metadata a consumer group.
func (c *cleaner) refresh(ctx context.Context) error {
	if c.last.rules.keepsUnread {
		if err := c.core.Metadata.Refresh(ctx); err != nil {
			return err
		}
		c.core.RefreshReaders(ctx)
	}
	return c.group.Refresh(ctx)
}

// trim removes what has expired, and the overdue messages below release.
func (c *cleaner) trim(ctx context.Context, release store.LogOffset) error {
	if err := c.refresh(ctx); err != nil {
		return err
	}
	if err := c.scan(ctx, release); err != nil {
		return err
	}
	plan := c.last
	if plan.Moves {
		lost := c.find(plan, release)
		err := c.group.Do(&fsm.Expire{Trim: plan.Trim, Settings: plan.rules.version, Retentions: plan.rules.ages.version}, nil)
		if errors.Is(err, fsm.ErrSettingsChanged) || errors.Is(err, fsm.ErrRetentionChanged) {
			return nil // the change makes another scan due
		} else if err != nil {
			return err
		}
		c.add(lost)
		c.warn()
	}
	if plan.WithoutFloor > plan.Trim.MinOffset && (!c.copyingPaused() || release > plan.Trim.MinOffset) {
		return c.copyForward(ctx, plan.Trim.MinOffset)
	}
	return nil
}

// scan sets c.last.
func (c *cleaner) scan(ctx context.Context, release store.LogOffset) (err error) {
	rules := c.rules()
	c.last = scan{rules: rules, at: time.Now(), end: c.group.Tables().ConfirmOffset()}
	limits := c.limits(c.group, rules)
	limits.Release = release
	if c.last.Plan, err = c.group.Store().PlanTrim(ctx, limits); err != nil {
		c.last.Moves = true // so that it is soon tried again
		return err
	}
	c.overdue.Set(float64(max(c.last.end-c.last.Overdue, 0)))
	return nil
}

// copyForward copies the waiting messages out of one segment. If they were most of it, the copies would soon
// be copied again, pushing other messages out each time; so it pauses until as much again has been sent.
func (c *cleaner) copyForward(ctx context.Context, segment store.LogOffset) error {
	end := c.group.Store().SegmentEnd(segment)
	copied, err := c.group.Relocate(ctx, end)
	if 2*copied > int64(end-segment) {
		c.pauseOffset, c.pauseEnd = c.group.Tables().ConfirmOffset()+store.LogOffset(copied), time.Now().Add(longestPause)
		c.core.Logger.Warn("delayed or undecided messages fill the oldest segment, and keep the CommitLog from shrinking", "group", c.group.Name())
	}
	c.last.at = time.Time{}
	return err
}

func (c *cleaner) copyingPaused() bool {
	return c.group.Tables().ConfirmOffset() < c.pauseOffset && time.Now().Before(c.pauseEnd)
}
