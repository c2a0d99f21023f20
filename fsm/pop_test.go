package fsm

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/raftmq/raftmq/store"
)

var popped = ConsumerGroupQueue{"T", "g", 0}

// popOf pops for a second, and offers the offsets below end.
func (r *replica) popOf(limit int, end store.QueueOffset) *Pop {
	return &Pop{Topic: "T", ConsumerGroup: "g", Epoch: r.PopEpoch(), Limit: limit, Invisible: 1000, Offers: []Offer{offerOf(0, 0, end)}}
}

func (r *replica) pop(command *Pop) (result Popped) {
	require.NoError(r.t, r.try(command, &result))
	return result
}

func (p Popped) receipt(i int) PopReceipt {
	return PopReceipt{popped, p.Deliveries[i].Offset, p.PopTime}
}

func (r *replica) committed() store.QueueOffset {
	offset, _ := r.Offset(popped)
	return offset
}

func poppingReplica(t *testing.T) *replica {
	r := newReplica(t)
	r.do(topicWith("T", 1))
	return r
}

func TestFullQueueOnlyRedelivers(t *testing.T) {
	r := poppingReplica(t)
	all := r.pop(r.popOf(maxQueueInflight+1, maxQueueInflight+1))
	require.Len(t, all.Deliveries, maxQueueInflight)
	require.False(t, r.PopView(r.popOf(1, 0), 0).Open)
	r.do(&Acknowledge{all.receipt(5)})
	require.Equal(t, []Delivery{{0, maxQueueInflight, 0}}, r.pop(r.popOf(2, maxQueueInflight+2)).Deliveries)
	r.clock += 1000
	require.Equal(t, []Delivery{{0, 0, 1}}, r.pop(r.popOf(1, maxQueueInflight+2)).Deliveries)
}

// Pops with offers of any staleness hide a message for its whole time, never bring an acknowledged
// one back, and lose none.
func TestPopAgreesWithAModel(t *testing.T) {
	const messages = 12
	r := newReplica(t)
	rapid.Check(t, func(t *rapid.T) {
		r.do(&DeleteTopic{Name: "T"}, topicWith("T", 1))
		hiddenUntil, valid, done := map[store.QueueOffset]int64{}, map[store.QueueOffset]int64{}, map[store.QueueOffset]bool{}
		var receipts []PopReceipt
		pop := func(command *Pop) Popped {
			got := r.pop(command)
			for i, d := range got.Deliveries {
				require.False(t, done[d.Offset])
				require.GreaterOrEqual(t, r.clock, hiddenUntil[d.Offset])
				hiddenUntil[d.Offset], valid[d.Offset] = r.clock+command.Invisible, got.PopTime
				receipts = append(receipts, got.receipt(i))
			}
			return got
		}
		acknowledge := func(receipt PopReceipt) {
			wanted := valid[receipt.Offset] == receipt.PopTime && !done[receipt.Offset]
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
