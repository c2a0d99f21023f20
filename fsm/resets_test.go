package fsm

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/raftmq/raftmq/store"
)

func init() {
	drawOffset := func(t *rapid.T) store.QueueOffset { return store.QueueOffset(rapid.IntRange(0, 2).Draw(t, "offset")) }
	generate(&ResetOffsets{}, func(t *rapid.T, _ *replica) Command {
		return &ResetOffsets{testTopics[0], drawGroup(t), []Position{{0, drawOffset(t)}, {drawQueue(t), drawOffset(t)}}}
	})
	generate(&ServePull{}, func(t *rapid.T, _ *replica) Command {
		from := drawOffset(t)
		return &ServePull{ConsumerGroupQueue{testTopics[0], drawGroup(t), 0}, from, from + drawOffset(t)}
	})
}

func (r *replica) serve(from, next store.QueueOffset) (verdict PullVerdict) {
	require.NoError(r.t, r.try(&ServePull{popped, from, next}, &verdict))
	return verdict
}

func TestResetIgnoresMembersThatHaveNotFollowedIt(t *testing.T) {
	r := poppingReplica(t)
	r.do(&CommitOffset{popped, 90}, &ResetOffsets{"T", "g", []Position{{0, 10}}})
	r.save()
	r.restart()
	r.clock += 10 * settleMillis
	require.ErrorIs(t, r.try(&CommitOffset{popped, 90}, nil), ErrCommitOverruled)
	require.Equal(t, PullVerdict{true, 10}, r.serve(95, 100))

	require.Zero(t, r.serve(10, 20))
	r.do(&CommitOffset{popped, 15})
	require.Equal(t, PullVerdict{true, 15}, r.serve(95, 100))
	r.clock += settleMillis
	for _, late := range []store.QueueOffset{9, 21, 90} {
		require.ErrorIs(t, r.try(&CommitOffset{popped, late}, nil), ErrCommitOverruled)
	}
	require.EqualValues(t, 15, r.committed())

	r.do(&CommitOffset{popped, 20}, &CommitOffset{popped, 3})
	require.Empty(t, r.state.resets.rows)
}

func TestSeekEndsASettledReset(t *testing.T) {
	r := poppingReplica(t)
	r.do(&ResetOffsets{"T", "g", []Position{{0, 10}}})
	require.True(t, r.NeedsVerdict(&ServePull{popped, 10, 10}))
	r.serve(10, 10)
	require.False(t, r.NeedsVerdict(&ServePull{popped, 10, 10}))
	r.clock += settleMillis
	require.Zero(t, r.serve(2, 5))
	r.do(&CommitOffset{popped, 5})
}

func TestResetOfAMissingQueueChangesNothing(t *testing.T) {
	r := poppingReplica(t)
	require.ErrorIs(t, r.try(&ResetOffsets{"T", "g", []Position{{0, 10}, {1, 10}}}, nil), ErrNoQueue)
	require.Empty(t, r.TopicsOf("g"))
}
