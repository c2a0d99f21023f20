package raftstore

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/disk"
)

func TestANewLogThatIsInUseMovesToFilesThatWereWrittenBeforehand(t *testing.T) {
	t.Parallel()
	synctest.Test(t, moveToBlankFiles)
}

func moveToBlankFiles(t *testing.T) {
	const segmentBytes, entryBytes = 4 * inUseBytes, inUseBytes / 4
	dir := create(t)
	options := Options{Volume: disk.OS{}, Dir: dir, SegmentBytes: segmentBytes, Fail: func(error) {}}
	s, _, err := Open(options)
	require.NoError(t, err)
	// add returns the sizes of the segments' files, and how many spares there are.
	add := func(count int) (sizes []int64, spares int) {
		for range count {
			appendCommands(t, s.Log, 1, entryBytes)
			s.Log.writing.Lock() // held by a rotation
			s.Log.files.spares.background.Wait()
			s.Log.writing.Unlock()
		}
		for _, path := range segments(t, dir) {
			info, err := os.Stat(path)
			require.NoError(t, err)
			sizes = append(sizes, info.Size())
		}
		return sizes, len(s.Log.files.spares.files)
	}

	_, spares := add(4)
	require.Zero(t, spares, "a log that is hardly used takes no more room")
	sizes, _ := add(3)
	require.Len(t, sizes, 3)
	require.Less(t, sizes[1], int64(segmentBytes/2), "the file that had to grow is left early")
	require.Greater(t, sizes[2], int64(segmentBytes))
	later, spares := add(8)
	require.Equal(t, sizes, later)
	require.Equal(t, 1, spares)

	s.Log.DropSpares()
	_, spares = add(16)
	require.Zero(t, spares, "none is written while room is short")
	require.NoError(t, s.Close())

	require.NoError(t, os.WriteFile(filepath.Join(dir, logDir, blankFile), []byte("half written"), 0o600))
	s, _, err = Open(options)
	require.NoError(t, err)
	require.NoFileExists(t, filepath.Join(dir, logDir, blankFile))
	for index := uint64(2); index <= 32; index++ {
		data, err := s.Log.Data(index, 1)
		require.NoError(t, err)
		require.Equal(t, command(index, 1, entryBytes).Data, data)
	}
	require.NoError(t, s.Close())
}

func TestABlankFileIsWrittenSlowlyAndDoesNotHoldUpClosing(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		dir := create(t)
		s, _, err := Open(Options{Volume: disk.OS{}, Dir: dir, SegmentBytes: 32 * inUseBytes, Fail: func(error) {}})
		require.NoError(t, err)
		appendCommands(t, s.Log, 3, inUseBytes)

		time.Sleep(time.Second - time.Millisecond)
		blank := filepath.Join(dir, logDir, blankFile)
		info, err := os.Stat(blank)
		require.NoError(t, err)
		require.EqualValues(t, 2560<<10, info.Size())

		began := time.Now()
		require.NoError(t, s.Close())
		require.Zero(t, time.Since(began))
		require.NoFileExists(t, blank)
	})
}
