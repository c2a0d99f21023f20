package stats

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestWindowsFollowASteadyRateThroughAResetAndADeletion(t *testing.T) {
	var m meter
	topic, reader := Key{Topic: "t"}, Key{"t", "g"}
	now := time.Date(2026, 1, 1, 23, 0, 0, 0, time.UTC)
	samples := int64(26 * time.Hour / interval)
	for i := range samples + 1 {
		m.add(now, map[Key]int64{topic: 1e6 + 50*i, reader: 1e6 + 5*(i%1000)})
		now = now.Add(interval)
	}
	for w, span := range spans {
		rise := m.rise(topic, Window(w))
		require.InDelta(t, 10, rise.PerSecond, 0.001)
		require.InEpsilon(t, 10*span.Seconds(), rise.Sum, 1.0/12)
		require.InDelta(t, 1, m.rise(reader, Window(w)).PerSecond, 0.01)
	}
	require.Equal(t, 50*samples, m.series[AllStored].risen)
	require.EqualValues(t, 10*86400, m.midnights[AllStored][0]-m.midnights[AllStored][1])

	stored, consumed := m.add(now, map[Key]int64{{Topic: "new"}: 7, {"new", "g"}: 7})
	require.Equal(t, []int64{7, 0}, []int64{stored, consumed})
	require.Zero(t, m.rise(topic, Minute))
}
