package fsm

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestLaterSettingsAreKeptAtLevelTwoAndRefusedBelow(t *testing.T) {
	groups := []ConsumerGroup{
		{RetryPolicy: RetryPolicy{Delays: []time.Duration{time.Second, time.Hour}}},
		{RetryPolicy: RetryPolicy{Initial: time.Second, Max: time.Hour, Multiplier: 3}},
		{Quiet: true}, {Orderly: true}, {ConsumeTimeout: time.Minute},
		{Notes: GroupNotes{Given: true, FromMin: true, Replica: 2, ReplicaForSlow: 3, SysFlag: 4}},
	}
	topics := []Topic{{Ordered: true}, {MessageType: "FIFO"}, {Named: 5}}
	old, r := newReplicaAt(t, level1), newReplica(t)
	for i := range groups {
		groups[i].Name = string(rune('a' + i))
		require.Equal(t, ErrLevelTooLow, old.try(&PutConsumerGroup{Group: groups[i]}, nil))
		r.do(&PutConsumerGroup{Group: groups[i]})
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
