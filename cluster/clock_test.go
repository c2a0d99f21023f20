package cluster

import (
	"bytes"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/cluster/internal/clock"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/disk"
	"github.com/raftmq/raftmq/internal/record"
)

// hangingDisk hangs when the CommitLog opens its second segment, until release is closed.
type hangingDisk struct {
	disk.OS
	hangs   atomic.Bool
	release chan struct{}
}

func (d *hangingDisk) OpenFile(path string, flag int) (disk.File, error) {
	if strings.Contains(path, fmt.Sprintf("commitlog/%020d", 1<<20)) {
		d.hangs.Store(true)
		<-d.release
	}
	return d.OS.OpenFile(path, flag)
}

func TestClocksAreComparedWhileTheDiskHangs(t *testing.T) {
	t.Parallel()
	volume := &hangingDisk{release: make(chan struct{})}
	defer close(volume.release)
	var jump atomic.Int64
	system := clock.System()
	n := startCluster(t, 1, func(c *Config) {
		c.Host.Disk = volume
		c.Host.Clock = func() (time.Time, time.Duration) {
			now, monotonic := system()
			return now.Add(time.Duration(jump.Load())), monotonic
		}
	})[0]
	g := n.Directory().Metadata()
	require.NoError(t, g.commit(bounded(t), &fsm.PutTopic{Topic: fsm.Topic{Name: "t", ReadQueues: 1, WriteQueues: 1, Perm: 6}}))
	// An entry that fills a segment holds the FSM's tables while it waits for the disk.
	records := bytes.Repeat(record.Append(nil, &record.Message{Topic: "t", Body: make([]byte, 600<<10)}), 3)
	g.Propose(fsm.Encode(&fsm.Append{Records: records}), func([]byte, error) {})
	require.NoError(t, n.loops.Await(bounded(t), func() bool { return volume.hangs.Load() && !g.FSM().Readable() }))

	// One comparison may have been under way, so it takes two to show that they go on.
	for _, skew := range []time.Duration{time.Hour, 2 * time.Hour} {
		jump.Store(int64(skew))
		require.NoError(t, n.loops.Await(bounded(t), func() bool { return n.Clock().Status().Skew.Round(time.Hour) == skew }))
	}
}
