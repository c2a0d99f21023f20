//go:build root

package figures

import (
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/raftmq/raftmq/e2e/internal/harness"
)

// What a cluster on volumes of one size takes before it refuses a send, as a ratio to three nodes.
func BenchmarkCapacity(b *testing.B) {
	held := map[int]float64{}
	for _, nodes := range []int{3, 6, 9} {
		b.Run(fmt.Sprint("nodes=", nodes), func(b *testing.B) {
			volumes := make([]string, nodes)
			for i := range volumes {
				volumes[i] = newVolume(b, sized("1G", "256M"))
			}
			c := harness.New(b, harness.Options{Nodes: nodes})
			for i, n := range c.Nodes {
				n.Dir = filepath.Join(volumes[i], "data")
			}
			c.Start()
			spreadTopic(b, c)
			conns := make([]*harness.Conn, nodes)
			for group := range conns {
				conns[group] = c.Leader(group).Broker(group)
			}
			var sent atomic.Int64
			var refusal error
			for body := make([]byte, 256<<10); refusal == nil; { // in step, as a producer's round robin is
				var sends errgroup.Group
				for _, conn := range conns {
					sends.Go(func() error {
						err := send(conn, body)
						if err == nil {
							sent.Add(int64(len(body)))
						}
						return err
					})
				}
				refusal = sends.Wait()
			}
			require.ErrorContains(b, refusal, "disk")
			held[nodes] = float64(sent.Load())
			report(b, held[nodes]/mb, "held-MB")
			report(b, held[nodes]/held[3], "to-3-nodes")
		})
	}
}

// newVolume mounts an ext4 file system in a file of the benchmark's own.
func newVolume(b *testing.B, size string) string {
	dir := b.TempDir()
	file, mount := filepath.Join(dir, "disk"), filepath.Join(dir, "mount")
	run := func(name string, args ...string) {
		output, err := harness.Run(b, name, args...)
		require.NoError(b, err, output)
	}
	require.NoError(b, os.Mkdir(mount, 0o755))
	run("mkfs.ext4", "-q", "-m", "0", file, size)
	run("mount", "-o", "loop", file, mount)
	b.Cleanup(func() { run("umount", "--lazy", mount) })
	return mount
}
