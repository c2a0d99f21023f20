package replica

import (
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/disk"
	"github.com/raftmq/raftmq/internal/iosync"
)

// syncLatency is how long a simulated sync takes.
const syncLatency = 2 * time.Millisecond

// slowDisk holds up every sync of the Raft log and its probe while hold is locked, and adds delay to each.
type slowDisk struct {
	disk.OS
	real  bool
	hold  iosync.RWMutex
	delay atomic.Int64
}

type slowFile struct {
	disk.File
	disk *slowDisk
}

func (d *slowDisk) OpenFile(path string, flag int) (disk.File, error) {
	file, err := d.OS.OpenFile(path, flag)
	if filepath.Ext(path) != ".wal" && filepath.Base(path) != "probe" {
		return file, err
	}
	return slowFile{file, d}, err
}

func (f slowFile) Sync() error {
	if f.disk.real {
		return f.File.Sync()
	}
	f.disk.hold.RLock()
	defer f.disk.hold.RUnlock()
	time.Sleep(syncLatency + time.Duration(f.disk.delay.Load()))
	return nil
}

// The tests of the parallel sync's gates, which ../raftadapter/DESIGN.md describes.

// syncOnOneDisk leaves two of three replicas running, hangs the disk of one, and has both take an entry. It
// returns after the leader's idle appends have repeated its commit index. No majority has stored that entry.
func syncOnOneDisk(t *testing.T, leaderHangs bool) (leader, follower *node, index uint64) {
	g := newGroup(t, 3, 0)
	leader, followers := g.roles()
	follower = followers[0]
	g.stop(followers[1])
	g.barrier(follower)
	g.barrier(leader)
	index = leader.Status().LastIndex + 1
	if leaderHangs {
		g.hang(leader)
	} else {
		g.hang(follower)
	}
	(&stream{size: 100}).send(leader.Replica, 1, nil)
	time.Sleep(stalledAfter - time.Second)
	require.Equal(t, index, follower.Status().LastIndex)
	return leader, follower, index
}

func TestGate1ALeaderAppliesNothingBeforeItsOwnSync(t *testing.T) {
	simulate(t, func(t *testing.T) {
		leader, _, index := syncOnOneDisk(t, true)
		require.Less(t, leader.Status().AppliedIndex, index)
	})
}

func TestGate2AFollowerHearsOfNoCommitBeforeTheLeadersSync(t *testing.T) {
	simulate(t, func(t *testing.T) {
		_, follower, index := syncOnOneDisk(t, true)
		require.Less(t, follower.Status().CommitIndex, index)
	})
}

func TestGate3AFollowerAcknowledgesNothingBeforeItsOwnSync(t *testing.T) {
	simulate(t, func(t *testing.T) {
		leader, _, index := syncOnOneDisk(t, false)
		require.Less(t, leader.Status().CommitIndex, index)
	})
}

func TestAChangeOfMembersIsSyncedBeforeItCounts(t *testing.T) {
	simulate(t, func(t *testing.T) {
		g := newGroup(t, 1, 0)
		n := g.nodes[0]
		thaw := g.hang(n)
		added := make(chan error, 1)
		go func() { added <- n.AddNonvoter(NewID("n2")) }()
		time.Sleep(time.Second)
		require.Empty(t, added)
		thaw()
		require.NoError(t, <-added)
	})
}

func TestAReplicaThatStartsShortOfRoomWritesNoFileBeforehand(t *testing.T) {
	simulate(t, func(t *testing.T) {
		g := newGroup(t, 1, 32<<20)
		n := g.nodes[0]
		g.stop(n)
		n.full = true
		g.start(n)
		g.fill(n, 0, 8, batchBytes)
		synctest.Wait()
		for _, path := range g.files(n, "raft/log/*") {
			info, err := os.Stat(path)
			require.NoError(t, err)
			require.Less(t, info.Size(), int64(3<<20), path)
		}
	})
}
