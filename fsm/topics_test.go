package fsm

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/raftmq/raftmq/store"
)

func init() {
	generate(&PutTopic{}, func(t *rapid.T, _ *replica) Command {
		command := topicWith(drawTopic(t), rapid.Int32Range(2, testQueues).Draw(t, "queues"))
		command.Topic.ReadQueues = rapid.Int32Range(0, testQueues).Draw(t, "read queues")
		command.IfAbsent = rapid.Bool().Draw(t, "if absent")
		command.Topic.DedupWindow = rapid.SampledFrom([]time.Duration{0, 0, time.Second}).Draw(t, "window")
		if rapid.IntRange(0, 3).Draw(t, "marked") == 0 {
			command.Topic.Ordered, command.Topic.MessageType, command.Topic.Named = true, "FIFO", 1
		}
		return command
	})
	generate(&DeleteTopic{}, func(t *rapid.T, _ *replica) Command { return &DeleteTopic{drawTopic(t)} })
	generate(&CommitOffset{}, func(t *rapid.T, _ *replica) Command {
		return &CommitOffset{drawGroupQueue(t), store.QueueOffset(rapid.IntRange(0, 20).Draw(t, "offset"))}
	})
	generate(&EraseProgress{}, func(t *rapid.T, _ *replica) Command { return &EraseProgress{drawGroup(t)} })
}

func TestRecreatedTopicStartsEmpty(t *testing.T) {
	r := newReplica(t)
	queue, other := ConsumerGroupQueue{"T", "g", 0}, ConsumerGroupQueue{"t", "g", 0}
	r.do(topicWith("T", 1), topicWith("t", 1), appendOf("T", 0, "old", "older"), appendOf("t", 0, "kept"))
	r.do(&CommitOffset{queue, 2}, &CommitOffset{other, 1}, &DeleteTopic{"T"})
	require.Equal(t, ErrNoTopic, r.try(&CommitOffset{queue, 2}, nil))

	r.do(topicWith("T", 1), appendOf("T", 0, "new"))
	require.Equal(t, []string{"new"}, r.bodies("T", 0))
	require.Equal(t, []string{"kept"}, r.bodies("t", 0))
	_, committed := r.Offset(queue)
	require.False(t, committed)
	_, committed = r.Offset(other)
	require.True(t, committed)
}

func TestPutTopicIfAbsentKeepsSettings(t *testing.T) {
	r := newReplica(t)
	r.do(topicWith("T", 2), &PutTopic{Topic: topicWith("T", 9).Topic, IfAbsent: true})
	topic, _ := r.Topic("T")
	require.EqualValues(t, 2, topic.Queues())
}

func TestOffsetsMoveBothWaysUntilErased(t *testing.T) {
	r := newReplica(t)
	mine, theirs := ConsumerGroupQueue{"T", "g", 0}, ConsumerGroupQueue{"T", "h", 0}
	r.do(topicWith("T", 1), &CommitOffset{mine, 9}, &CommitOffset{mine, 4}, &CommitOffset{theirs, 1})
	offset, _ := r.Offset(mine)
	require.EqualValues(t, 4, offset)

	r.do(&EraseProgress{"g"})
	_, committed := r.Offset(mine)
	require.False(t, committed)
	offset, _ = r.Offset(theirs)
	require.EqualValues(t, 1, offset)
}
