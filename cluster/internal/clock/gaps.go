package clock

import (
	"slices"
	"time"
)

const (
	// LongStop is the longest stop that a node believes when it has no other clock to ask.
	LongStop = 10 * time.Minute
	maxGaps  = 64
)

// Gap is a stretch that the clock skipped. Nobody has confirmed that so much time passed.
type Gap struct{ From, To time.Time }

// gaps are in order. They are never changed in place.
type gaps []Gap

// step returns the gaps after the time has been set from one value to another.
func (g gaps) step(from, to time.Time) gaps {
	if agree(from, to) {
		return g
	}
	var next gaps
	for _, gap := range append(slices.Clip(g), Gap{from, to}) {
		if gap.To.After(to) {
			gap.To = to
		}
		if gap.To.Sub(gap.From) > Tolerance {
			next = append(next, gap)
		}
	}
	if len(next) > maxGaps {
		next[1].From = next[0].From // this discounts more, never less
		next = next[1:]
	}
	return next
}

// undoneBy reports whether a clock that shows t has gone back on the latest gap.
func (g gaps) undoneBy(t time.Time) bool {
	if len(g) == 0 {
		return false
	}
	last := g[len(g)-1]
	return t.After(last.From.Add(-Tolerance)) && t.Before(last.To)
}

// Cutoff returns the time before which anything is surely older than age. Gaps do not count as age.
func (c *Clock) Cutoff(age time.Duration) time.Time {
	s := c.state.Load()
	cutoff := s.now(c.source()).Add(-age)
	for _, gap := range slices.Backward(s.gaps) {
		if cutoff.Before(gap.To) {
			cutoff = cutoff.Add(-gap.To.Sub(gap.From))
		}
	}
	return cutoff
}

// Memory is what a Clock needs from the node's last run.
type Memory struct {
	Seen time.Time // the last time at which the node is known to have run; zero for a new one
	Gaps []Gap
}

// Memory returns what to store for Resume. It should be stored several times in a LongStop.
func (c *Clock) Memory() Memory {
	s := c.state.Load()
	return Memory{Seen: s.now(c.source()), Gaps: s.gaps}
}

// Resume takes up from the last run. Call it before the first Compare.
func (c *Clock) Resume(m Memory) {
	if m.Seen.IsZero() {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	next := *c.state.Load()
	now := next.now(c.source())
	next.gaps = m.Gaps
	stop := now.Sub(m.Seen)
	if stop < -Tolerance {
		next.confidence = Doubtful
	}
	if stop < 0 || stop > LongStop {
		next.gaps = next.gaps.step(m.Seen, now)
	}
	c.state.Store(&next)
}
