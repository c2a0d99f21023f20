//go:build root && linux

package disks

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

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
	awaitMovedFrom(c, crowded)
	load.AwaitMore(100)
	load.Stop()
	require.Empty(t, load.Failures())
	load.RequireStored(c.Nodes...)
	require.Len(t, c.Holders(0), 3)
	require.NoDirExists(t, crowded.GroupDir(0))
}

func TestImageThatFailsHasItsReplicaRebuiltElsewhere(t *testing.T) {
	t.Parallel()
	c := harness.New(t, harness.Options{Nodes: 4, Groups: 1, Flags: []string{"--heal-after", "2s", "--min-free-disk", "16MiB", "--topics", "t:1"}})
	for _, n := range c.Nodes {
		n.Dir = filepath.Join(newImage(t, "256M").mount, "data")
	}
	c.Start()
	load := goclient.StartLoad(t, c.NameServers(), goclient.LoadOptions{Topic: "t", Senders: 2, Pause: 10 * time.Millisecond})
	load.Await(50)
	broken := c.Leader(0)
	mount, err := os.Open(filepath.Dir(broken.Dir))
	require.NoError(t, err)
	const ext4Shutdown = 0x8004587d // after which all I/O on that file system fails
	require.NoError(t, errors.Join(unix.IoctlSetPointerInt(int(mount.Fd()), ext4Shutdown, 2), mount.Close()))
	c.Nodes = slices.DeleteFunc(c.Nodes, func(n *harness.Node) bool { return n == broken })
	awaitMovedFrom(c, broken)
	require.Error(t, broken.Wait(), "it cannot store the news")
	load.Stop()
	load.RequireStored(c.Nodes...)
}

func awaitMovedFrom(c *harness.Cluster, n *harness.Node) {
	c.AwaitStatus("the replica to move", func(s cluster.Status) error {
		if g := s.Groups[0]; slices.ContainsFunc(g.Replicas, func(r cluster.ReplicaStatus) bool { return r.Node == n.Name }) {
			return fmt.Errorf("%+v", g)
		}
		return nil
	})
}
