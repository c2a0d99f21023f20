package fsm

import (
	"cmp"
	"math"
	"slices"

	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/store"
)

// Limits on messages that are popped and not acknowledged. At either one, pops only redeliver.
const (
	// maxQueueFlights applies to one consumer group on one queue.
	maxQueueFlights = 10_000
	// maxFlights applies to one consumer group on all queues. A flight takes 32 bytes.
	maxFlights = 1_000_000
)

// inflightMessage is a popped message that awaits its acknowledgement. The message stays in its queue.
type inflightMessage struct {
	offset store.QueueOffset
	// stamp is the pop time in the one valid receipt. No two receipts for a message share it.
	stamp        int64
	visibleAt    int64
	size         int32
	redeliveries int32
}

func (f *inflightMessage) Fields(c *codec.Coder) {
	codec.Int(c, &f.offset)
	codec.Int(c, &f.stamp)
	codec.Int(c, &f.visibleAt)
	codec.Int(c, &f.size)
	codec.Int(c, &f.redeliveries)
}

// popQueue is a consumer group's progress in a queue. Every message below next is in flight,
// acknowledged or filtered out.
type popQueue struct {
	next    store.QueueOffset
	flights []inflightMessage // by offset
	// ordered and attempt describe the latest pop.
	ordered bool
	attempt string
	// redelivered says that the latest pop took no new message, so those have the next turn.
	redelivered bool
}

func (q *popQueue) Fields(c *codec.Coder) {
	codec.Int(c, &q.next)
	codec.Slice(c, &q.flights, codec.Struct)
	codec.Bool(c, &q.ordered)
	codec.String(c, &q.attempt)
	codec.Bool(c, &q.redelivered)
}

// committed is the first offset that is not done with.
func (q *popQueue) committed() store.QueueOffset {
	if len(q.flights) > 0 {
		return q.flights[0].offset
	}
	return q.next
}

func (q *popQueue) search(offset store.QueueOffset) (int, bool) {
	return slices.BinarySearchFunc(q.flights, offset, func(f inflightMessage, offset store.QueueOffset) int { return cmp.Compare(f.offset, offset) })
}

// repeats reports whether an ordered pop is a repetition of the latest one.
func (q *popQueue) repeats(attempt string) bool { return attempt != "" && attempt == q.attempt }

// visibility returns when the first and the last flight become visible.
func (q *popQueue) visibility() (first, last int64) {
	first = math.MaxInt64
	for _, f := range q.flights {
		first, last = min(first, f.visibleAt), max(last, f.visibleAt)
	}
	return first, last
}

// popTable has a row only while a queue has flights. Otherwise the committed offset says it all.
type popTable struct {
	queueTable[*popQueue]
	held      tally
	lastStamp int64
	// epoch rises above every stamp whenever progress is discarded, which voids both the receipts
	// and the offers that were made before.
	epoch int64
}

func (t *popTable) Fields(c *codec.Coder) {
	t.fields(c, codec.Pointer)
	codec.Int(c, &t.held.total)
	codec.Int(c, &t.lastStamp)
	codec.Int(c, &t.epoch)
	if c.Decoding() {
		t.held = tally{}
		for topic := range t.rows {
			t.count(topic, 1)
		}
	}
}

// count adds a topic's flights to the tally, or with a sign of -1 takes them off.
func (t *popTable) count(topic string, sign int) {
	for consumerGroup, queues := range t.rows[topic] {
		for _, q := range queues {
			t.held.add(consumerGroup, sign*len(q.flights))
		}
	}
}

func (t *popTable) dropTopic(topic string) {
	t.count(topic, -1)
	t.queueTable.dropTopic(topic)
	t.beginEpoch()
}

func (t *popTable) dropConsumerGroup(consumerGroup string) {
	t.held.drop(consumerGroup)
	t.queueTable.dropConsumerGroup(consumerGroup)
	t.beginEpoch()
}

// trim ends the flights of expired messages, whether or not their consumer group ever pops again.
func (t *popTable) trim(s *state) {
	for topic, groups := range t.rows {
		for consumerGroup, queues := range groups {
			for queue, q := range queues {
				if first, _ := s.store.Held(topic, queue); q.committed() < first {
					t.skipTo(consumerGroup, q, first)
					s.putPopQueue(ConsumerGroupQueue{topic, consumerGroup, queue}, q)
					s.emit(QueueReopened{TopicQueue{topic, queue}})
				}
			}
		}
	}
}

func (t *popTable) beginEpoch() {
	t.lastStamp++
	t.epoch = t.lastStamp
}

// stampAfter returns the pop time for a receipt that replaces one with the previous time.
func (t *popTable) stampAfter(previous, now int64) int64 {
	stamp := max(now, previous+1, t.epoch)
	t.lastStamp = max(t.lastStamp, stamp)
	return stamp
}

// skipTo gives up all that lies below an offset.
func (t *popTable) skipTo(consumerGroup string, q *popQueue, offset store.QueueOffset) {
	passed, _ := q.search(offset)
	t.held.add(consumerGroup, -passed)
	q.flights, q.next = q.flights[passed:], max(q.next, offset)
}

// popExcess returns why a consumer group cannot take a new message from a queue, or nil.
func (s *state) popExcess(consumerGroup string, q *popQueue) *Excess {
	if len(q.flights) >= maxQueueFlights {
		return &Excess{Resource: queuePops, Tenant: consumerGroup, Held: len(q.flights), Share: maxQueueFlights}
	}
	return s.excess(pops, consumerGroup, 1)
}

// popQueue returns a group's progress, and whether it has any.
func (s *state) popQueue(at ConsumerGroupQueue) (*popQueue, bool) {
	if q, ok := s.pops.get(at); ok {
		return q, true
	}
	offset, ok := s.offsets.get(at)
	return &popQueue{next: offset}, ok
}

// putPopQueue stores a group's progress, and the committed offset that follows from it.
func (s *state) putPopQueue(at ConsumerGroupQueue, q *popQueue) {
	s.offsets.set(at, q.committed())
	if len(q.flights) > 0 {
		s.pops.set(at, q)
	} else {
		s.pops.remove(at)
	}
}

// commitOverFlights lets a commit pass flights, as when a group changes from popping to pulling.
// It refuses one that would bring acknowledged messages back.
func (s *state) commitOverFlights(commit *CommitOffset, q *popQueue) error {
	if commit.Offset < q.committed() {
		return ErrCommitOverruled
	}
	s.pops.skipTo(commit.ConsumerGroup, q, commit.Offset)
	s.putPopQueue(commit.ConsumerGroupQueue, q)
	return nil
}

// PopView is what a pop could take from one queue.
type PopView struct {
	// Started is false until the group has an offset there.
	Started bool
	// Committed is its first offset not done with, and Next its first one not yet popped.
	Committed, Next store.QueueOffset
	// Open says that new messages may be taken.
	Open bool
	// Excess, unless nil, is the limit that keeps the queue from being open.
	Excess *Excess
	// Redelivery is the log's time from which a flight can be taken again, or math.MaxInt64.
	Redelivery int64
}

// PopView returns the state of a queue as it bears on p, whose offers do not matter.
func (v GroupView) PopView(p *Pop, queue int32) PopView {
	v.mu.RLock()
	defer v.mu.RUnlock()
	q, started := v.state.popQueue(ConsumerGroupQueue{p.Topic, p.ConsumerGroup, queue})
	first, last := q.visibility()
	view := PopView{Started: started, Committed: q.committed(), Next: q.next, Excess: v.state.popExcess(p.ConsumerGroup, q), Redelivery: first}
	view.Open = view.Excess == nil
	if p.Ordered && len(q.flights) > 0 {
		if view.Open, view.Excess, view.Redelivery = false, nil, last; q.repeats(p.Attempt) {
			view.Redelivery = 0
		}
	}
	return view
}

// PopEpoch returns the value for Pop.Epoch. Read it before the queues.
func (v GroupView) PopEpoch() int64 {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.state.pops.epoch
}
