package retention

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/raftmq/raftmq/internal/nodeinfo"
	"github.com/raftmq/raftmq/internal/notation"
	"github.com/raftmq/raftmq/store"
)

// maxHolders bounds those that status names in a group.
const maxHolders = 5

// holderCache shares one look at a group's holders among all who ask.
type holderCache struct {
	running singleflight.Group
	last    atomic.Pointer[cachedHolders]
}

type cachedHolders struct {
	space *nodeinfo.Space
	until time.Time
}

// Space implements nodeinfo.Retention. If ctx ends first it gives the answer before, and the next call has this one.
func (c *cleaner) Space(ctx context.Context) *nodeinfo.Space {
	if last := c.holders.last.Load(); last == nil || time.Now().After(last.until) {
		done := c.holders.running.DoChan("", func() (any, error) {
			began := time.Now()
			space := c.findHolders()
			c.holders.last.Store(&cachedHolders{space, time.Now().Add(min(pauseFactor*time.Since(began), 10*time.Second))})
			return nil, nil
		})
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
	return cmp.Or(c.holders.last.Load(), &cachedHolders{}).space
}

func (c *cleaner) findHolders() *nodeinfo.Space {
	f := c.group.Tables()
	messages, holdings := f.Messages(), f.Messages().Holdings()
	if floor := f.Floor(); floor != store.NoFloor {
		holdings = append(holdings, store.Holding{Offset: floor, Messages: int64(f.TimerCount() + f.HalfCount())})
	}
	// Of those that hold the same segment, the one with most messages is the likeliest to have filled it.
	slices.SortFunc(holdings, func(a, b store.Holding) int {
		return cmp.Or(cmp.Compare(messages.SegmentStart(a.Offset), messages.SegmentStart(b.Offset)),
			cmp.Compare(b.Messages, a.Messages), cmp.Compare(a.Offset, b.Offset))
	})
	first, end := messages.MinOffset(), f.ConfirmOffset()
	space := &nodeinfo.Space{Bytes: int64(end - first)}
	for _, h := range holdings[:min(len(holdings), maxHolders)] {
		holder := nodeinfo.Holder{Topic: h.Topic, Messages: h.Messages, Bytes: int64(end - max(first, messages.SegmentStart(h.Offset)))}
		if h.Topic != "" {
			c.explain(&holder, h)
		}
		space.Holders = append(space.Holders, holder)
	}
	return space
}

// explain says why a topic's oldest message is still there.
func (c *cleaner) explain(holder *nodeinfo.Holder, h store.Holding) {
	rules := c.rules()
	own := rules.ages.byTopic[h.Topic]
	age := cmp.Or(own, rules.age, store.Forever)
	holder.Retention = notation.FormatRetention(age, notation.FormatDuration)
	if h.Time != store.UnknownTime {
		holder.Oldest = time.UnixMilli(h.Time).UTC()
	}
	if own != 0 || age == store.Forever || !rules.keepsUnread {
		return
	}
	if name, unread := (&readers{group: c.group}).slowest(h.Topic, h.Queue); unread <= h.At {
		holder.Unread, holder.Overdue = true, h.Time < c.cutoff(age)
		if !isCursor(name) {
			holder.ConsumerGroup = name
		}
	}
}
