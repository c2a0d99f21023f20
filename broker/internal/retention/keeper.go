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
	// longestRest is the longest that copying waiting messages pauses after it has freed little.
	longestRest = time.Hour
)

// keeper applies retention in one group.
type keeper struct {
	*service
	*losses
	group   *core.Group
	overdue prometheus.Gauge
	survey  survey

	last      search // zero if there is none to go by
	diskCheck time.Time
	warned    time.Time
	// No waiting message is copied until the CommitLog reaches restOffset, or it is restEnd.
	restOffset store.LogOffset
	restEnd    time.Time
}

// search is one look at all of a group's queues.
type search struct {
	store.Plan
	rules rules
	at    time.Time
	end   store.LogOffset
}

// idle reports whether the search found nothing to do.
func (s *search) idle() bool { return !s.Moves && s.Unfloored <= s.Trim.MinOffset }

func newKeeper(s *service, g *core.Group) *keeper {
	return &keeper{service: s, group: g, losses: newLosses(g, s.lostMessages), overdue: s.overdueBytes.WithLabelValues(g.Name())}
}

func (k *keeper) tend(ctx context.Context) {
	k.disk.observe(k.core.Groups())
	k.warn()
	if !k.group.IsLeader() {
		k.last = search{}
		k.overdue.Set(0)
		return
	}
	var err error
	if k.due() {
		err = k.expire(ctx)
	}
	err = errors.Join(err, k.relieveDisk(ctx))
	if err != nil && ctx.Err() == nil && k.group.IsLeader() && time.Since(k.warned) >= time.Minute {
		k.warned = time.Now()
		k.core.Logger.Warn("retention has to wait", "group", k.group.Name(), "error", err)
	}
}

// due reports whether a search could find something. It looks at no queue. Messages go within a
// tenth of the shortest age.
func (k *keeper) due() bool {
	rules, _ := k.rulesOf(k.group)
	end, messages := k.group.Tables().ConfirmOffset(), k.group.Store()
	if rules != k.last.rules || messages.SegmentEnd(end) != messages.SegmentEnd(k.last.end) || k.oversize() {
		return true
	}
	since, general := time.Since(k.last.at), longestInterval
	if age := rules.age; age > 0 {
		general = min(general, age/10)
	}
	return since >= general || since >= rules.ages.shortest/10 && (end != k.last.end || !k.last.idle() || k.last.Outdated(k.cutoff))
}

// oversize reports whether the size limit could free a segment now.
func (k *keeper) oversize() bool {
	f := k.group.Tables()
	first := f.Messages().MinOffset()
	end := f.Messages().SegmentEnd(first)
	limit := k.core.Settings().RetentionBytes
	if limit <= 0 || int64(f.ConfirmOffset()-first) <= limit || f.ConfirmOffset() < end {
		return false
	}
	return !k.resting() || f.Floor() >= end
}

func (k *keeper) expire(ctx context.Context) error {
	if err := k.search(ctx, 0); err != nil || k.last.idle() {
		return err
	}
	return k.trim(ctx, 0) // idle groups skip its entries
}

// refresh is needed because a new leader's replica may lack a topic's longer age, a timer or an offset,
// and the metadata's a consumer group.
func (k *keeper) refresh(ctx context.Context) error {
	if k.last.rules.sparesUnread {
		if err := k.core.Metadata.Refresh(ctx); err != nil {
			return err
		}
	}
	return k.group.Refresh(ctx)
}

// trim removes what has expired, and the overdue messages below release.
func (k *keeper) trim(ctx context.Context, release store.LogOffset) error {
	if err := k.refresh(ctx); err != nil {
		return err
	}
	if err := k.search(ctx, release); err != nil {
		return err
	}
	plan := k.last
	if plan.Moves {
		lost := k.find(plan, release)
		err := k.group.Do(&fsm.Expire{Trim: plan.Trim, Settings: plan.rules.version, Retentions: plan.rules.ages.version}, nil)
		if errors.Is(err, fsm.ErrSettingsChanged) || errors.Is(err, fsm.ErrRetentionChanged) {
			return nil // the change makes another search due
		} else if err != nil {
			return err
		}
		k.add(lost)
		k.warn()
	}
	if plan.Unfloored > plan.Trim.MinOffset && (!k.resting() || release > plan.Trim.MinOffset) {
		return k.unpin(ctx, plan.Trim.MinOffset)
	}
	return nil
}

// search sets k.last.
func (k *keeper) search(ctx context.Context, release store.LogOffset) (err error) {
	rules, _ := k.rulesOf(k.group)
	k.last = search{rules: rules, at: time.Now(), end: k.group.Tables().ConfirmOffset()}
	limits := k.limits(k.group, rules)
	limits.Release = release
	if k.last.Plan, err = k.group.Store().PlanTrim(ctx, limits); err != nil {
		k.last.Moves = true // so that it is soon tried again
		return err
	}
	k.overdue.Set(float64(max(k.last.end-k.last.Overdue, 0)))
	return nil
}

// unpin copies the waiting messages out of one segment. If they were most of it, the copies would soon
// be copied again, pushing other messages out each time; so it rests until as much again has been sent.
func (k *keeper) unpin(ctx context.Context, segment store.LogOffset) error {
	end := k.group.Store().SegmentEnd(segment)
	copied, err := k.group.Relocate(ctx, end)
	if 2*copied > int64(end-segment) {
		k.restOffset, k.restEnd = k.group.Tables().ConfirmOffset()+store.LogOffset(copied), time.Now().Add(longestRest)
		k.core.Logger.Warn("delayed or undecided messages fill the oldest segment, and keep the CommitLog from shrinking", "group", k.group.Name())
	}
	k.last.at = time.Time{}
	return err
}

func (k *keeper) resting() bool {
	return k.group.Tables().ConfirmOffset() < k.restOffset && time.Now().Before(k.restEnd)
}
