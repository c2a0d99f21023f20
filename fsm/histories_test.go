package fsm

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/raftmq/raftmq/store"
)

func init() {
	generate(&CommitInHistory{}, func(t *rapid.T, r *replica) Command {
		return r.commitIn(drawGroupQueue(t), store.QueueOffset(rapid.IntRange(0, 3).Draw(t, "offset")))
	})
	generate(&PlaceReader{}, func(t *rapid.T, r *replica) Command {
		return r.placing(Reader{drawGroupQueue(t), rapid.SampledFrom([]string{"", "c1"}).Draw(t, "client")})
	})
	generate(&EnterCluster{}, func(t *rapid.T, _ *replica) Command {
		return &EnterCluster{ID: rapid.SampledFrom([]string{"one", "another"}).Draw(t, "cluster"), Successor: rapid.Bool().Draw(t, "successor")}
	})
}

func (r *replica) commitIn(q ConsumerGroupQueue, offset store.QueueOffset) *CommitInHistory {
	history, _ := r.Store().TopicID(q.Topic)
	return &CommitInHistory{CommitOffset{q, offset}, history}
}

func (r *replica) placing(reader Reader) *PlaceReader {
	history, _ := r.Store().TopicID(reader.Topic)
	return &PlaceReader{reader, history}
}

func TestACommitStaysInItsQueueAndHistory(t *testing.T) {
	r := newReplica(t)
	r.do(topicWith("T", 1), appendOf("T", 0, "a", "b"))
	require.Equal(t, ErrBeyondEnd, r.try(r.commitIn(popped, 3), nil))
	late := r.commitIn(popped, 2)
	r.do(late, &DeleteTopic{"T"}, topicWith("T", 1), appendOf("T", 0, "c", "d"))
	require.Equal(t, ErrOtherHistory, r.try(late, nil))
	require.Empty(t, r.TopicsOf("g"))
}

func TestAReaderIsDoubtedUntilItHasBeenPlaced(t *testing.T) {
	r, cluster := newReplica(t), EnterCluster{ID: "one"}
	group, member, stranger := Reader{popped, ""}, Reader{popped, "c"}, Reader{ConsumerGroupQueue{"T", "stranger", 0}, ""}
	doubted := func() (all []Reader) {
		for _, reader := range []Reader{group, member, stranger} {
			if r.Standing(reader, cluster).Doubted {
				all = append(all, reader)
			}
		}
		return all
	}
	pass := func(millis int64) {
		r.clock += millis
		r.do(&cluster)
		r.save()
		r.restart()
	}
	r.do(topicWith("T", 1), &cluster)
	r.do(r.commitIn(popped, 0), r.placing(member))
	require.Empty(t, doubted())

	r.do(&DeleteTopic{"T"}, topicWith("T", 1))
	pass(2 * returnMillis)
	require.Equal(t, []Reader{group, member}, doubted())
	r.do(r.placing(group), r.placing(member))
	require.Equal(t, []Reader{group}, doubted())
	pass(placingMillis)
	require.Empty(t, doubted())

	cluster.ID = "restored"
	require.Equal(t, []Reader{group, member, stranger}, doubted())
	pass(0)
	require.Equal(t, []Reader{group, member, stranger}, doubted())
	pass(returnMillis)
	require.Equal(t, []Reader{group, member}, doubted())
	r.do(&EraseProgress{"g"})
	require.Empty(t, r.state.histories.rows)
}

func TestLevelTwoBringsBackOffsetsBeyondTheEnd(t *testing.T) {
	r, sound := newReplicaAt(t, level1), ConsumerGroupQueue{"T", "sound", 0}
	r.do(topicWith("T", 1), appendOf("T", 0, "a", "b"), &CommitOffset{popped, 5000}, &CommitOffset{sound, 2}, &RaiseLevel{To: level2})
	require.Equal(t, map[string]store.QueueOffset{"g": 0, "sound": 2}, r.Readers("T", 0))
	r.do(&DeleteTopic{"T"})
	require.True(t, r.Standing(Reader{ConsumerGroupQueue: sound}, EnterCluster{}).Doubted)
}

func TestARestoreAtLevelOneDoubtsNobodyAtLevelTwo(t *testing.T) {
	r, reader := newReplicaAt(t, level1), Reader{ConsumerGroupQueue: popped}
	r.do(topicWith("T", 1), &CommitOffset{popped, 0}, &RaiseLevel{To: level2})
	r.save()
	r.restart()
	require.False(t, r.Standing(reader, EnterCluster{ID: "restored", Restored: r.Now() - 1}).Doubted)
	require.True(t, r.Standing(reader, EnterCluster{ID: "restored", Restored: r.Now() + 1}).Doubted)
}

func TestReadersThatAreRememberedAreBounded(t *testing.T) {
	r := newReplica(t)
	for i := range maxDeletedTopics + 1 {
		name := fmt.Sprint("T", i)
		r.state.histories.add(Reader{ConsumerGroupQueue: ConsumerGroupQueue{Topic: name, ConsumerGroup: "g"}}, 0)
		r.state.histories.breakWith(r.state, name)
	}
	require.NotContains(t, r.state.histories.rows, "T0")
	require.Equal(t, maxDeletedTopics, r.state.histories.held.total)

	for i := range int64(maxBroadcasters + 1) {
		r.state.histories.add(Reader{popped, fmt.Sprint(i)}, i)
	}
	require.Len(t, r.state.histories.rows["T"]["g"], maxBroadcasters)
	require.NotContains(t, r.state.histories.rows["T"]["g"], "0")
}
