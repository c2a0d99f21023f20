package fsm

import (
	"cmp"
	"math"
	"slices"

	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/store"
)

func init() { register[Pop](120, level1) }

const (
	// maxPopBytes bounds the messages of one pop. Its first is taken whatever its size.
	maxPopBytes = 1 << 20
	// maxPopSpan bounds the distance between the offsets that one pop takes from a queue, because a
	// batch acknowledgement spends a bit on each.
	maxPopSpan = 1 << 16
)

// ErrStaleOffer refuses a Pop that was prepared before a reset or a deletion.
var ErrStaleOffer = refusal(120, "the queues changed while the pop was prepared; pop again")

// Pop hands out messages and hides them for a time. The proposer reads the queues and offers what
// matches; the FSM takes what no other pop has. Its result is Popped, which may be empty.
type Pop struct {
	Topic, ConsumerGroup string
	Epoch                int64
	Limit                int
	// Invisible is in milliseconds.
	Invisible int64
	// Ordered takes nothing from a queue that has invisible flights, unless Attempt is that of the
	// pop that took them.
	Ordered bool
	Attempt string
	// Offers name each queue at most once.
	Offers []Offer
}

// Fields implements codec.Value.
func (p *Pop) Fields(c *codec.Coder) {
	codec.String(c, &p.Topic)
	codec.String(c, &p.ConsumerGroup)
	codec.Int(c, &p.Epoch)
	codec.Int(c, &p.Limit)
	codec.Int(c, &p.Invisible)
	codec.Bool(c, &p.Ordered)
	codec.String(c, &p.Attempt)
	codec.Slice(c, &p.Offers, codec.Struct)
}

// Offer lists the messages in [From, To) of a queue that the filter accepts. A group with no offset
// there starts at From. Whatever lies below Min has expired.
type Offer struct {
	Queue         int32
	Min, From, To store.QueueOffset
	Matches       []Match
	// Stranded, unless 0, is an offset beyond the queue's end. A group that is still there moves back to From.
	Stranded store.QueueOffset
	// Strays are set aside if this pop is the one that moves the group past them.
	Strays []Stray
}

// Fields implements codec.Value.
func (o *Offer) Fields(c *codec.Coder) {
	codec.Int(c, &o.Queue)
	codec.Int(c, &o.Min)
	codec.Int(c, &o.From)
	codec.Int(c, &o.To)
	codec.Slice(c, &o.Matches, codec.Struct)
	codec.Int(c, &o.Stranded)
	if c.Added(level2, len(o.Strays) > 0) {
		codec.Slice(c, &o.Strays, codec.Struct)
	}
}

// Match is a message on offer.
type Match struct {
	Offset store.QueueOffset
	Size   int32
}

// Fields implements codec.Value.
func (m *Match) Fields(c *codec.Coder) {
	codec.Int(c, &m.Offset)
	codec.Int(c, &m.Size)
}

// Popped is what a Pop took.
type Popped struct {
	// Stamp is the pop time that the receipts carry.
	Stamp int64
	// Deliveries of one queue are adjacent, and in order of offset.
	Deliveries []Delivery
}

// Fields implements codec.Value.
func (p *Popped) Fields(c *codec.Coder) {
	codec.Int(c, &p.Stamp)
	codec.Slice(c, &p.Deliveries, codec.Struct)
}

// Delivery is a popped message.
type Delivery struct {
	Queue        int32
	Offset       store.QueueOffset
	Redeliveries int32
}

// Fields implements codec.Value.
func (d *Delivery) Fields(c *codec.Coder) {
	codec.Int(c, &d.Queue)
	codec.Int(c, &d.Offset)
	codec.Int(c, &d.Redeliveries)
}

func (p *Pop) apply(s *state) (codec.Value, error) {
	if p.Epoch != s.pops.epoch {
		return nil, ErrStaleOffer
	}
	queues := make([]int32, len(p.Offers))
	for i, offer := range p.Offers {
		queues[i] = offer.Queue
		if err := s.admitStrays(offer.Strays); err != nil {
			return nil, err
		}
	}
	if err := s.checkReader(p.Topic, p.ConsumerGroup, queues...); err != nil {
		return nil, err
	}
	h := haul{Pop: p, state: s}
	for _, offer := range p.Offers {
		at := ConsumerGroupQueue{p.Topic, p.ConsumerGroup, offer.Queue}
		q, started := s.popQueue(at)
		if !started {
			q.next = offer.From
		} else if offer.Stranded != 0 && offer.Stranded == q.next && len(q.flights) == 0 {
			q.next = offer.From
			s.pops.beginEpoch() // or a like offer could move it back a second time
		}
		if first, _ := s.store.Held(p.Topic, offer.Queue); s.at(level2) {
			offer.Min = max(offer.Min, first) // the offer may be older than an expiry
		}
		s.pops.skipTo(p.ConsumerGroup, q, offer.Min)
		from := q.next
		h.takeFrom(q, offer)
		for _, stray := range offer.Strays {
			if from <= stray.Offset && stray.Offset < q.next {
				s.append(record.Record(stray.Letter))
			}
		}
		s.putPopQueue(at, q)
		s.resets.remove(at)
	}
	h.result.Stamp = s.pops.stampAfter(h.previousStamp, s.now)
	for _, f := range h.taken {
		f.stamp, f.visibleAt = h.result.Stamp, s.now+p.Invisible
	}
	return &h.result, nil
}

// haul is a Pop being applied.
type haul struct {
	*Pop
	state         *state
	result        Popped
	taken         []*inflightMessage
	count, bytes  int
	previousStamp int64
}

// takeFrom takes either new messages or flights from a queue. The two alternate, so that messages
// which keep coming back cannot hold up the rest.
func (h *haul) takeFrom(q *popQueue, offer Offer) {
	var picked []int
	if len(q.flights) == 0 || q.redelivered && !h.Ordered {
		picked = h.takeNew(q, offer)
	}
	again := false
	if len(picked) == 0 {
		picked = h.takeFlights(q)
		again = len(picked) > 0
	}
	if len(picked) == 0 && !h.Ordered {
		picked = h.takeNew(q, offer)
	}
	if len(picked) > 0 {
		q.ordered, q.attempt, q.redelivered = h.Ordered, h.Attempt, again
	}
	for _, i := range picked {
		f := &q.flights[i]
		h.taken, h.previousStamp = append(h.taken, f), max(h.previousStamp, f.stamp)
		h.result.Deliveries = append(h.result.Deliveries, Delivery{offer.Queue, f.offset, f.redeliveries})
	}
}

// admit counts a message in, if the pop has room for it.
func (h *haul) admit(size int32) bool {
	if h.count >= h.Limit || h.count > 0 && h.bytes+int(size) > maxPopBytes {
		return false
	}
	h.count, h.bytes = h.count+1, h.bytes+int(size)
	return true
}

// takeNew adds flights for the offered messages that are still free, and returns their positions.
func (h *haul) takeNew(q *popQueue, offer Offer) (picked []int) {
	if offer.From > q.next { // the offer leaves a gap
		return nil
	}
	for _, match := range offer.Matches {
		if match.Offset < q.next {
			continue
		}
		q.next = match.Offset
		tooFar := len(picked) > 0 && match.Offset-q.flights[picked[0]].offset >= maxPopSpan
		if tooFar || h.state.popExcess(h.ConsumerGroup, q) != nil || !h.admit(match.Size) {
			return picked
		}
		picked = append(picked, len(q.flights))
		q.flights = append(q.flights, inflightMessage{offset: match.Offset, size: match.Size})
		q.next++
		h.state.pops.held.add(h.ConsumerGroup, 1)
	}
	q.next = max(q.next, offer.To)
	return picked
}

// takeFlights picks flights to deliver again, and returns their positions in order.
func (h *haul) takeFlights(q *popQueue) (picked []int) {
	now := h.state.now
	low, high := store.QueueOffset(math.MaxInt64), store.QueueOffset(0)
	for _, i := range h.deliverable(q) {
		f := &q.flights[i]
		if low, high = min(low, f.offset), max(high, f.offset); high-low >= maxPopSpan || !h.admit(f.size) {
			break
		}
		if f.visibleAt <= now && f.redeliveries < math.MaxInt32 {
			f.redeliveries++
		}
		picked = append(picked, i)
	}
	slices.Sort(picked)
	return picked
}

// deliverable returns the positions of the flights that this pop may take, most urgent first.
func (h *haul) deliverable(q *popQueue) (positions []int) {
	now := h.state.now
	if _, last := q.visibility(); h.Ordered && last > now && !q.repeats(h.Attempt) {
		return nil
	}
	for i, f := range q.flights {
		if h.Ordered || f.visibleAt <= now {
			positions = append(positions, i)
		}
	}
	if !h.Ordered {
		slices.SortStableFunc(positions, func(a, b int) int { return cmp.Compare(q.flights[a].visibleAt, q.flights[b].visibleAt) })
	}
	return positions
}
