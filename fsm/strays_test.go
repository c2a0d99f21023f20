package fsm

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/raftmq/raftmq/store"
)

func init() {
	generate(&SetAside{}, func(t *rapid.T, r *replica) Command {
		q := ConsumerGroupQueue{drawTopic(t), drawGroup(t), drawQueue(t)}
		history, _ := r.Store().TopicID(q.Topic)
		return &SetAside{q, history, straysAt(drawTopic(t), store.QueueOffset(rapid.IntRange(0, 5).Draw(t, "offset")))}
	})
}

// straysAt returns strays whose letters go to a topic, with their offsets as bodies.
func straysAt(topic string, offsets ...store.QueueOffset) (strays []Stray) {
	for _, offset := range offsets {
		strays = append(strays, Stray{offset, appendOf(topic, 0, fmt.Sprint(offset)).Records})
	}
	return strays
}

func (r *replica) setAside(offsets ...store.QueueOffset) *SetAside {
	history, _ := r.Store().TopicID("T")
	return &SetAside{popped, history, straysAt("dead", offsets...)}
}

func strayingReplica(t *testing.T) *replica {
	r := newReplica(t)
	r.do(topicWith("T", 1), topicWith("dead", 1), appendOf("T", 0, "0", "1", "2", "3", "4", "5"))
	return r
}

func TestStrayIsSetAsideOnceUntilTheGroupIsReset(t *testing.T) {
	r := strayingReplica(t)
	r.do(r.setAside(1, 4), r.setAside(1, 2, 4))
	require.Equal(t, []string{"1", "4", "2"}, r.bodies("dead", 0))

	r.do(&CommitOffset{popped, 3}, r.setAside(4))
	remembered, _ := r.state.strays.get(popped)
	require.Equal(t, []store.QueueOffset{4}, remembered)

	r.do(&ResetOffsets{Topic: "T", ConsumerGroup: "g", Targets: []Position{{0, 0}}}, r.setAside(4))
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

func TestStraysOfADeletedTopicStandForNoneOfItsNamesake(t *testing.T) {
	r := strayingReplica(t)
	late := r.setAside(1)
	r.do(&DeleteTopic{"T"}, topicWith("T", 1))
	require.ErrorIs(t, r.try(late, nil), ErrOtherHistory)
}
