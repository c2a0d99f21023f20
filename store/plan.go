package store

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"
)

const (
	// NoFloor is the Retention.Floor that keeps nothing.
	NoFloor LogOffset = math.MaxInt64
	// Forever is an age that no message reaches.
	Forever time.Duration = math.MaxInt64
)

// Retention is what to keep. A zero limit is no limit.
type Retention struct {
	// Cutoff returns the store time, in Unix ms, before which messages have reached an age.
	Cutoff   func(age time.Duration) int64
	MaxAge   time.Duration
	TopicAge map[string]time.Duration // takes the place of MaxAge
	// Unread, if set, returns the first message of a queue that someone has yet to read. From there on,
	// messages that have reached MaxAge are overdue: they stay unless they lie below Release.
	Unread   func(topic string, queue int32) QueueOffset
	Release  LogOffset
	MaxBytes int64     // of CommitLog, whatever the ages say; its newest segment always stays
	Floor    LogOffset // the oldest record that RecordAt must still find, or NoFloor
}

// Plan is the result of PlanTrim.
type Plan struct {
	Trim Trim
	// Moves says whether Trim changes anything.
	Moves bool
	// WithoutFloor is how far the limits would take Trim.MinOffset but for the floor: append the
	// records before it again to free their segments.
	WithoutFloor LogOffset
	// QueuesFrom is the first segment that a queue needs. Only the floor keeps those before it.
	QueuesFrom LogOffset
	// Needed is the oldest record that a queue or the floor keeps, or else the CommitLog's end.
	Needed LogOffset
	// Overdue is the oldest record that is kept only because it is unread, or NoFloor.
	Overdue LogOffset
	// Topics names those that Trim has queues of.
	Topics map[TopicID]string

	waiting map[time.Duration]int64 // for each age, the time of the oldest message that has yet to reach it
}

// Outdated reports whether a message that the plan keeps for its youth has since reached its age.
func (p *Plan) Outdated(cutoff func(age time.Duration) int64) bool {
	for age, time := range p.waiting {
		if time < cutoff(age) {
			return true
		}
	}
	return false
}

// PlanTrim computes, from what is confirmed, the Trim that applies r. Each queue loses its expired
// messages, and the CommitLog the segments before the oldest record that is left. The plan stays
// valid while records are appended and topics come and go.
func (s *Reader) PlanTrim(ctx context.Context, r Retention) (Plan, error) {
	// Restore moves the end before it replaces the queues, and the old ones say nothing of what lies between.
	if err := s.enter(); err != nil {
		return Plan{}, err
	}
	end, queues := s.log.Confirmed(), s.topics.queues()
	s.leave()
	confirmed := make([]QueueOffset, len(queues))
	for i, q := range queues {
		confirmed[i] = QueueOffset(q.max.Load())
	}
	if err := s.AwaitDispatched(ctx); err != nil {
		return Plan{}, err
	}
	current, floor := s.MinOffset(), s.log.SegmentStart(r.Floor)
	oversize := current
	if excess := end - LogOffset(r.MaxBytes); r.MaxBytes > 0 && excess > current {
		oversize = min(s.log.SegmentEnd(excess-1), s.log.SegmentStart(end))
	}
	p := planner{
		Reader: s, Retention: r, forced: min(oversize, floor), released: min(r.Release, floor), cutoffs: map[time.Duration]int64{},
		plan: Plan{Needed: end, Overdue: NoFloor, Topics: map[TopicID]string{}, waiting: map[time.Duration]int64{}},
	}
	for i, q := range queues {
		err := p.planQueue(q, confirmed[i])
		if err != nil && q.topic.deleted.Load() { // or replaced by Restore, so the next plan must tell
			p.plan.Needed, err = current, nil
		}
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return Plan{}, err
		}
	}
	plan := p.plan
	slices.SortFunc(plan.Trim.Queues, func(a, b QueueTrim) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Queue, b.Queue))
	})
	plan.QueuesFrom = s.log.SegmentStart(plan.Needed)
	plan.Needed, plan.Trim.MinOffset = min(plan.Needed, r.Floor), max(current, min(plan.QueuesFrom, floor))
	plan.Moves = plan.Trim.MinOffset > current || len(plan.Trim.Queues) > 0
	aged, err := p.agedUpTo(plan.Trim.MinOffset, plan.QueuesFrom)
	plan.WithoutFloor = max(aged, oversize, s.log.SegmentStart(r.Release))
	return plan, err
}

// planner is one run of PlanTrim.
type planner struct {
	*Reader
	Retention
	forced, released LogOffset // every message goes below the first, and overdue ones below the second
	cutoffs          map[time.Duration]int64
	plan             Plan
}

// cutoff gives one answer for each age throughout the plan.
func (p *planner) cutoff(age time.Duration) int64 {
	if age <= 0 || age == Forever {
		return math.MinInt64
	}
	cutoff, known := p.cutoffs[age]
	if !known {
		cutoff = p.Cutoff(age)
		p.cutoffs[age] = cutoff
	}
	return cutoff
}

// agedUpTo passes the segments in [from, to) that have reached MaxAge, as they have once the next one's
// first record has. Waiting records are worth copying out of those only.
func (p *planner) agedUpTo(from, to LogOffset) (LogOffset, error) {
	for ; from < to; from = p.log.SegmentEnd(from) {
		if time, err := p.SegmentTime(p.log.SegmentEnd(from)); err != nil || time >= p.cutoff(p.MaxAge) {
			return from, err
		}
	}
	return from, nil
}

// planQueue adds to the plan what q loses, and what it holds.
func (p *planner) planQueue(q *queue, confirmed QueueOffset) error {
	b := q.bounds()
	if b.Dispatched < confirmed {
		return rebuilding(q)
	}
	if b.Min == b.Dispatched {
		return nil
	}
	first, err := p.oldest(q, b.Min)
	if err != nil {
		return err
	}
	own := p.TopicAge[q.topic.name]
	age := cmp.Or(own, p.MaxAge)
	cutoff, unread := p.cutoff(age), b.Dispatched
	if first.time < cutoff && own == 0 && p.Unread != nil {
		unread = p.Unread(q.topic.name, q.id)
	}
	kept := func(m location) bool {
		return m.offset >= p.forced && (m.time >= cutoff || m.at >= unread && m.offset >= p.released)
	}
	if !kept(first) {
		if first, err = p.firstKept(q, b, kept); err != nil {
			return err
		}
		p.plan.Trim.Queues = append(p.plan.Trim.Queues, QueueTrim{q.topic.id, q.id, first.at})
		p.plan.Topics[q.topic.id] = q.topic.name
	}
	p.plan.Needed = min(p.plan.Needed, first.offset)
	if first.time < cutoff {
		p.plan.Overdue = min(p.plan.Overdue, first.offset)
	} else if oldest, known := p.plan.waiting[age]; age > 0 && age != Forever && (!known || first.time < oldest) {
		p.plan.waiting[age] = first.time
	}
	return nil
}

// firstKept searches q. If nothing is kept, the location is that of a message yet to come.
func (p *planner) firstKept(q *queue, b Bounds, kept func(location) bool) (location, error) {
	if err := p.enterQueue(q); err != nil {
		return location{}, err
	}
	defer p.leave()
	first := location{at: b.Dispatched, offset: NoFloor, time: UnknownTime}
	_, err := p.search(q, b, func(at QueueOffset, e Entry) (bool, error) {
		m, _, err := p.locate(q, at, e)
		if err != nil || !kept(m) {
			return false, err
		}
		first = m // each is before the last
		return true, nil
	})
	return first, err
}
