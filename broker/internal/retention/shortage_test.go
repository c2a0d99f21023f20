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

// begun has the time of each of a log's segments.
type begun []int64

func (begun) SegmentEnd(offset store.LogOffset) store.LogOffset { return offset + segmentBytes }

func (b begun) SegmentTime(offset store.LogOffset) (int64, error) { return b[offset/segmentBytes], nil }

func TestTheOldestSegmentsOfAllGroupsAreGivenAndNoMore(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		type segment struct {
			time  int64
			group int
		}
		var all []segment
		spares := make([]reclaimable, rapid.IntRange(1, 4).Draw(t, "groups"))
		want := make([]store.LogOffset, len(spares))
		for i := range spares {
			times := slices.Sorted(slices.Values(rapid.SliceOfN(rapid.Int64Range(0, 20), 0, 8).Draw(t, "times")))
			gone := rapid.IntRange(0, len(times)).Draw(t, "gone")
			want[i] = store.LogOffset(gone * segmentBytes)
			spares[i] = reclaimable{begun(times), want[i], store.LogOffset(len(times) * segmentBytes)}
			for _, time := range times[gone:] {
				all = append(all, segment{time, i})
			}
		}
		short := rapid.IntRange(-segmentBytes, 20*segmentBytes).Draw(t, "short")
		slices.SortStableFunc(all, func(a, b segment) int { return cmp.Compare(a.time, b.time) })
		for i := 0; i < len(all) && i*segmentBytes < short; i++ {
			want[all[i].group] += segmentBytes
		}

		require.NoError(t, releaseOldest(spares, store.LogOffset(short)))
		for i, s := range spares {
			require.Equal(t, want[i], s.from)
		}
	})
}
