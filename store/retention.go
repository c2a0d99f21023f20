package store

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/internal/record"
)

// Trim is a decision of retention. It must come from PlanTrim, which sees to it
// that no queue is left pointing below MinOffset.
type Trim struct {
	MinOffset LogOffset
	Queues    []QueueTrim
}

// QueueTrim is a queue's new minimum.
type QueueTrim struct {
	Topic TopicID
	Queue int32
	Min   QueueOffset
}

// Fields implements codec.Value.
func (t *Trim) Fields(c *codec.Coder) {
	codec.Int(c, &t.MinOffset)
	codec.Slice(c, &t.Queues, codec.Struct)
}

// Fields implements codec.Value.
func (t *QueueTrim) Fields(c *codec.Coder) {
	codec.Int(c, &t.Topic)
	codec.Int(c, &t.Queue)
	codec.Int(c, &t.Min)
}

// Trim moves minimums: never backwards, a queue's not past its end, and the
// CommitLog's only to the start of a segment. Files go after Checkpointed.
func (s *Store) Trim(trim Trim) {
	byID := make(map[TopicID]*topic, len(s.topics.byName))
	for _, t := range s.topics.byName {
		byID[t.id] = t
	}
	for _, move := range trim.Queues {
		if t := byID[move.Topic]; t != nil && t.queues[move.Queue] != nil {
			q := t.queues[move.Queue]
			q.min.Store(int64(max(q.first(), min(move.Min, q.next))))
		}
	}
	s.minOffset.Store(int64(max(s.MinOffset(), s.log.SegmentStart(min(trim.MinOffset, s.log.End())))))
	s.progress.nudge()
}

// SegmentEnd returns where the segment after that of an offset starts.
func (s *Store) SegmentEnd(offset LogOffset) LogOffset { return s.log.SegmentEnd(offset) }

// NoFloor is the Retention.Floor that keeps nothing.
const NoFloor LogOffset = math.MaxInt64

// Retention is what to keep. A zero limit is no limit.
type Retention struct {
	Now      int64 // Unix milliseconds
	MaxAge   time.Duration
	TopicAge map[string]time.Duration // counts where MaxAge is longer, or 0
	MaxBytes int64                    // of CommitLog; its newest segment always stays
	Floor    LogOffset                // the oldest record that RecordAt must still find, or NoFloor
}

// Plan is the result of PlanTrim.
type Plan struct {
	Trim Trim
	// Moves says whether Trim changes anything.
	Moves bool
	// Unfloored is what Trim.MinOffset would be but for the floor: append the
	// records before it again to free their segments.
	Unfloored LogOffset
	// Topics names those that Trim has queues of.
	Topics map[TopicID]string
}

// PlanTrim computes, from what is confirmed, the Trim that applies r. The plan
// stays valid while records are appended and topics come and go.
func (s *Store) PlanTrim(ctx context.Context, r Retention) (Plan, error) {
	end, queues := s.log.Confirmed(), s.topics.queues()
	slices.SortFunc(queues, func(a, b *queue) int {
		return cmp.Or(cmp.Compare(a.topic.id, b.topic.id), cmp.Compare(a.id, b.id))
	})
	confirmed := make([]QueueOffset, len(queues))
	for i, q := range queues {
		confirmed[i] = q.bounds().Max
	}
	current := s.MinOffset()
	unfloored, err := s.planMinOffset(r, end)
	if err != nil {
		return Plan{}, err
	}
	plan := Plan{Trim: Trim{MinOffset: max(current, min(unfloored, s.log.SegmentStart(r.Floor)))}, Unfloored: unfloored, Topics: map[TopicID]string{}}
	if err := s.AwaitDispatched(ctx); err != nil {
		return Plan{}, err
	}
	for i, q := range queues {
		first, err := s.planQueue(q, confirmed[i], plan.Trim.MinOffset, r.cutoff(r.TopicAge[q.topic.name]))
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return Plan{}, err
		}
		if first > q.first() {
			plan.Trim.Queues = append(plan.Trim.Queues, QueueTrim{q.topic.id, q.id, first})
			plan.Topics[q.topic.id] = q.topic.name
		}
	}
	plan.Moves = plan.Trim.MinOffset > current || len(plan.Trim.Queues) > 0
	return plan, nil
}

// cutoff returns the store time before which a topic's messages have expired.
func (r Retention) cutoff(topicAge time.Duration) int64 {
	cutoff := int64(math.MinInt64)
	for _, age := range [...]time.Duration{r.MaxAge, topicAge} {
		if age > 0 {
			cutoff = max(cutoff, r.Now-age.Milliseconds())
		}
	}
	return cutoff
}

// planMinOffset lets a segment expire once the first record of a later one has.
func (s *Store) planMinOffset(r Retention, end LogOffset) (LogOffset, error) {
	first := s.MinOffset()
	if excess := end - LogOffset(r.MaxBytes); r.MaxBytes > 0 && excess > first {
		first = min(s.log.SegmentEnd(excess-1), s.log.SegmentStart(end))
	}
	for next := s.log.SegmentEnd(first); next < end; next = s.log.SegmentEnd(next) {
		opening, err := s.RecordAt(next)
		if errors.Is(err, ErrCorrupt) {
			continue
		} else if err != nil {
			return 0, err
		}
		if opening.StoreTime() >= r.cutoff(0) {
			break
		}
		first = next
	}
	return first, nil
}

// planQueue returns the first of q's messages that is at or after minOffset and
// cutoff. A damaged record goes by its offset alone, so as not to block retention.
func (s *Store) planQueue(q *queue, confirmed QueueOffset, minOffset LogOffset, cutoff int64) (QueueOffset, error) {
	if err := s.enter(); err != nil {
		return 0, err
	}
	defer s.leave()
	switch live := s.topics.queue(q.topic.name, q.id); {
	case live == nil || live.topic.id != q.topic.id:
		return 0, nil
	case live != q: // Restore has replaced it
		return 0, rebuilding(q)
	}
	b := q.bounds()
	if b.Dispatched < confirmed {
		return 0, rebuilding(q)
	}
	var buffer []byte
	return s.search(q, b, func(at QueueOffset, e Entry) (kept bool, err error) {
		if buffer, err = s.read(buffer[:0], q, at, e); errors.Is(err, ErrCorrupt) {
			return e.LogOffset >= minOffset, nil
		}
		return err == nil && e.LogOffset >= minOffset && record.Record(buffer).StoreTime() >= cutoff, err
	})
}
