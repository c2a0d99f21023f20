package fsm

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func init() {
	generate(&RaiseLevel{}, func(t *rapid.T, _ *replica) Command {
		return &RaiseLevel{To: rapid.IntRange(0, Level).Draw(t, "level")}
	})
}

func TestLevelStartsAtOneAndNeverFalls(t *testing.T) {
	r := newReplica(t)
	require.Equal(t, 1, r.Level())
	r.do(&RaiseLevel{To: Level}, &RaiseLevel{To: 0})
	r.save()
	r.restart()
	require.Equal(t, Level, r.Level())
}

func TestUnsupportedLevelHaltsTheGroup(t *testing.T) {
	r := newReplica(t)
	_, err := r.Apply(1, [][]byte{Encode(&RaiseLevel{To: Level + 1})})
	require.ErrorContains(t, err, "run a newer one on this node")
	require.Equal(t, 1, r.Level())
}
