// Package disks tests retention, damage and full disks on real processes. The tests that mount a
// file system of their own need Linux and root: go test -tags root ./e2e/disks
package disks

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/goclient"
	"github.com/raftmq/raftmq/e2e/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

const segmentBytes = 256 << 10

// prepare makes three nodes with one group, small segments, and a topic "t" of one queue.
func prepare(t *testing.T, flags ...string) *harness.Cluster {
	t.Parallel()
	small := []string{"--segment-size", fmt.Sprint(segmentBytes), "--checkpoint-size", "1MiB", "--max-message-size", "64KiB", "--topics", "t:1"}
	return harness.New(t, harness.Options{Groups: 1, Flags: append(small, flags...)})
}

func start(t *testing.T, flags ...string) *harness.Cluster {
	c := prepare(t, flags...)
	c.Start()
	return c
}

// fill has the stock client send about that many segments to "t".
func fill(t *testing.T, c *harness.Cluster, segments int) *goclient.Load {
	const messageBytes = 8 << 10
	count := segments * segmentBytes / messageBytes
	load := goclient.StartLoad(t, c.NameServers(), goclient.LoadOptions{Topic: "t", Count: count, Size: messageBytes})
	load.Await(count)
	return load
}

// files lists those of a node's first group that match a pattern.
func files(t *testing.T, n *harness.Node, pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(n.GroupDir(0), pattern))
	require.NoError(t, err)
	return paths
}

// flipBit counts a negative offset from the file's end.
func flipBit(t *testing.T, path string, offset int64) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	require.NoError(t, err)
	defer file.Close()
	if info, err := file.Stat(); offset < 0 && err == nil {
		offset += info.Size()
	}
	b := make([]byte, 1)
	_, err = file.ReadAt(b, offset)
	require.NoError(t, err)
	_, err = file.WriteAt([]byte{b[0] ^ 4}, offset)
	require.NoError(t, err)
}

// awaitVerified waits until `raftmq verify` finds all three replicas intact and identical.
func awaitVerified(t *testing.T, c *harness.Cluster) {
	t.Helper()
	harness.Eventually(t, "identical replicas", func() error {
		output, err := c.Nodes[0].Admin("verify")
		if err != nil {
			return fmt.Errorf("%w: %s", err, output)
		}
		require.Regexp(t, `broker-a +\d+ +n1,n2,n3 .*identical`, output)
		return nil
	})
}
