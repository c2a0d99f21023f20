package wiring

import (
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/cluster"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/freeport"
)

func TestCoreRunsOnRaft(t *testing.T) {
	port, log := freeport.Block(t, 2), slog.New(slog.DiscardHandler)
	node, err := cluster.Start(t.Context(), cluster.Config{
		Name: "n1", DataDir: t.TempDir(), Bind: "127.0.0.1", GossipPort: port, PeerPort: port + 1, Groups: 2, ClusterName: "c",
		SegmentBytes: 16 << 20, CheckpointBytes: 16 << 20, Logger: log,
	})
	require.NoError(t, err)
	defer node.Close()
	c := NewCore(node, log)
	c.SetSettings(core.Settings{})
	c.Start()
	defer c.Close()
	require.Eventually(t, func() bool { return c.RefreshPlaces(t.Context()) == nil }, time.Minute, time.Millisecond)

	require.NoError(t, c.PutConsumerGroup(t.Context(), "g", func(*fsm.ConsumerGroup) error { return nil }))
	require.NoError(t, c.Metadata.Refresh(t.Context()))
	require.Len(t, c.Metadata.Tables().ConsumerGroups(), 1)
	route, err := c.Route(t.Context(), "%RETRY%g", false)
	require.NoError(t, err)
	require.Len(t, route, 2)

	require.True(t, c.Metadata.MayCommit(cluster.ErrUnknown))
	require.NoError(t, node.Close())
	require.True(t, core.IsUnchanged(core.Unchanged(c.Groups()[1].DeleteTopic("%RETRY%g"))), "a closed node proposes nothing")
}
