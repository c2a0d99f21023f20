package cluster

import (
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/disk"
)

// slowRoster is a disk on which, while slow is set, a node takes long to store a roster.
type slowRoster struct {
	disk.OS
	slow *atomic.Bool
}

func (s slowRoster) OpenKV(path string, readOnly bool) (disk.KV, error) {
	kv, err := s.OS.OpenKV(path, readOnly)
	if err != nil || filepath.Base(path) != "node.db" {
		return kv, err
	}
	return slowKV{kv, s.slow}, nil
}

type slowKV struct {
	disk.KV
	slow *atomic.Bool
}

func (s slowKV) Set(key string, value []byte) error {
	if s.slow.Load() {
		time.Sleep(100 * time.Millisecond)
	}
	return s.KV.Set(key, value)
}

func TestEveryNodeShowsAChangeOnceItsCommandHasReturned(t *testing.T) {
	t.Parallel()
	nodes := newFounders(t, 3, oneGroup)
	late, slow := nodes[2], new(atomic.Bool)
	late.Host.Disk = slowRoster{slow: slow}
	start(nodes...)
	settle(nodes...)
	admin, ctx := nodes[0].operator(), bounded(t)
	_, err := admin.AddGroup(ctx, "spare")
	require.NoError(t, err)
	slow.Store(true)

	require.NoError(t, admin.RetireGroup(ctx, "spare"))
	require.Len(t, late.Status(ctx).Groups, 1)

	require.NoError(t, admin.Pause(ctx, true))
	require.True(t, late.Status(ctx).Paused)

	added := newNode(t, "n4", nodes...)
	added.launch()
	require.NoError(t, admin.AddNode(ctx, "n4"))
	require.Len(t, late.Status(ctx).Nodes, 4)
	awaitStarted(added)

	require.NoError(t, admin.Pause(ctx, false))
	require.False(t, late.Status(ctx).Paused)

	require.NoError(t, added.operator().RemoveNode(ctx, "n4", true), "asked through itself")
	require.Len(t, late.Status(ctx).Nodes, 3)
	added.awaitRemoved()
}
