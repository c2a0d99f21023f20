//go:build root && linux

package disks

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/goclient"
	"github.com/raftmq/raftmq/e2e/internal/harness"
)

// image is an ext4 file system in a file of the test's own.
type image struct {
	t           *testing.T
	file, mount string
}

func newImage(t *testing.T, size string) *image {
	dir := t.TempDir()
	i := &image{t, filepath.Join(dir, "disk"), filepath.Join(dir, "mount")}
	require.NoError(t, os.Mkdir(i.mount, 0o755))
	i.run("mkfs.ext4", "-q", "-m", "0", "-b", "4096", i.file, size)
	i.attach()
	t.Cleanup(func() { i.run("umount", "--lazy", i.mount) })
	return i
}

func (i *image) run(name string, args ...string) {
	i.t.Helper()
	output, err := harness.Run(i.t, name, args...)
	require.NoError(i.t, err, "%s: %s", name, output)
}

// attach mounts the image with a journal that is committed only on demand.
func (i *image) attach() { i.run("mount", "-o", "loop,commit=300", i.file, i.mount) }

// cutPower leaves only what has reached the block device: it copies the image before unmounting
// writes the rest. No process may be using it.
func (i *image) cutPower() {
	i.run("cp", "--sparse=always", i.file, i.file+".cut")
	i.run("umount", i.mount)
	require.NoError(i.t, os.Rename(i.file+".cut", i.file))
	i.attach()
}

// exhaust takes every free block, and returns the file that holds them.
func (i *image) exhaust() string {
	file, err := os.Create(filepath.Join(i.mount, "filler"))
	require.NoError(i.t, err)
	defer file.Close()
	for size, chunk := int64(0), int64(1<<20); chunk >= 4096; {
		if err := syscall.Fallocate(int(file.Fd()), 0, size, chunk); err == nil {
			size += chunk
		} else {
			require.ErrorIs(i.t, err, syscall.ENOSPC)
			chunk /= 2
		}
	}
	return file.Name()
}

// startOnImages gives each node a disk of its own, and returns a function that cuts the power to all.
func startOnImages(t *testing.T) (c *harness.Cluster, cutPower func()) {
	c = prepare(t, "--checkpoint-size", "4MiB")
	var disks []*image
	for i, n := range c.Nodes {
		disks = append(disks, newImage(t, "256M"))
		n.Dir = filepath.Join(disks[i].mount, "data")
	}
	c.Start()
	return c, func() {
		unsynced := filepath.Join(disks[0].mount, "unsynced")
		require.NoError(t, os.WriteFile(unsynced, []byte("only in the page cache"), 0o644))
		for _, n := range c.Nodes {
			n.Signal(syscall.SIGKILL)
		}
		for i, n := range c.Nodes {
			require.Error(t, n.Wait())
			disks[i].cutPower()
		}
		left, _ := os.ReadFile(unsynced) // it may be missing or empty
		require.Empty(t, left, "the cut must lose what was not synced")
	}
}

func TestImagePowerCutPassesTheCheck(t *testing.T) {
	c, cutPower := startOnImages(t)
	check := harness.StartCheck(t, c.NameServers(), nil)
	for range 2 {
		check.AwaitMore(500)
		cutPower()
		c.Start()
	}
	check.AwaitMore(200)
	check.RequirePass()
}

func TestImagePowerCutLosesNothingAcknowledged(t *testing.T) {
	c, cutPower := startOnImages(t)
	var loads []*goclient.Load
	for round := range 3 {
		load := goclient.StartLoad(t, c.NameServers(), goclient.LoadOptions{Topic: "t", Senders: 16, Size: 4 << 10})
		loads = append(loads, load)
		load.Await(700)
		c.Nodes[round].Broker(0).CommitOffset("g", "t", 0, int64(10+round))
		cutPower()
		load.Stop()
		c.Start()
		require.EqualValues(t, 10+round, c.Nodes[0].Broker(0).Offset("g", "t", 0))
		for _, load := range loads {
			load.RequireStored(c.Nodes...)
		}
	}
	for _, n := range c.Nodes {
		require.NotContains(t, n.Log(), "damaged")
	}
	c.RequireIdenticalReplicas()
}
