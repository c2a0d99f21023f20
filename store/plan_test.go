package store_test

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/store"
)

// planModel judges each message by itself, where the planner searches and remembers.
type planModel struct {
	*node
	messages []modelMessage
	waiting  []store.LogOffset
}

func (m *planModel) send(t *rapid.T) {
	for range rapid.IntRange(1, 12).Draw(t, "count") {
		sent := modelMessage{topic: rapid.SampledFrom(modelTopics).Draw(t, "topic"), queue: rapid.Int32Range(0, modelQueues-1).Draw(t, "queue")}
		m.now += rapid.Int64Range(0, 3).Draw(t, "pause")
		sent.time = m.now
		sent.Position = m.Append(message(sent.topic, sent.queue, strings.Repeat("x", rapid.IntRange(1, 1500).Draw(t, "size"))), m.now)
		m.messages = append(m.messages, sent)
	}
	m.commit()
}

func (m *planModel) drawRetention(t *rapid.T) store.Retention {
	ages := rapid.SampledFrom([]time.Duration{0, 5 * time.Millisecond, 20 * time.Millisecond, 60 * time.Millisecond, store.Forever})
	m.now += rapid.Int64Range(0, 20).Draw(t, "pause")
	r := store.Retention{
		Cutoff: cutoffAt(m.now), MaxAge: ages.Draw(t, "age"), TopicAge: rapid.MapOf(rapid.SampledFrom(modelTopics), ages).Draw(t, "topic ages"),
		MaxBytes: rapid.SampledFrom([]int64{0, 0, 0, 2, 5}).Draw(t, "segments") * segmentBytes, Floor: store.NoFloor,
	}
	if len(m.waiting) > 0 {
		r.Floor = m.waiting[0]
	}
	if rapid.Bool().Draw(t, "soft") {
		unread := map[string]store.QueueOffset{}
		for _, topic := range modelTopics {
			for queue := range int32(modelQueues) {
				unread[fmt.Sprint(topic, queue)] = store.QueueOffset(rapid.Int64Range(0, int64(m.Bounds(topic, queue).Max)+1).Draw(t, "unread"))
			}
		}
		r.Unread = func(topic string, queue int32) store.QueueOffset { return unread[fmt.Sprint(topic, queue)] }
		r.Release = min(m.MinOffset()+store.LogOffset(rapid.IntRange(0, 2).Draw(t, "release"))*segmentBytes, segmentOf(m.ConfirmOffset()))
	}
	return r
}

func segmentOf(offset store.LogOffset) store.LogOffset { return offset - offset%segmentBytes }

func (m *planModel) trim(t *rapid.T) {
	r, end := m.drawRetention(t), m.ConfirmOffset()
	old := func(sent modelMessage, now int64) bool {
		age := cmp.Or(r.TopicAge[sent.topic], r.MaxAge)
		return age != 0 && now-sent.time > age.Milliseconds()
	}
	m.messages = slices.DeleteFunc(m.messages, func(sent modelMessage) bool {
		segment := segmentOf(sent.LogOffset)
		freeable := segment < segmentOf(min(r.Floor, end))
		unread := r.Unread != nil && r.TopicAge[sent.topic] == 0 && sent.QueueOffset >= r.Unread(sent.topic, sent.queue)
		return freeable && r.MaxBytes > 0 && int64(end-segment) > r.MaxBytes || old(sent, m.now) && (!unread || freeable && segment < r.Release)
	})
	needed, overdue := min(end, r.Floor), store.NoFloor
	for _, kept := range m.messages {
		if needed = min(needed, kept.LogOffset); old(kept, m.now) {
			overdue = min(overdue, kept.LogOffset)
		}
	}

	plan := m.plan(r)
	m.Trim(plan.Trim)
	require.Equal(t, []store.LogOffset{needed, segmentOf(needed), overdue}, []store.LogOffset{plan.Needed, m.MinOffset(), plan.Overdue})
	require.False(t, plan.Outdated(r.Cutoff))
	require.False(t, m.plan(r).Moves)
	later := m.now + rapid.Int64Range(1, 30).Draw(t, "later")
	if r.Cutoff, r.Release = cutoffAt(later), 0; m.plan(r).Moves {
		require.True(t, plan.Outdated(r.Cutoff), "time alone has changed the plan")
	}
}

func (m *planModel) check(t *rapid.T) {
	var want []store.Holding
	for _, topic := range modelTopics {
		kept := slices.DeleteFunc(slices.Clone(m.messages), func(sent modelMessage) bool { return sent.topic != topic })
		if len(kept) > 0 {
			first := kept[0]
			want = append(want, store.Holding{
				Topic: topic, Messages: int64(len(kept)), Queue: first.queue, At: first.QueueOffset, Offset: first.LogOffset, Time: first.time,
			})
		}
	}
	require.NoError(t, m.AwaitDispatched(t.Context()))
	require.ElementsMatch(t, want, m.Holdings())
	require.Equal(t, len(want) == 0, m.Unneeded())
}

func TestPlansAgreeWithAModel(t *testing.T) {
	root := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(root, "")
		require.NoError(t, err)
		m := &planModel{node: openNode(t, dir, store.Checkpoint{}, func(o *store.Options) { o.KeyIndex = false })}
		t.Repeat(map[string]func(*rapid.T){
			"": m.check, "send": m.send, "send more": m.send, "trim": m.trim,
			"wait or deliver": func(t *rapid.T) {
				if len(m.waiting) > 0 && rapid.Bool().Draw(t, "deliver") {
					m.waiting = m.waiting[1:]
					return
				}
				m.waiting = append(m.waiting, m.add(message("a", 0, "later", withSysFlag(record.TransactionPrepared))).LogOffset)
				m.commit()
			},
			"delete": func(t *rapid.T) {
				topic := rapid.SampledFrom(modelTopics).Draw(t, "topic")
				m.DeleteTopic(topic)
				m.messages = slices.DeleteFunc(m.messages, func(sent modelMessage) bool { return sent.topic == topic })
			},
		})
	})
}

func TestAPlanOfUnchangedQueuesReadsNoFile(t *testing.T) {
	n := newNode(t)
	n.fill(0, 110)
	n.open(n.stop())
	overdue := before(500)
	overdue.Unread = func(string, int32) store.QueueOffset { return 0 }
	require.False(t, n.plan(overdue).Moves)

	require.NoError(t, os.RemoveAll(n.path("consumequeue")))
	require.False(t, n.plan(overdue).Moves)
	require.False(t, n.plan(before(0)).Moves)
}
