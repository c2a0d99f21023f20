package cluster

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/cluster/internal/clock"
	"github.com/raftmq/raftmq/cluster/internal/peer"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/disk"
	"github.com/raftmq/raftmq/internal/record"
)

// hangingDisk hangs when a file is opened whose path contains at, until release is closed.
type hangingDisk struct {
	disk.OS
	at      string
	hangs   atomic.Bool
	release chan struct{}
}

func (d *hangingDisk) OpenFile(path string, flag int) (disk.File, error) {
	if strings.Contains(path, d.at) {
		d.hangs.Store(true)
		<-d.release
	}
	return d.OS.OpenFile(path, flag)
}

func TestClocksAreComparedWhileTheDiskHangs(t *testing.T) {
	t.Parallel()
	volume := &hangingDisk{at: fmt.Sprintf("commitlog/%020d", 1<<20), release: make(chan struct{})}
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
	g := n.groups.held(0)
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

// A peer that took the reading of such a node at face value would adopt its time as the earlier one.
func TestAStartingNodeHidesAClockThatIsBehindItsLastRun(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 2, oneGroup)
	asker, behind := nodes[0], nodes[1]
	eventually(t, "the time to be stored", func() error {
		if memory, err := behind.dir.Clock(); err != nil || memory.Seen.IsZero() {
			return cmp.Or(err, errors.New("none yet"))
		}
		return nil
	})
	behind.stop()

	volume, system := &hangingDisk{at: "groups/0", release: make(chan struct{})}, clock.System()
	release := sync.OnceFunc(func() { close(volume.release) })
	defer release()
	behind.Host.Disk, behind.Host.Clock = volume, func() (time.Time, time.Duration) {
		now, monotonic := system()
		return now.Add(-time.Hour), monotonic
	}
	behind.launch()
	eventually(t, "its peer port", func() error {
		_, err := peer.Probe[report](t.Context(), asker.mesh.To("n2"), reportService)
		return err
	})
	reading, err := peer.Probe[clock.Reading](t.Context(), asker.mesh.To("n2"), clockService)
	require.True(t, err != nil || reading.Confidence == clock.Doubtful, "%+v", reading)
	release()
	require.NoError(t, behind.outcome())
}
