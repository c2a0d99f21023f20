//go:build root && linux

package disks

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/cluster"
	"github.com/raftmq/raftmq/e2e/internal/goclient"
	"github.com/raftmq/raftmq/e2e/internal/harness"
)

func TestImageThatNearsItsReserveShedsAReplica(t *testing.T) {
	t.Parallel()
	const reserve = 16 << 20
	c := harness.New(t, harness.Options{Nodes: 4, Groups: 1, Flags: []string{"--min-free-disk", fmt.Sprint(reserve), "--topics", "t:1"}})
	for _, n := range c.Nodes {
		n.Dir = filepath.Join(newImage(t, "256M").mount, "data")
	}
	c.Start()
	load := goclient.StartLoad(t, c.NameServers(), goclient.LoadOptions{Topic: "t", Senders: 2, Size: 4 << 10})
	load.Await(500)
	crowded := c.Leader(0)
	filler, err := os.Create(filepath.Join(filepath.Dir(crowded.Dir), "filler"))
	require.NoError(t, err)
	defer filler.Close()
	require.NoError(t, syscall.Fallocate(int(filler.Fd()), 0, 0, int64(crowded.Metric("raftmq_disk_free_bytes"))-reserve*7/4))
	c.AwaitStatus("the replica to move", func(s cluster.Status) error {
		if g := s.Groups[0]; slices.ContainsFunc(g.Replicas, func(r cluster.ReplicaStatus) bool { return r.Node == crowded.Name }) {
			return fmt.Errorf("%+v", g)
		}
		return nil
	})
	load.AwaitMore(100)
	load.Stop()
	require.Empty(t, load.Failures())
	load.RequireStored(c.Nodes...)
	require.Len(t, c.Holders(0), 3)
	require.NoDirExists(t, crowded.GroupDir(0))
}
