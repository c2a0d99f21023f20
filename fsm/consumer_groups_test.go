package fsm

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func init() {
	generate(&BarTopic{}, func(t *rapid.T, _ *replica) Command {
		return &BarTopic{drawGroup(t), drawTopic(t), rapid.Bool().Draw(t, "barred")}
	})
}

func TestBarsOutliveAChangeOfSettingsAndAreBounded(t *testing.T) {
	r := newReplica(t)
	settings := &PutConsumerGroup{ConsumerGroup: ConsumerGroup{Name: "g"}}
	require.Equal(t, errNoConsumerGroup, r.try(&BarTopic{"g", "T", true}, nil))
	r.do(settings, &BarTopic{"g", "c", true}, &BarTopic{"g", "a", true}, &BarTopic{"g", "b", true}, &BarTopic{"g", "b", false}, settings)
	r.save()
	r.restart()
	group, _ := r.ConsumerGroup("g")
	require.Equal(t, []string{"a", "c"}, group.Barred)

	for i := range maxBarred - 2 {
		r.do(&BarTopic{"g", strconv.Itoa(i), true})
	}
	require.Equal(t, errTooManyBarred, r.try(&BarTopic{"g", "T", true}, nil))
	r.do(&DeleteConsumerGroup{"g"}, settings)
	group, _ = r.ConsumerGroup("g")
	require.Empty(t, group.Barred)
}

func TestLaterSettingsAreKeptAtLevelTwoAndRefusedBelow(t *testing.T) {
	groups := []ConsumerGroup{
		{RetryPolicy: RetryPolicy{Delays: []time.Duration{time.Second, time.Hour}}},
		{RetryPolicy: RetryPolicy{Initial: time.Second, Max: time.Hour, Multiplier: 3}},
		{Quiet: true}, {Orderly: true}, {ConsumeTimeout: time.Minute},
		{Notes: ConsumerGroupNotes{Given: true, FromMin: true, Replica: 2, ReplicaForSlow: 3, SysFlag: 4}},
	}
	topics := []Topic{{Ordered: true}, {MessageType: "FIFO"}, {Named: 5}}
	old, r := newReplicaAt(t, level1), newReplica(t)
	for i := range groups {
		groups[i].Name = string(rune('a' + i))
		require.Equal(t, ErrLevelTooLow, old.try(&PutConsumerGroup{ConsumerGroup: groups[i]}, nil))
		r.do(&PutConsumerGroup{ConsumerGroup: groups[i]})
	}
	for i := range topics {
		topics[i].Name = string(rune('a' + i))
		require.Equal(t, ErrLevelTooLow, old.try(&PutTopic{Topic: topics[i]}, nil))
		r.do(&PutTopic{Topic: topics[i]})
	}
	r.save()
	r.restart()
	require.ElementsMatch(t, groups, r.ConsumerGroups())
	require.ElementsMatch(t, topics, r.Topics())
}
