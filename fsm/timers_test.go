package fsm

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/store"
)

func TestTimerListMatchesASortedSlice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		spread := rapid.SampledFrom([]int64{1, 50, 1 << 40}).Draw(t, "spread")
		var list timerList
		var model []timer
		for offset := range store.LogOffset(1500) {
			switch action := random.IntN(1000); {
			case action < 700 || len(model) == 0:
				added := timer{Waiting{random.Int64N(spread), offset, offset}, random.Int64N(3)}
				list.insert(added)
				at, _ := searchTimers(model, added.Waiting)
				model = slices.Insert(model, at, added)
			case action < 900:
				at := random.IntN(len(model)) * random.IntN(2)
				topic, found := list.remove(model[at].Waiting)
				require.True(t, found)
				require.Equal(t, model[at].topic, topic)
				_, found = list.remove(model[at].Waiting)
				require.False(t, found)
				model = slices.Delete(model, at, at+1)
			case action < 990:
				moved := &model[random.IntN(len(model))]
				list.move(moved.Waiting, func() store.LogOffset { return offset })
				moved.At = offset
			case action < 992:
				list.removeTopic(1)
				model = slices.DeleteFunc(model, func(t timer) bool { return t.topic == 1 })
			default:
				var restored timerList
				require.NoError(t, codec.Decode(codec.Append(nil, &list), &restored))
				list = restored
			}
		}
		var all, low []Waiting
		floor := store.NoFloor
		for _, want := range model {
			if all, floor = append(all, want.Waiting), min(floor, want.At); want.At < 700 {
				low = append(low, want.Waiting)
			}
		}
		require.Equal(t, all, slices.Collect(list.from(Waiting{})))
		require.Equal(t, all[len(all)/2:], slices.Collect(list.from(all[len(all)/2])))
		require.Equal(t, low, list.waitingBelow(nil, 700, len(all)))
		require.Equal(t, floor, list.floor())
		require.Len(t, all, list.count)
	})
}

func FuzzTimerList(f *testing.F) {
	var list timerList
	list.insert(timer{Waiting{5, 100, 200}, 1})
	f.Add(codec.Append(nil, &list))
	f.Fuzz(func(t *testing.T, data []byte) {
		var list, again timerList
		if codec.Decode(data, &list) == nil {
			require.NoError(t, codec.Decode(codec.Append(nil, &list), &again))
			require.Equal(t, list, again)
		}
	})
}

// BenchmarkCheckpointOfAMillionTimers times the capture, during which Apply waits. The timers are
// spread over a year, which packs worst.
func BenchmarkCheckpointOfAMillionTimers(b *testing.B) {
	f, err := Open(store.Options{Dir: b.TempDir(), SegmentBytes: 256 << 20}, nil)
	require.NoError(b, err)
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc) / (1 << 20)
	}
	before := heap()
	random := rand.New(rand.NewPCG(1, 1))
	for i := range store.LogOffset(1_000_000) {
		f.state.timers.insert(timer{Waiting{random.Int64N(365 * 86_400_000), i << 10, i << 10}, 1})
	}
	held := heap() - before
	b.ReportAllocs()
	for b.Loop() {
		_, err := f.Checkpoint()
		require.NoError(b, err)
	}
	b.ReportMetric(held, "MiB-held")
	require.NoError(b, f.Close())
}
