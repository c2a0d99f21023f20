package figures

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/harness"
)

// The bytes that reach the peer port of a node that missed 100 MB of a 5 GB log. Checkpoints are
// frequent, so that the Raft log no longer has what it missed.
func BenchmarkCatchUp(b *testing.B) {
	size, missed := sized[int64](5*gb, 60*mb), sized[int64](100*mb, 20*mb)
	c := harness.Start(b, harness.Options{Groups: 1, Proxied: true, Flags: []string{"--topics", topic, "--checkpoint-size", sized("16MiB", "2MiB")}})
	fill(b, c.Leader(0), size-missed, mb)
	c.AwaitHealthy()
	behind := c.Others(c.Leader(0))[0]
	behind.Stop()
	fill(b, c.Leader(0), missed, mb)

	before := behind.PeerBytes()
	took := timeToReady(b, behind)
	c.AwaitHealthy()
	_, end := behind.Broker(0).Bounds(topic, 0)
	require.Equal(b, size/mb, end)
	require.Positive(b, behind.Replica(0).SnapshotsInstalled, "the Raft log was enough")
	report(b, float64(missed)/mb, "missed-MB")
	report(b, float64(behind.PeerBytes()-before)/mb, "received-MB")
	report(b, milliseconds(took), "ms-to-ready")
}
