package retention

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/store"
)

const (
	// diskInterval is how often a leader that has something to give asks whether the disks are short.
	diskInterval = time.Second
	// unlinkLag is how much later than this node another may unlink an expired segment.
	unlinkLag = 3 * time.Second
	// planTimeout bounds the wait for a group whose queues are being rebuilt.
	planTimeout = 30 * time.Second
)

// unlinkHistory remembers how much this node had unlinked a moment ago. What has expired since may still count
// as used, here or on other nodes, and must not be freed twice.
type unlinkHistory struct {
	mu      sync.Mutex
	samples []sample // oldest first; only the first is older than unlinkLag
}

type sample struct {
	at       time.Time
	unlinked map[*core.Group]store.LogOffset
}

func (d *unlinkHistory) observe(groups []*core.Group) {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := sample{at: time.Now()}
	if len(d.samples) > 0 && now.at.Sub(d.samples[len(d.samples)-1].at) < tick/2 {
		return
	}
	now.unlinked = make(map[*core.Group]store.LogOffset, len(groups))
	for _, g := range groups {
		now.unlinked[g] = g.Store().OldestFile()
	}
	d.samples = append(d.samples, now)
	for len(d.samples) > 1 && now.at.Sub(d.samples[1].at) >= unlinkLag {
		d.samples = d.samples[1:]
	}
}

// lagged returns what had been unlinked unlinkLag ago, if the node ran then.
func (d *unlinkHistory) lagged() (unlinked map[*core.Group]store.LogOffset, ok bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.samples[0].unlinked, time.Since(d.samples[0].at) >= unlinkLag
}

// heldByWaiting reports whether copying waiting messages forward would free the oldest segment.
func (c *cleaner) heldByWaiting() bool {
	return c.last.QueuesFrom > c.last.Trim.MinOffset && !c.copyingPaused()
}

// freeDiskSpace frees what costs no message, and then gives up this group's share of the overdue ones
// that must go for the disks' sake. Each leader works out the shares of all its groups that are short, from its own replicas.
func (c *cleaner) freeDiskSpace(ctx context.Context) error {
	unlinked, ok := c.disk.lagged()
	if !ok || c.last.Overdue >= c.last.end && !c.heldByWaiting() || time.Now().Before(c.diskCheck) {
		return nil
	}
	c.diskCheck = time.Now().Add(diskInterval - tick/2)
	shortfalls := c.core.Capacity.Shortfalls(ctx)
	short := store.LogOffset(shortfalls[c.group.Index()])
	groups := slices.DeleteFunc(slices.Clone(c.core.Groups()), func(g *core.Group) bool {
		_, watched := unlinked[g]
		return shortfalls[g.Index()] == 0 || !watched
	})
	if !slices.Contains(groups, c.group) {
		return nil
	}
	if err := c.expire(ctx); err != nil {
		return err
	}
	if c.heldByWaiting() {
		return c.copyForward(ctx, c.last.Trim.MinOffset)
	}
	began := time.Now()
	ranges := make([]reclaimable, len(groups))
	for i, g := range groups {
		ranges[i] = c.reclaimableOf(ctx, g)
	}
	for i, g := range groups {
		ranges[i].from = max(ranges[i].from, g.Store().MinOffset())
		short -= ranges[i].from - unlinked[g]
	}
	own := &ranges[slices.Index(groups, c.group)]
	first := own.from
	err := releaseOldest(ranges, short)
	if err == nil && own.from > first {
		return c.trim(ctx, own.from)
	}
	// A disk may stay short for long with nothing to give.
	c.diskCheck = c.diskCheck.Add(min(pauseFactor*time.Since(began), longestInterval))
	return err
}

// segments is what releaseOldest needs of a store.
type segments interface {
	SegmentEnd(store.LogOffset) store.LogOffset
	SegmentTime(store.LogOffset) (int64, error)
}

// reclaimable is the part of a group's CommitLog, [from, to), that only overdue messages keep. What lies
// before it goes anyway.
type reclaimable struct {
	segments
	from, to store.LogOffset
}

// reclaimableOf gives an empty one for a group that cannot tell.
func (s *service) reclaimableOf(ctx context.Context, g *core.Group) reclaimable {
	ctx, cancel := context.WithTimeout(ctx, planTimeout)
	defer cancel()
	messages := g.Store()
	c, ok := s.cleaners.Load(g)
	if !ok { // it is only just being taken up, or has been released
		return reclaimable{}
	}
	limits := s.limits(g, c.(*cleaner).rules())
	lenient, err := messages.PlanTrim(ctx, limits)
	if err != nil {
		return reclaimable{}
	}
	limits.Unread = nil
	strict, err := messages.PlanTrim(ctx, limits)
	if err != nil {
		return reclaimable{}
	}
	reach := func(plan store.Plan, closed store.LogOffset) store.LogOffset {
		if plan.Needed == messages.ConfirmOffset() && g.Tables().WorthRolling() { // the open segment goes too
			return plan.Needed
		}
		return closed
	}
	return reclaimable{messages, reach(lenient, lenient.Trim.MinOffset), reach(strict, max(strict.Trim.MinOffset, strict.WithoutFloor))}
}

// releaseOldest advances the ranges' starts, the oldest segment first, until they have given enough bytes or all.
func releaseOldest(ranges []reclaimable, bytes store.LogOffset) error {
	times := make([]int64, len(ranges))
	var open []int
	enter := func(i int) (err error) {
		if s := ranges[i]; s.from < s.to {
			times[i], err = s.SegmentTime(s.from)
			open = append(open, i)
		}
		return err
	}
	for i := range ranges {
		if err := enter(i); err != nil {
			return err
		}
	}
	for bytes > 0 && len(open) > 0 {
		slices.SortFunc(open, func(a, b int) int { return cmp.Or(cmp.Compare(times[a], times[b]), cmp.Compare(a, b)) })
		i := open[0]
		next := min(ranges[i].SegmentEnd(ranges[i].from), ranges[i].to)
		open, bytes, ranges[i].from = open[1:], bytes-(next-ranges[i].from), next
		if err := enter(i); err != nil {
			return err
		}
	}
	return nil
}
