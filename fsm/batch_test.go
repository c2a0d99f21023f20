package fsm

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/raftmq/raftmq/internal/record"
)

func init() {
	generate(&StoreBatch{}, func(t *rapid.T, r *replica) Command {
		batch, topic := &StoreBatch{}, drawTopic(t)
		for range rapid.IntRange(1, 3).Draw(t, "messages") {
			m := drawMessage(t)
			m.Topic = topic
			due := rapid.SampledFrom([]int64{0, r.clock + 1}).Draw(t, "due")
			batch.Messages = append(batch.Messages, batched(m, due, rapid.SampledFrom([]string{"", "k1", "k2"}).Draw(t, "key")))
		}
		return batch
	})
}

func batched(m record.Message, due int64, key string) BatchMessage {
	if due != 0 {
		return BatchMessage{preparedRecord(m), due, key}
	}
	return BatchMessage{record.Append(nil, &m), 0, key}
}

func TestBatchIsStoredWholeOrNotAtAll(t *testing.T) {
	r := newReplica(t)
	r.do(dedupTopic("T"), dedupTopic("U"))
	in := func(topic string, queue int32, body string) record.Message {
		return record.Message{Topic: topic, QueueID: queue, Body: []byte(body)}
	}
	later, now := batched(in("T", 0, "later"), r.clock+5, "k1"), batched(in("T", 0, "now"), 0, "k2")
	require.ErrorIs(t, r.try(&StoreBatch{[]BatchMessage{later, now, batched(in("T", 9, "x"), 0, "")}}, nil), ErrNoQueue)
	require.ErrorIs(t, r.try(&StoreBatch{[]BatchMessage{later, now, batched(in("U", 0, "x"), 0, "")}}, nil), ErrBadRecord)
	r.state.timers.held.add("T", maxTimers-1)
	require.ErrorIs(t, r.try(&StoreBatch{[]BatchMessage{now, later, batched(in("T", 0, "x"), r.clock+5, "")}}, nil), ErrExcess)
	r.state.timers.held.drop("T")
	require.Zero(t, r.ConfirmOffset())

	var first, repeat Appended
	require.NoError(t, r.try(&StoreBatch{[]BatchMessage{later, now}}, &first))
	require.NoError(t, r.try(&StoreBatch{[]BatchMessage{later, now, batched(in("T", 0, "new"), 0, "")}}, &repeat))
	require.Equal(t, first.LogOffsets, repeat.LogOffsets[:2])
	r.do(once("T", 0, "k2", "a single repeat"))
	require.Equal(t, []string{"now", "new"}, r.bodies("T", 0))
	r.clock += 5
	r.do(r.fire(10))
	require.Equal(t, []string{"now", "new", "later"}, r.bodies("T", 0))
}
