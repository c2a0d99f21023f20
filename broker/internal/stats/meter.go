package stats

import "time"

// Key names a count: the messages stored in a topic, or with a Group, those that it has committed there.
type Key struct{ Topic, Group string }

// The sums over all topics, and over all consumer groups.
var (
	AllStored   = Key{Topic: "*"}
	AllConsumed = Key{Topic: "*", Group: "*"}
)

// Window is a span of time that ends with the latest sample.
type Window int

// The windows. Each is as long as its name says, and up to a twelfth more.
const (
	Minute Window = iota
	Hour
	Day
	windows
)

const marksPerWindow = 13

var spans = [windows]time.Duration{time.Minute, time.Hour, 24 * time.Hour}

// series is how far a count has risen since the meter began: now, and at each window's marks.
type series struct {
	latest, risen int64
	marks         [windows][marksPerWindow]int64
}

// meter follows the counts of one group.
type meter struct {
	series  map[Key]*series
	sampled time.Time
	marked  [windows][marksPerWindow]time.Time // newest first
	// midnights has the two sums at the start of today and of yesterday.
	midnights map[Key][2]int64
}

// add takes a sample, and returns how far the two sums rose.
func (m *meter) add(now time.Time, counts map[Key]int64) (stored, consumed int64) {
	first := m.series == nil
	if first {
		m.series, m.midnights = map[Key]*series{AllStored: {}, AllConsumed: {}}, map[Key][2]int64{}
	}
	for key := range m.series {
		if _, exists := counts[key]; !exists && key != AllStored && key != AllConsumed {
			delete(m.series, key)
		}
	}
	for key, count := range counts {
		s := m.series[key]
		if s == nil {
			// A consumer group may begin anywhere, so only a new topic counts from zero.
			if s = new(series); first || key.Group != "" {
				s.latest = count
			}
			m.series[key] = s
		}
		rise := max(0, count-s.latest)
		s.latest, s.risen = count, s.risen+rise
		if key.Group == "" {
			stored += rise
		} else {
			consumed += rise
		}
	}
	for key, rise := range map[Key]int64{AllStored: stored, AllConsumed: consumed} {
		if now.YearDay() != m.sampled.YearDay() {
			m.midnights[key] = [2]int64{m.series[key].risen, m.midnights[key][0]}
		}
		m.series[key].risen += rise
	}
	m.sampled = now
	for w := range windows {
		m.mark(w)
	}
	return stored, consumed
}

func (m *meter) mark(w Window) {
	times := &m.marked[w]
	if m.sampled.Sub(times[0]) < spans[w]/(marksPerWindow-1)-interval/2 {
		return
	}
	copy(times[1:], times[:])
	times[0] = m.sampled
	for _, s := range m.series {
		copy(s.marks[w][1:], s.marks[w][:])
		s.marks[w][0] = s.risen
	}
}

// Rise is how far a count rose in a window, or in the part of it for which this node has run.
type Rise struct {
	Sum       int64
	PerSecond float64
}

func (m *meter) rise(key Key, w Window) Rise {
	s, oldest := m.series[key], marksPerWindow-1
	for oldest > 0 && m.marked[w][oldest].IsZero() {
		oldest--
	}
	if s == nil {
		return Rise{}
	}
	sum := s.risen - s.marks[w][oldest]
	return Rise{sum, float64(sum) / max(m.sampled.Sub(m.marked[w][oldest]), time.Second).Seconds()}
}
