package history

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Delivery is a message in the answer to a pop, and what its consumer then did.
type Delivery struct {
	Call
	Queue Queue
	Seen
	Invisible time.Duration
	// Change asked for the invisible time Changed, and Ack came after it. Each has no outcome if it was not tried.
	Change, Ack Call
	Changed     time.Duration
}

func (d Delivery) String() string {
	text := fmt.Sprintf("pop %d of %v from %v, offset %d, invisible for %v: %v", d.Retries+1, d.Message, d.Queue, d.Offset, d.Invisible, d.Call)
	if d.Change.Outcome != "" {
		text += fmt.Sprintf("; change to %v: %v", d.Changed, d.Change)
	}
	if d.Ack.Outcome != "" {
		text += fmt.Sprint("; acknowledgement: ", d.Ack)
	}
	return text
}

// hiddenUntil returns the earliest time at which the message may be visible again.
func (d Delivery) hiddenUntil() time.Duration {
	until, changed := d.Start+d.Invisible, d.Change.Start+d.Changed
	switch d.Change.Outcome {
	case OK:
		return changed
	case Unknown:
		return min(until, changed)
	}
	return until
}

// judgeRedeliveries orders a stored message's deliveries by their counts. A count is missing where an answer was lost.
// With repeatable, an acknowledgement also succeeds if that of a later delivery came first.
func (r *Report) judgeRedeliveries(deliveries []Delivery, slack time.Duration, repeatable bool) {
	slices.SortStableFunc(deliveries, func(a, b Delivery) int { return cmp.Compare(a.Retries, b.Retries) })
	for i := 1; i < len(deliveries); i++ {
		before, d := deliveries[i-1], deliveries[i]
		cameFirst := func(later Delivery) bool { return later.Ack.MayHaveActed() && later.Ack.Start <= before.Ack.End }
		switch {
		case before.Retries == d.Retries:
			r.Violate(PoppedTwice, before, d)
		case before.Ack.Outcome == OK && (!repeatable || !slices.ContainsFunc(deliveries[i:], cameFirst)):
			r.Violate(PoppedAfterAck, before, d)
		case d.End+slack+time.Millisecond < before.hiddenUntil(): // the broker counts in whole milliseconds
			r.Violate(PoppedEarly, before, d)
		}
	}
}

func (r *Report) judgePops(h *History) {
	acknowledged, last := map[Message]bool{}, map[Message]any{}
	for _, deliveries := range groupBy(h.Deliveries, func(d Delivery) position { return position{d.Queue, d.Offset} }) {
		r.judgeRedeliveries(deliveries, h.ClockSlack, false)
		for _, d := range deliveries {
			acknowledged[d.Message], last[d.Message] = acknowledged[d.Message] || d.Ack.MayHaveActed(), d
		}
	}
	expiredBelow := h.expiredBelow()
	for _, s := range h.Sends {
		first, read := expiredBelow[s.Queue]
		if read && slices.Contains(h.Popped, s.Queue) && s.Plain() && s.Outcome == OK && s.Offset >= first && !acknowledged[s.Message] {
			r.Violate(NotPopped, s, cmp.Or(last[s.Message], "no pop returned it"))
		}
	}
}
