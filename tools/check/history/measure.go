package history

import (
	"cmp"
	"slices"
	"time"
)

const (
	// shortestOutage is how long a broker name must leave all sends unacknowledged for that to be listed.
	shortestOutage = 500 * time.Millisecond
	// A timeline has intervals of shortestInterval, or of a multiple that keeps them to mostIntervals.
	shortestInterval = 250 * time.Millisecond
	mostIntervals    = 480
)

// Latency is that of successful calls, in milliseconds.
type Latency struct {
	P50 float64 `json:"p50Ms"`
	P99 float64 `json:"p99Ms"`
	Max float64 `json:"maxMs"`
}

// CallStats sums up one kind of request.
type CallStats struct {
	Kind    string `json:"kind"`
	OK      int    `json:"ok"`
	Refused int    `json:"refused"`
	Unsent  int    `json:"unsent"`
	Unknown int    `json:"unknown"`
	Latency
}

// Interval sums up the sends that were acknowledged in a span.
type Interval struct {
	Span
	PerSecond float64 `json:"perSecond"`
	Latency
}

func (r *Report) measure(h *History) {
	calls := map[string][]Call{}
	for _, s := range h.Sends {
		calls["send"] = append(calls["send"], s.Call)
	}
	for _, d := range h.Decisions {
		calls["verdict"] = append(calls["verdict"], d.Call)
	}
	for _, p := range h.Pulls {
		calls["pull"] = append(calls["pull"], p.Call)
	}
	for _, o := range h.Offsets {
		calls["offset"] = append(calls["offset"], o.Call)
	}
	for _, kind := range []string{"send", "verdict", "pull", "offset"} {
		r.Calls = append(r.Calls, sumUp(kind, calls[kind]))
	}
	for _, sends := range groupBy(h.Sends, func(s Send) string { return s.Queue.Broker }) {
		r.Outages = append(r.Outages, outages(sends)...)
	}
	slices.SortFunc(r.Outages, func(a, b Event) int { return cmp.Compare(a.Start, b.Start) })
	r.Timeline = timeline(calls["send"])
}

func sumUp(kind string, calls []Call) CallStats {
	counts := map[Outcome]int{}
	var lengths []time.Duration
	for _, c := range calls {
		if counts[c.Outcome]++; c.Outcome == OK {
			lengths = append(lengths, c.Length())
		}
	}
	stats := CallStats{Kind: kind, OK: counts[OK], Refused: counts[Refused], Unsent: counts[Unsent], Unknown: counts[Unknown]}
	if slices.Sort(lengths); len(lengths) > 0 {
		rank := func(percent int) float64 {
			return float64(lengths[(len(lengths)*percent+99)/100-1].Microseconds()) / 1000
		}
		stats.Latency = Latency{rank(50), rank(99), rank(100)}
	}
	return stats
}

// outages finds the spans in which one broker name was asked, and acknowledged nothing.
func outages(sends []Send) (found []Event) {
	var acknowledged time.Duration
	asked := sends[0].Start
	for i, s := range sends {
		asked = min(asked, s.Start)
		if s.Outcome != OK && i < len(sends)-1 {
			continue
		}
		if span := (Span{max(asked, acknowledged), s.End}); span.Length() >= shortestOutage {
			found = append(found, Event{span, s.Queue.Broker})
		}
		acknowledged, asked = s.End, sends[min(i+1, len(sends)-1)].Start
	}
	return found
}

func timeline(sends []Call) (intervals []Interval) {
	if len(sends) == 0 {
		return nil
	}
	step := (sends[len(sends)-1].End / mostIntervals).Truncate(shortestInterval) + shortestInterval
	for span := (Span{0, step}); len(sends) > 0; span = (Span{span.End, span.End + step}) {
		n := 0
		for n < len(sends) && sends[n].End < span.End {
			n++
		}
		stats := sumUp("", sends[:n])
		intervals, sends = append(intervals, Interval{span, float64(stats.OK) / step.Seconds(), stats.Latency}), sends[n:]
	}
	return intervals
}
