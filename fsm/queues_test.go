package fsm

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/store"
)

// expiryTo expires the messages of one queue below an offset.
func (r *replica) expiryTo(topic string, queue int32, offset store.QueueOffset) *Expire {
	for _, stored := range r.Store().Checkpoint().Topics {
		if stored.Name == topic {
			return &Expire{Trim: store.Trim{Queues: []store.QueueTrim{{Topic: stored.ID, Queue: queue, Min: offset}}}}
		}
	}
	require.Fail(r.t, "no such topic", topic)
	return nil
}

// queuesOf returns a topic's read, write and draining queues.
func (r *replica) queuesOf(name string) [3]int32 {
	topic, _ := r.Topic(name)
	return [3]int32{topic.ReadQueues, topic.WriteQueues, topic.Draining}
}

// requireQueuesReadable checks that each topic reads the queues asked for and those in use, and no more.
func requireQueuesReadable(t require.TestingT, r *replica) {
	for _, topic := range r.Topics() {
		want := topic.Asked().ReadQueues
		for queue := range int32(testQueues) {
			if bounds := r.Store().Bounds(topic.Name, queue); bounds.Min < bounds.Max {
				want = max(want, queue+1)
			}
		}
		require.Equal(t, want, topic.ReadQueues, topic.Name)
	}
}

func TestRemovedQueueStaysUntilItIsEmpty(t *testing.T) {
	r := newReplica(t)
	r.do(topicWith("T", 4))
	// The send and the change are in one entry, so nothing has confirmed the message yet.
	_, err := r.Apply(r.clock, [][]byte{Encode(appendOf("T", 2, "raced")), Encode(appendOf("T", 1, "a")), Encode(topicWith("T", 1))})
	require.NoError(t, err)
	r.save()
	r.restart()
	require.Equal(t, [3]int32{3, 1, 2}, r.queuesOf("T"))
	require.Equal(t, ErrNoQueue, r.try(appendOf("T", 3, "late"), nil))

	pop := r.popOf(1, 1)
	pop.Offers[0].Queue = 2
	require.Len(t, r.pop(pop).Deliveries, 1)
	require.Equal(t, []int32{2}, r.lock("g", "c", 2))
	r.do(&CommitOffset{ConsumerGroupQueue{"T", "puller", 2}, 1}, appendOf("T", 2, "by an old route"), r.expiryTo("T", 2, 1))
	require.Equal(t, [3]int32{3, 1, 2}, r.queuesOf("T"))
	r.do(r.expiryTo("T", 2, 2))
	require.Equal(t, [3]int32{2, 1, 1}, r.queuesOf("T"))
	r.do(r.expiryTo("T", 1, 1))
	require.Equal(t, [3]int32{1, 1, 0}, r.queuesOf("T"))
}

func TestWriteOnlyQueueBecomesReadableWithItsFirstMessage(t *testing.T) {
	r := newReplica(t)
	r.do(&PutTopic{Topic: Topic{Name: "T", ReadQueues: 0, WriteQueues: 3}}, scheduleOf("T", r.clock, "timed"))
	require.Equal(t, [3]int32{0, 3, 0}, r.queuesOf("T"))
	r.do(r.fire(1))
	require.Equal(t, [3]int32{1, 3, 1}, r.queuesOf("T"))
	r.do(appendOf("T", 2, "sent"))
	require.Equal(t, [3]int32{3, 3, 3}, r.queuesOf("T"))
}

func TestQueuesHiddenAtLevelOneComeBack(t *testing.T) {
	r := newReplicaAt(t, level1)
	r.do(topicWith("T", 4), appendOf("T", 2, "hidden"), topicWith("T", 1))
	require.Equal(t, [3]int32{1, 1, 0}, r.queuesOf("T"))
	r.do(&RaiseLevel{To: level2})
	require.Equal(t, [3]int32{3, 1, 2}, r.queuesOf("T"))
}
