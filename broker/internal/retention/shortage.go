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
	if len(d.samples) == 0 {
		return nil, false
	}
	return d.samples[0].unlinked, time.Since(d.samples[0].at) >= unlinkLag
}

// heldByWaiting reports whether copying waiting messages forward would free the oldest segment.
func (c *cleaner) heldByWaiting() bool {
	return c.last.QueuesFrom > c.last.Trim.MinOffset && !c.copyingPaused()
}

// freeDiskSpace frees what costs no message, and then gives up this group's share of the overdue ones
// that must go for the disks' sake. Each leader works out the shares of all the groups on the same short disks.
func (c *cleaner) freeDiskSpace(ctx context.Context) error {
	if _, ok := c.disk.lagged(); !ok || c.last.Overdue >= c.last.end && !c.heldByWaiting() || time.Now().Before(c.diskCheck) {
		return nil
	}
	c.diskCheck = time.Now().Add(diskInterval - tick/2)
	short, sharing := c.core.Capacity.Shortage(ctx, c.group.Index())
	if short == 0 {
		return nil
	}
	if err := c.expire(ctx); err != nil {
		return err
	}
	if c.heldByWaiting() {
		return c.copyForward(ctx, c.last.Trim.MinOffset)
	}
	began := time.Now()
	asking, cancel := context.WithTimeout(ctx, planTimeout)
	defer cancel()
	// A group that cannot tell gives nothing, and the others make up for it.
	parts, err := c.offers.Over(asking, slices.DeleteFunc(slices.Clone(c.core.Brokers()), func(b *core.Broker) bool { return !slices.Contains(sharing, b.Index()) }), store.LogOffset(short))
	offers := slices.Concat(parts...)
	if !slices.ContainsFunc(offers, func(o offer) bool { return len(o.Segments) > 0 }) { // a disk may stay short for long with nothing to give
		c.diskCheck = c.diskCheck.Add(min(pauseFactor*time.Since(began), longestInterval))
		return err
	}
	// An offer tells only of what was freed in the last moments, and all of the above may have taken longer.
	still, _ := c.core.Capacity.Shortage(ctx, c.group.Index())
	if release := releaseOldest(offers, store.LogOffset(min(short, still)))[c.group.Index()]; release > 0 {
		return c.trim(ctx, release)
	}
	return err
}

// offer is what a group could do for short disks.
type offer struct {
	Group int
	// Freed is how many of its bytes go anyway, and may still count as used.
	Freed store.LogOffset
	// Segments are the oldest that only overdue messages keep.
	Segments []segment
}

type segment struct {
	Time     int64
	From, To store.LogOffset
}

// offersOf lists enough of each group's segments for so many bytes. It leaves out a group that this node has only just taken up.
func (s *service) offersOf(ctx context.Context, groups []*core.Group, bytes store.LogOffset) (offers []offer, _ error) {
	unlinked, ok := s.disk.lagged()
	groups = slices.DeleteFunc(slices.Clone(groups), func(g *core.Group) bool {
		_, watched := unlinked[g]
		return !ok || !watched
	})
	ranges := make([]reclaimable, len(groups))
	for i, g := range groups {
		ranges[i] = s.reclaimableOf(ctx, g)
	}
	for i, g := range groups {
		messages := g.Store()
		first := max(ranges[i].from, messages.MinOffset())
		o := offer{Group: g.Index()}
		for at := first; at < ranges[i].to && at-first < bytes; at = messages.SegmentEnd(at) {
			if begun, err := messages.SegmentTime(at); err == nil { // or else it has just gone, or goes with the next
				o.Segments = append(o.Segments, segment{begun, at, min(messages.SegmentEnd(at), ranges[i].to)})
			}
		}
		o.Freed = max(first, messages.MinOffset()) - unlinked[g]
		offers = append(offers, o)
	}
	return offers, nil
}

// reclaimable is the part of a group's CommitLog, [from, to), that only overdue messages keep. What lies
// before it goes anyway.
type reclaimable struct{ from, to store.LogOffset }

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
	return reclaimable{reach(lenient, lenient.Trim.MinOffset), reach(strict, max(strict.Trim.MinOffset, strict.WithoutFloor))}
}

// releaseOldest takes the oldest segment of all until the offers have given enough bytes, or everything. It
// returns, by the groups' indexes, the offset below which each gives up its overdue messages, or 0.
func releaseOldest(offers []offer, bytes store.LogOffset) map[int]store.LogOffset {
	for _, o := range offers {
		bytes -= o.Freed
	}
	for releases := map[int]store.LogOffset{}; ; {
		if offers = slices.DeleteFunc(offers, func(o offer) bool { return len(o.Segments) == 0 }); bytes <= 0 || len(offers) == 0 {
			return releases
		}
		slices.SortFunc(offers, func(a, b offer) int {
			return cmp.Or(cmp.Compare(a.Segments[0].Time, b.Segments[0].Time), a.Group-b.Group)
		})
		o := &offers[0]
		oldest := o.Segments[0]
		releases[o.Group], bytes, o.Segments = oldest.To, bytes-(oldest.To-oldest.From), o.Segments[1:]
	}
}
