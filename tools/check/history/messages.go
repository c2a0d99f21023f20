package history

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// messageHistory is all that is known of one message.
type messageHistory struct {
	sends     []Send
	decisions []Decision
	copies    []observation
}

// judgeMessages compares what was asked for each message with what was stored.
func (r *Report) judgeMessages(h *History, copies []observation) {
	histories := map[Message]*messageHistory{}
	var inOrder []*messageHistory
	for _, sends := range groupBy(h.Sends, func(s Send) Message { return s.Message }) {
		f := &messageHistory{sends: sends}
		histories[sends[0].Message], inOrder = f, append(inOrder, f)
	}
	for _, d := range h.Decisions {
		histories[d.Message].decisions = append(histories[d.Message].decisions, d)
	}
	for _, c := range copies {
		if f := histories[c.message]; f != nil && f.sends[0].Queue == c.queue {
			f.copies = append(f.copies, c)
		} else {
			r.Violate(Phantom, c, "nobody sent it to that queue")
		}
	}
	expiredBelow := h.expiredBelow()
	for _, offset := range expiredBelow {
		r.Expired += offset
	}
	for _, f := range inOrder {
		if first, read := expiredBelow[f.sends[0].Queue]; read || len(f.copies) > 0 {
			r.judgeMessage(f, first, h.ClockSlack)
		}
	}
	r.judgeOrder(h.Sends)
}

// expiredBelow returns where each queue starts in the end, if it could be read.
func (h *History) expiredBelow() map[Queue]int64 {
	starts := map[Queue]int64{}
	for _, scan := range h.Scans {
		if scan.Outcome == OK {
			starts[scan.Queue] = max(starts[scan.Queue], scan.Min)
		}
	}
	return starts
}

func (r *Report) judgeMessage(f *messageHistory, expiredBelow int64, slack time.Duration) {
	first, last := f.sends[0], f.sends[len(f.sends)-1]
	requests := func() []any { return append(asEvidence(f.sends), asEvidence(f.decisions)...) }
	owed, allowed := f.bounds()
	switch {
	case len(f.copies) == 0 && owed && last.Plain() && last.Offset < expiredBelow:
		r.Violate(Undelivered, last, fmt.Sprint("the queue now starts at offset ", expiredBelow))
	case len(f.copies) == 0 && owed:
		r.Violate(Lost, append(requests(), "no pull returned it")...)
	case len(f.copies) > 0 && allowed == 0:
		r.Violate(Phantom, append(requests(), f.copies[0])...)
	case len(f.copies) > allowed:
		r.Violate(Duplicate, append(requests(), asEvidence(f.copies)...)...)
	}
	if len(f.copies) == 0 {
		return
	}
	r.Delivered++
	r.Duplicates += len(f.copies) - 1
	if first.Delay > 0 {
		r.Timers++
		if f.copies[0].at+slack < first.Start+first.Delay {
			r.Violate(Early, first, fmt.Sprint("its delay was ", first.Delay), f.copies[0])
		}
	}
}

// bounds returns whether the message must be delivered, and how many copies the client's own requests explain.
func (f *messageHistory) bounds() (owed bool, allowed int) {
	for _, s := range f.sends {
		owed = owed || s.Outcome == OK
		if s.MayHaveActed() {
			allowed++
		}
	}
	if !f.sends[0].Half {
		return owed, allowed
	}
	// A commit of an acknowledged half is rightly refused only if an earlier commit stands.
	answered := slices.ContainsFunc(f.decisions, func(d Decision) bool { return d.Commit && (d.Outcome == OK || d.Outcome == Refused) })
	if !slices.ContainsFunc(f.decisions, func(d Decision) bool { return d.Commit && d.MayHaveActed() }) {
		allowed = 0
	}
	return owed && answered, min(allowed, 1)
}

// judgeOrder leaves out attempts with an unknown outcome, which may land at any later time.
func (r *Report) judgeOrder(sends []Send) {
	latest := map[int]Send{}
	for _, s := range slices.SortedStableFunc(slices.Values(sends), func(a, b Send) int { return cmp.Compare(a.Message.Number, b.Message.Number) }) {
		if !s.Plain() || s.Outcome != OK {
			continue
		}
		if before, known := latest[s.Message.Producer]; known && s.Offset < before.Offset {
			r.Violate(Reordered, before, s)
		}
		latest[s.Message.Producer] = s
	}
	if len(latest) == 0 {
		r.Violate(Idle, fmt.Sprint(len(sends), " were tried"))
	}
}
