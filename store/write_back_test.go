package store_test

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/disk"
	"github.com/raftmq/raftmq/store"
)

// writtenBack notes the ranges of the CommitLog that are written back, and fails them with failure.
type writtenBack struct {
	unsyncedFS
	ranges  []store.Range
	failure error
}

type writtenBackFile struct {
	disk.File
	fs    *writtenBack
	start int64
}

func (w *writtenBack) OpenFile(path string, flag int) (disk.File, error) {
	file, err := w.unsyncedFS.OpenFile(path, flag)
	start, _ := disk.ParseName(filepath.Base(path))
	return writtenBackFile{file, w, start}, err
}

func (f writtenBackFile) WriteBack(at, bytes int64) error {
	f.fs.ranges = append(f.fs.ranges, store.Range{From: store.LogOffset(f.start + at), To: store.LogOffset(f.start + at + bytes)})
	return f.fs.failure
}

func (n *node) addUntil(end store.LogOffset) {
	for n.ConfirmOffset() < end {
		n.add(message("t", 0, strings.Repeat("x", 100<<10)))
		flushed, err := n.Flush()
		require.NoError(n.t, err)
		n.Confirm(flushed)
	}
}

func TestWriteBackGoesInWholeStepsAndLatchesItsFailure(t *testing.T) {
	const step = store.WriteBackBytes
	fsys := &writtenBack{}
	n := newNode(t, withFS(fsys), withSegments(2*step+step/2))
	for _, end := range []store.LogOffset{step / 2, step, 4 * step} {
		n.addUntil(end)
		require.NoError(t, n.WriteBack())
	}
	require.Equal(t, []store.Range{
		{From: 0, To: step}, {From: step, To: 2 * step}, {From: 2 * step, To: 2*step + step/2}, {From: 2*step + step/2, To: 3*step + step/2},
	}, fsys.ranges)

	fsys.failure = syscall.EIO
	n.addUntil(5 * step)
	require.ErrorIs(t, n.WriteBack(), syscall.EIO)
	fsys.failure = nil
	require.ErrorIs(t, n.Sync(n.ConfirmOffset()), syscall.EIO, "the system reports a lost page only once")
}

// BenchmarkSyncAfter8MiB times the sync, during which the Raft log's own would wait.
func BenchmarkSyncAfter8MiB(b *testing.B) {
	for name, paced := range map[string]bool{"at once": false, "written back": true} {
		b.Run(name, func(b *testing.B) {
			n := newNode(b, withFS(disk.OS{}), withSegments(store.DefaultSegmentBytes))
			var syncing time.Duration
			for b.Loop() {
				if n.addUntil(n.ConfirmOffset() + 8<<20); paced {
					require.NoError(b, n.WriteBack())
				}
				began := time.Now()
				require.NoError(b, n.Sync(n.ConfirmOffset()))
				syncing += time.Since(began)
			}
			b.ReportMetric(syncing.Seconds()*1000/float64(b.N), "ms/sync")
		})
	}
}
