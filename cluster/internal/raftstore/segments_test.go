package raftstore

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
)

// It is not parallel, since it measures the whole heap.
func TestFullSegmentsKeepNoWriteBuffer(t *testing.T) {
	const entries, size = 16, 1 << 20
	live := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	s, before := mustOpen(t, create(t)), live()
	appendCommands(t, s.Log, entries, size) // each fills a segment
	last, _ := s.Log.Last()
	s.Log.Uncache(last)
	require.Less(t, live()-before, int64(entries*size/2))
	for index := last - entries + 1; index <= last; index++ {
		data, err := s.Log.Data(index, 1)
		require.NoError(t, err)
		require.Equal(t, command(index, 1, size).Data, data)
	}
	require.NoError(t, s.Close())
}
