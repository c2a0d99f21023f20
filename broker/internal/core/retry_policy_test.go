package core

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/raftmq/raftmq/fsm"
)

func TestRetryDelays(t *testing.T) {
	levels := []time.Duration{1, 2, 3, 4, 5}
	for _, c := range []struct {
		policy fsm.RetryPolicy
		want   []time.Duration
	}{
		{fsm.RetryPolicy{}, []time.Duration{3, 4, 5, 5}},
		{fsm.RetryPolicy{Delays: []time.Duration{70, 10, 90}}, []time.Duration{70, 10, 90, 90}},
		{fsm.RetryPolicy{Initial: 10, Max: 100, Multiplier: 3}, []time.Duration{10, 30, 90, 100}},
		{fsm.RetryPolicy{Initial: 10, Max: 100, Multiplier: 1}, []time.Duration{10, 10, 10, 10}},
	} {
		var got []time.Duration
		for _, retry := range []int32{1, 2, 3, math.MaxInt32} {
			got = append(got, retryDelay(c.policy, levels, retry))
		}
		require.Equal(t, c.want, got)
	}
}

func TestAGrowingDelayNeverShrinksOrPassesItsMaximum(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		millis := rapid.Int64Range(1, maxGroupDuration.Milliseconds())
		a, b := time.Duration(millis.Draw(t, "a"))*time.Millisecond, time.Duration(millis.Draw(t, "b"))*time.Millisecond
		policy := fsm.RetryPolicy{Initial: min(a, b), Max: max(a, b), Multiplier: rapid.Int64Min(1).Draw(t, "multiplier")}
		require.NoError(t, checkRetryPolicy(policy))
		retry := rapid.Int32Range(math.MinInt32, math.MaxInt32-1).Draw(t, "retry")
		require.IsNonDecreasing(t, []time.Duration{policy.Initial, retryDelay(policy, nil, retry), retryDelay(policy, nil, retry+1), policy.Max})
	})
}
