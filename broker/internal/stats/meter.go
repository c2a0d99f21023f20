package stats

import (
	"maps"
	"slices"
	"time"
)

// Window is a span of time that ends with the latest sample.
type Window int

// The windows. Each is as long as its name says, and up to a twelfth more.
const (
	TenSeconds Window = iota
	Minute
	TenMinutes
	Hour
	Day
	windows
)

const (
	boundariesPerWindow = 13
	// maxKeys bounds the figures of topics and consumer groups that a meter keeps, which are those
	// that rose in the last day. Further ones count only in the sums.
	maxKeys = 250_000
)

var spans = [windows]time.Duration{10 * time.Second, time.Minute, 10 * time.Minute, time.Hour, 24 * time.Hour}

// boundary is a sample at which a window may begin. Samples are numbered from 1.
type boundary struct {
	sample int64
	time   time.Time
}

// step is how far a count rose between two boundaries, and the latest sample in which it did.
type step struct{ sample, rise int64 }

// Total is how far a sum has risen since this node started: now, and at the start of today and of yesterday.
type Total struct{ Now, Today, Yesterday int64 }

// meter follows the figures of one group. A sample is an add for each that has risen, and an end.
type meter struct {
	// steps has only those that have risen, so that a figure that stands still costs nothing. They are oldest first.
	steps  map[Key][]step
	totals [figures]Total

	sample     int64 // the one under way
	risen      counts
	sampled    time.Time
	byWindow   [windows][]boundary // oldest first
	boundaries []int64             // the samples of all those, sorted
}

func newMeter() *meter { return &meter{steps: map[Key][]step{}, sample: 1} }

// add raises a figure, and with it its sum.
func (m *meter) add(key Key, rise int64) {
	if rise <= 0 {
		return
	}
	m.risen[key.Figure] += rise
	if steps, kept := m.steps[key]; key.Topic != "" && key.Figure < Sent && (kept || len(m.steps) < maxKeys) {
		m.steps[key] = m.withStep(steps, rise)
	}
}

// forget drops figures of topics and consumer groups. They stay in the sums.
func (m *meter) forget(gone func(Key) bool) {
	maps.DeleteFunc(m.steps, func(key Key, _ []step) bool { return key.Topic != "" && gone(key) })
}

// withStep adds a rise in this sample. It drops the steps that no window has, and joins those that
// no boundary divides, so there are never more steps than boundaries.
func (m *meter) withStep(steps []step, rise int64) []step {
	steps = append(steps, step{m.sample, rise})
	kept, passed := steps[:0], 0
	for _, s := range steps {
		before := passed
		for passed < len(m.boundaries) && m.boundaries[passed] < s.sample {
			passed++
		}
		if passed > before {
			kept = append(kept, s)
		} else if last := len(kept) - 1; last >= 0 {
			kept[last] = step{s.sample, kept[last].rise + s.rise}
		}
	}
	return kept
}

// end completes a sample, and returns how fast messages were stored and delivered since the one before.
func (m *meter) end(now time.Time) (stored, delivered float64) {
	for figure, rise := range m.risen {
		t, sum := &m.totals[figure], Key{Figure: Figure(figure)}
		if now.YearDay() != m.sampled.YearDay() {
			t.Today, t.Yesterday = t.Now, t.Today
		}
		if t.Now += rise; rise > 0 {
			m.steps[sum] = m.withStep(m.steps[sum], rise)
		}
	}
	m.addBoundaries(now)
	if now.Hour() != m.sampled.Hour() {
		maps.DeleteFunc(m.steps, func(_ Key, steps []step) bool {
			return len(steps) == 0 || steps[len(steps)-1].sample <= m.boundaries[0]
		})
	}
	seconds := max(now.Sub(m.sampled), time.Second).Seconds()
	stored, delivered = float64(m.risen[Stored])/seconds, float64(m.risen[Delivered])/seconds
	m.sample, m.sampled, m.risen = m.sample+1, now, counts{}
	return stored, delivered
}

// addBoundaries lets those windows begin at this sample whose last boundary is old enough.
func (m *meter) addBoundaries(now time.Time) {
	m.boundaries = m.boundaries[:0]
	for w, window := range m.byWindow {
		parts := min(boundariesPerWindow-1, int(spans[w]/interval))
		if len(window) == 0 || now.Sub(window[len(window)-1].time) >= spans[w]/time.Duration(parts)-interval/2 {
			m.byWindow[w] = append(window[max(0, len(window)-parts):], boundary{m.sample, now})
		}
		for _, k := range m.byWindow[w] {
			m.boundaries = append(m.boundaries, k.sample)
		}
	}
	slices.Sort(m.boundaries)
}

// Rise is how far a figure rose in a window, or in the part of it for which this node has run.
type Rise struct {
	Sum       int64
	PerSecond float64
}

func (m *meter) rise(key Key, w Window) Rise {
	if len(m.byWindow[w]) == 0 {
		return Rise{}
	}
	start, sum := m.byWindow[w][0], int64(0)
	for _, s := range m.steps[key] {
		if s.sample > start.sample {
			sum += s.rise
		}
	}
	return Rise{sum, float64(sum) / max(m.sampled.Sub(start.time), time.Second).Seconds()}
}
