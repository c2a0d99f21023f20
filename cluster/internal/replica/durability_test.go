package replica

import (
	"context"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/disk"
)

// slowDisk holds up every sync of the Raft log and its probe while hold is locked, and adds delay to each.
type slowDisk struct {
	disk.OS
	hold  sync.RWMutex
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
	f.disk.hold.RLock()
	defer f.disk.hold.RUnlock()
	time.Sleep(time.Duration(f.disk.delay.Load()))
	return f.File.Sync()
}

func TestNothingTakesEffectWhileOnlyOneDiskHasSynced(t *testing.T) {
	t.Parallel()
	g := newGroup(t, 3, 0)
	leader, followers := g.roles()
	g.stop(followers[1])
	for _, slow := range []*node{leader, followers[0]} {
		g.barrier(followers[0])
		g.barrier(leader)
		last, _ := leader.Replica.log.Last()
		var acknowledged atomic.Bool
		s := &stream{size: 100}
		func() {
			slow.disk.hold.Lock()
			defer slow.disk.hold.Unlock()
			s.send(leader.Replica, 1, func() { acknowledged.Store(true) })
			g.eventually("the follower has the entry", func() bool { return followers[0].Replica.log.Term(last+1) > 0 })
			// Long enough for the leader's idle append, which repeats its commit index.
			ctx, cancel := context.WithTimeout(t.Context(), 2*idleAppendInterval+200*time.Millisecond)
			defer cancel()
			require.Error(t, followers[0].machine.await(ctx, last+1))
			require.LessOrEqual(t, leader.machine.applied.Load(), last)
			require.False(t, acknowledged.Load())
		}()
		require.Empty(t, s.failures())
	}
}
