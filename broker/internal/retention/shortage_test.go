package retention

import (
	"cmp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/raftmq/raftmq/store"
)

const segmentBytes = 100

func TestTheOldestSegmentsOfAllGroupsAreGivenAndNoMore(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		type aged struct {
			time  int64
			group int
		}
		var all []aged
		short := store.LogOffset(rapid.IntRange(0, 20*segmentBytes).Draw(t, "short"))
		offers, left := make([]offer, rapid.IntRange(1, 4).Draw(t, "groups")), short
		for i := range offers {
			offers[i] = offer{Group: i, Freed: store.LogOffset(rapid.IntRange(0, segmentBytes).Draw(t, "freed"))}
			left -= offers[i].Freed
			for at, time := range slices.Sorted(slices.Values(rapid.SliceOfN(rapid.Int64Range(0, 20), 0, 8).Draw(t, "times"))) {
				from := store.LogOffset(at * segmentBytes)
				offers[i].Segments, all = append(offers[i].Segments, segment{time, from, from + segmentBytes}), append(all, aged{time, i})
			}
		}
		slices.SortStableFunc(all, func(a, b aged) int { return cmp.Compare(a.time, b.time) })
		want := map[int]store.LogOffset{}
		for i := 0; i < len(all) && store.LogOffset(i*segmentBytes) < left; i++ {
			want[all[i].group] += segmentBytes
		}
		require.Equal(t, want, releaseOldest(rapid.Permutation(offers).Draw(t, "order"), short))
	})
}
