package fsm

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/raftmq/raftmq/store"
)

func init() {
	generate(&Pop{}, func(t *rapid.T, r *replica) Command {
		pop := &Pop{
			Topic: testTopics[0], ConsumerGroup: drawGroup(t), Epoch: r.PopEpoch(), Limit: rapid.IntRange(1, 4).Draw(t, "limit"), Invisible: 1000,
			Ordered: rapid.Bool().Draw(t, "ordered"), Attempt: drawClient(t),
		}
		for queue := range int32(testQueues) {
			next := r.PopView(pop, queue).Next
			offer := offerOf(queue, next, next+store.QueueOffset(rapid.IntRange(0, 3).Draw(t, "offered")))
			if rapid.Bool().Draw(t, "stray") {
				offer.To, offer.Strays = offer.To+1, straysAt(testTopics[0], offer.To)
			}
			pop.Offers = append(pop.Offers, offer)
		}
		return pop
	})
	generate(&Acknowledge{}, func(t *rapid.T, r *replica) Command { return &Acknowledge{drawPopReceipt(t, r)} })
	generate(&ChangeInvisibility{}, func(t *rapid.T, r *replica) Command {
		return &ChangeInvisibility{drawPopReceipt(t, r), rapid.Int64Range(0, 2000).Draw(t, "invisible")}
	})
	generate(&SetPopMode{}, func(t *rapid.T, _ *replica) Command {
		return &SetPopMode{drawTopic(t), drawGroup(t), rapid.Bool().Draw(t, "pop"), drawQueue(t)}
	})
}

// drawPopReceipt draws a valid receipt if there is one.
func drawPopReceipt(t *rapid.T, r *replica) PopReceipt {
	var valid []PopReceipt
	for _, group := range testGroups {
		for queue := range int32(testQueues) {
			at := ConsumerGroupQueue{testTopics[0], group, queue}
			q, _ := r.state.popQueue(at)
			for _, f := range q.flights {
				valid = append(valid, PopReceipt{at, f.offset, f.stamp})
			}
		}
	}
	if len(valid) == 0 {
		return PopReceipt{ConsumerGroupQueue: drawGroupQueue(t)}
	}
	return rapid.SampledFrom(valid).Draw(t, "receipt")
}

func offerOf(queue int32, from, to store.QueueOffset) Offer {
	offer := Offer{Queue: queue, From: from, To: to}
	for offset := from; offset < to; offset++ {
		offer.Matches = append(offer.Matches, Match{offset, 100})
	}
	return offer
}

var popped = ConsumerGroupQueue{"T", "g", 0}

// popOf pops for a second, and offers the offsets below end.
func (r *replica) popOf(limit int, end store.QueueOffset) *Pop {
	return &Pop{Topic: "T", ConsumerGroup: "g", Epoch: r.PopEpoch(), Limit: limit, Invisible: 1000, Offers: []Offer{offerOf(0, 0, end)}}
}

func (r *replica) pop(command *Pop) (result Popped) {
	require.NoError(r.t, r.try(command, &result))
	return result
}

func (p Popped) receipt(i int) PopReceipt { return PopReceipt{popped, p.Deliveries[i].Offset, p.Stamp} }

func (r *replica) committed() store.QueueOffset {
	offset, _ := r.Offset(popped)
	return offset
}

func poppingReplica(t *testing.T) *replica {
	r := newReplica(t)
	r.do(topicWith("T", 1))
	return r
}

func TestPoppedMessageReturnsUntilAcknowledged(t *testing.T) {
	r := poppingReplica(t)
	first := r.pop(r.popOf(2, 3))
	require.Equal(t, []Delivery{{0, 0, 0}, {0, 1, 0}}, first.Deliveries)
	second := r.pop(r.popOf(2, 3))
	require.Equal(t, []Delivery{{0, 2, 0}}, second.Deliveries)
	r.do(&Acknowledge{first.receipt(0)}, &Acknowledge{second.receipt(0)})
	require.EqualValues(t, 1, r.committed())

	r.save()
	r.restart()
	r.clock += 999
	require.Empty(t, r.pop(r.popOf(2, 3)).Deliveries)
	r.clock++
	again := r.pop(r.popOf(2, 3))
	require.Equal(t, []Delivery{{0, 1, 1}}, again.Deliveries)
	require.ErrorIs(t, r.try(&Acknowledge{first.receipt(1)}, nil), ErrStaleReceipt)
	r.do(&Acknowledge{again.receipt(0)})
	require.EqualValues(t, 3, r.committed())
	require.Empty(t, r.state.pops.rows)
}

func TestReceiptsDifferEvenWhileTheClockStands(t *testing.T) {
	r := poppingReplica(t)
	first := r.pop(r.popOf(1, 1))
	var changed Popped
	require.NoError(t, r.try(&ChangeInvisibility{first.receipt(0), 0}, &changed))
	second := r.pop(r.popOf(1, 1))
	stale := r.popOf(1, 1)
	r.do(&ResetOffsets{"T", "g", []Position{{0, 0}}})
	require.ErrorIs(t, r.try(stale, nil), ErrStaleOffer)
	third := r.pop(r.popOf(1, 1))
	for _, stamp := range []int64{first.Stamp, changed.Stamp, second.Stamp} {
		require.ErrorIs(t, r.try(&Acknowledge{PopReceipt{popped, 0, stamp}}, nil), ErrStaleReceipt)
	}
	r.do(&Acknowledge{third.receipt(0)})
}

func TestMessageThatKeepsReturningBlocksNothing(t *testing.T) {
	r := poppingReplica(t)
	var seen []store.QueueOffset
	for range 5 {
		got := r.pop(r.popOf(1, 3))
		if seen = append(seen, got.Deliveries[0].Offset); got.Deliveries[0].Offset > 0 {
			r.do(&Acknowledge{got.receipt(0)})
		}
		r.clock += 1000
	}
	require.Equal(t, []store.QueueOffset{0, 0, 1, 0, 2}, seen)
}

func TestOrderedPopWaitsForItsFlights(t *testing.T) {
	r := poppingReplica(t)
	ordered := func(limit int, attempt string) Popped {
		command := r.popOf(limit, 4)
		command.Ordered, command.Attempt = true, attempt
		return r.pop(command)
	}
	require.Len(t, ordered(2, "a").Deliveries, 2)
	require.Empty(t, ordered(2, "b").Deliveries)
	require.Equal(t, []Delivery{{0, 0, 0}, {0, 1, 0}}, ordered(4, "a").Deliveries)

	r.clock += 1000
	for offset := range store.QueueOffset(2) {
		head := ordered(1, "")
		require.Equal(t, []Delivery{{0, offset, 1}}, head.Deliveries)
		require.Empty(t, ordered(1, "").Deliveries)
		r.do(&Acknowledge{head.receipt(0)})
	}
	require.Equal(t, []Delivery{{0, 2, 0}, {0, 3, 0}}, ordered(4, "").Deliveries)
}

func TestFullQueueOnlyRedelivers(t *testing.T) {
	r := poppingReplica(t)
	all := r.pop(r.popOf(maxQueueFlights+1, maxQueueFlights+1))
	require.Len(t, all.Deliveries, maxQueueFlights)
	require.False(t, r.PopView(r.popOf(1, 0), 0).Open)
	r.do(&Acknowledge{all.receipt(5)})
	require.Equal(t, []Delivery{{0, maxQueueFlights, 0}}, r.pop(r.popOf(2, maxQueueFlights+2)).Deliveries)
	r.clock += 1000
	require.Equal(t, []Delivery{{0, 0, 1}}, r.pop(r.popOf(1, maxQueueFlights+2)).Deliveries)
}

func TestFlightsGoWithTheirMessages(t *testing.T) {
	for name, remove := range map[string]func(*replica){
		"retention": func(r *replica) {
			command := r.popOf(1, 0)
			command.Offers[0].Min = 2
			r.do(command)
		},
		"topic":  func(r *replica) { r.do(&DeleteTopic{"T"}, topicWith("T", 1)) },
		"group":  func(r *replica) { r.do(&EraseProgress{"g"}) },
		"commit": func(r *replica) { r.do(&CommitOffset{popped, 2}) },
	} {
		t.Run(name, func(t *testing.T) {
			r := poppingReplica(t)
			got := r.pop(r.popOf(2, 2))
			r.do(&Acknowledge{got.receipt(0)})
			require.ErrorIs(t, r.try(&CommitOffset{popped, 0}, nil), ErrCommitOverruled)
			remove(r)
			require.Zero(t, r.state.pops.held.total)
			require.ErrorIs(t, r.try(&Acknowledge{got.receipt(1)}, nil), ErrStaleReceipt)
		})
	}
}

// Pops with offers of any staleness hide a message for its whole time, never bring an acknowledged
// one back, and lose none.
func TestPopAgreesWithAModel(t *testing.T) {
	const messages = 12
	r := newReplica(t)
	rapid.Check(t, func(t *rapid.T) {
		r.do(&DeleteTopic{"T"}, topicWith("T", 1))
		hiddenUntil, valid, done := map[store.QueueOffset]int64{}, map[store.QueueOffset]int64{}, map[store.QueueOffset]bool{}
		var receipts []PopReceipt
		pop := func(command *Pop) Popped {
			got := r.pop(command)
			for i, d := range got.Deliveries {
				require.False(t, done[d.Offset])
				require.GreaterOrEqual(t, r.clock, hiddenUntil[d.Offset])
				hiddenUntil[d.Offset], valid[d.Offset] = r.clock+command.Invisible, got.Stamp
				receipts = append(receipts, got.receipt(i))
			}
			return got
		}
		acknowledge := func(receipt PopReceipt) {
			wanted := valid[receipt.Offset] == receipt.Stamp && !done[receipt.Offset]
			require.Equal(t, wanted, r.try(&Acknowledge{receipt}, nil) == nil)
			done[receipt.Offset] = done[receipt.Offset] || wanted
		}
		pop(r.popOf(1, 1))
		for range 60 {
			r.clock += rapid.SampledFrom([]int64{0, 0, 400}).Draw(t, "tick")
			if rapid.Bool().Draw(t, "acknowledge") {
				acknowledge(rapid.SampledFrom(receipts).Draw(t, "receipt"))
				continue
			}
			command, from := r.popOf(rapid.IntRange(1, 3).Draw(t, "limit"), 0), store.QueueOffset(rapid.IntRange(0, messages).Draw(t, "from"))
			command.Offers[0], command.Ordered = offerOf(0, from, min(from+4, messages)), rapid.Bool().Draw(t, "ordered")
			pop(command)
		}
		r.clock += 1000
		pop(r.popOf(messages, messages))
		pop(r.popOf(messages, messages))
		for _, receipt := range slices.Backward(receipts) {
			acknowledge(receipt)
		}
		require.Len(t, done, messages)
		require.EqualValues(t, messages, r.committed())
		require.Zero(t, r.state.pops.held.total)
	})
}
