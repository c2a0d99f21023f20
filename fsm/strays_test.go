package fsm

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/raftmq/raftmq/store"
)

func init() {
	generate(&SetAside{}, func(t *rapid.T, _ *replica) Command {
		return &SetAside{GroupQueue{drawTopic(t), drawGroup(t), drawQueue(t)}, straysAt(drawTopic(t), store.QueueOffset(rapid.IntRange(0, 5).Draw(t, "offset")))}
	})
}

// straysAt returns strays whose letters go to a topic, with their offsets as bodies.
func straysAt(topic string, offsets ...store.QueueOffset) (strays []Stray) {
	for _, offset := range offsets {
		strays = append(strays, Stray{offset, appendOf(topic, 0, fmt.Sprint(offset)).Records})
	}
	return strays
}

func strayingReplica(t *testing.T) *replica {
	r := newReplica(t)
	r.do(topicWith("T", 1), topicWith("dead", 1), appendOf("T", 0, "0", "1", "2", "3", "4", "5"))
	return r
}

func TestStrayIsSetAsideOnceUntilTheGroupIsReset(t *testing.T) {
	r := strayingReplica(t)
	r.do(&SetAside{popped, straysAt("dead", 1, 4)}, &SetAside{popped, straysAt("dead", 1, 2, 4)})
	require.Equal(t, []string{"1", "4", "2"}, r.bodies("dead", 0))

	r.do(&CommitOffset{popped, 3}, &SetAside{popped, straysAt("dead", 4)})
	remembered, _ := r.state.strays.get(popped)
	require.Equal(t, []store.QueueOffset{4}, remembered)

	r.do(&ResetOffsets{Topic: "T", Group: "g", Targets: []Position{{0, 0}}}, &SetAside{popped, straysAt("dead", 4)})
	require.Equal(t, []string{"1", "4", "2", "4"}, r.bodies("dead", 0))
}

func TestPopSetsAsideOnlyTheStraysThatItPasses(t *testing.T) {
	r := strayingReplica(t)
	pop := r.popOf(1, 0)
	pop.Offers[0] = Offer{To: 6, Matches: []Match{{1, 100}, {3, 100}}, Strays: straysAt("dead", 0, 2, 4)}
	r.pop(pop)
	require.Equal(t, []string{"0", "2"}, r.bodies("dead", 0))

	r.pop(r.popOf(2, 6)) // another member takes 3 and 4
	r.pop(pop)
	require.Equal(t, []string{"0", "2"}, r.bodies("dead", 0))
}

func TestNoStrayIsPassedWhoseLetterCannotBeStored(t *testing.T) {
	r := strayingReplica(t)
	pop := r.popOf(1, 0)
	pop.Offers[0] = Offer{To: 1, Strays: straysAt("missing", 0)}
	require.ErrorIs(t, r.try(pop, nil), ErrNoTopic)
	require.Zero(t, r.committed())
}
