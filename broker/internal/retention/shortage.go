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
	// spareTimeout bounds the wait for a group whose queues are being rebuilt.
	spareTimeout = 30 * time.Second
)

// disk remembers how much this node had unlinked a moment ago. What has expired since may still count
// as used, here or on other nodes, and must not be freed twice.
type disk struct {
	mu      sync.Mutex
	samples []sample // oldest first; only the first is older than unlinkLag
}

type sample struct {
	at       time.Time
	unlinked store.LogOffset // summed over the groups
}

func (d *disk) observe(groups []*core.Group) {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := sample{at: time.Now()}
	if len(d.samples) > 0 && now.at.Sub(d.samples[len(d.samples)-1].at) < tick/2 {
		return
	}
	for _, g := range groups {
		now.unlinked += g.Store().OldestFile()
	}
	d.samples = append(d.samples, now)
	for len(d.samples) > 1 && now.at.Sub(d.samples[1].at) >= unlinkLag {
		d.samples = d.samples[1:]
	}
}

// settled returns what had been unlinked unlinkLag ago, if the node ran then.
func (d *disk) settled() (unlinked store.LogOffset, ok bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.samples[0].unlinked, time.Since(d.samples[0].at) >= unlinkLag
}

// pinned reports whether copying waiting messages forward would free the oldest segment.
func (k *keeper) pinned() bool { return k.last.Unqueued > k.last.Trim.MinOffset && !k.resting() }

// relieveDisk frees what costs no message, and then gives up this group's share of the overdue ones
// that must go for the disks' sake. Each leader works out all shares from its own replicas.
func (k *keeper) relieveDisk(ctx context.Context) error {
	unlinked, ok := k.disk.settled()
	if !ok || k.last.Overdue >= k.last.end && !k.pinned() || time.Now().Before(k.diskCheck) {
		return nil
	}
	k.diskCheck = time.Now().Add(diskInterval - tick/2)
	short := store.LogOffset(k.core.Capacity.Shortfall(ctx))
	if short == 0 {
		return nil
	}
	if err := k.expire(ctx); err != nil {
		return err
	}
	if k.pinned() {
		return k.unpin(ctx, k.last.Trim.MinOffset)
	}
	began := time.Now()
	groups := k.core.Groups()
	spares := make([]spare, len(groups))
	for i, g := range groups {
		spares[i] = k.spareOf(ctx, g)
	}
	for i, g := range groups {
		spares[i].from = max(spares[i].from, g.Store().MinOffset())
		short -= spares[i].from
	}
	own := &spares[k.group.Index()]
	first := own.from
	err := giveOldest(spares, short+unlinked)
	if err == nil && own.from > first {
		return k.trim(ctx, own.from)
	}
	// A disk may stay short for long with nothing to give.
	k.diskCheck = k.diskCheck.Add(min(restFactor*time.Since(began), longestInterval))
	return err
}

// segments is what giveOldest needs of a store.
type segments interface {
	SegmentEnd(store.LogOffset) store.LogOffset
	SegmentTime(store.LogOffset) (int64, error)
}

// spare is the part of a group's CommitLog, [from, to), that only overdue messages keep. What lies
// before it goes anyway.
type spare struct {
	segments
	from, to store.LogOffset
}

// spareOf gives an empty one for a group that cannot tell.
func (s *service) spareOf(ctx context.Context, g *core.Group) spare {
	ctx, cancel := context.WithTimeout(ctx, spareTimeout)
	defer cancel()
	messages := g.Store()
	rules, ok := s.rulesOf(g)
	if !ok {
		return spare{}
	}
	limits := s.limits(g, rules)
	sparing, err := messages.PlanTrim(ctx, limits)
	if err != nil {
		return spare{}
	}
	limits.Unread = nil
	strict, err := messages.PlanTrim(ctx, limits)
	if err != nil {
		return spare{}
	}
	reach := func(plan store.Plan, closed store.LogOffset) store.LogOffset {
		if plan.Needed == messages.ConfirmOffset() && g.Tables().WorthRolling() { // the open segment goes too
			return plan.Needed
		}
		return closed
	}
	return spare{messages, reach(sparing, sparing.Trim.MinOffset), reach(strict, max(strict.Trim.MinOffset, strict.Unfloored))}
}

// giveOldest advances the spares' starts, the oldest segment first, until they have given enough bytes or all.
func giveOldest(spares []spare, bytes store.LogOffset) error {
	times := make([]int64, len(spares))
	var open []int
	enter := func(i int) (err error) {
		if s := spares[i]; s.from < s.to {
			times[i], err = s.SegmentTime(s.from)
			open = append(open, i)
		}
		return err
	}
	for i := range spares {
		if err := enter(i); err != nil {
			return err
		}
	}
	for bytes > 0 && len(open) > 0 {
		slices.SortFunc(open, func(a, b int) int { return cmp.Or(cmp.Compare(times[a], times[b]), cmp.Compare(a, b)) })
		i := open[0]
		next := min(spares[i].SegmentEnd(spares[i].from), spares[i].to)
		open, bytes, spares[i].from = open[1:], bytes-(next-spares[i].from), next
		if err := enter(i); err != nil {
			return err
		}
	}
	return nil
}
