package store_test

import (
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/disk"
	"github.com/raftmq/raftmq/store"
)

func TestExpiredEntriesLeaveAQueueFileThatIsStillInUse(t *testing.T) {
	n := newNode(t, withSegments(16<<20), withFS(disk.OS{}))
	n.fill(0, 40_000)
	n.open(n.stop())
	n.Trim(store.Trim{Queues: []store.QueueTrim{{Queue: 0, Min: 19_990}}})
	n.open(n.stop())

	files, _ := filepath.Glob(n.path("consumequeue", "*", "0", "*0"))
	require.Len(t, files, 1)
	var stat syscall.Stat_t
	require.NoError(t, syscall.Stat(files[0], &stat))
	require.Less(t, stat.Blocks*512, stat.Size/4)
	require.Equal(t, filled(0, 39_980, 40_000), n.bodies("t", 0))
}
