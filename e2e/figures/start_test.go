package figures

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/internal/protocol"
)

// From starting the processes on empty directories until every one is ready.
func BenchmarkTimeToReady(b *testing.B) {
	for _, nodes := range []int{1, 3} {
		b.Run(fmt.Sprint("nodes=", nodes), func(b *testing.B) {
			c := harness.New(b, harness.Options{Nodes: nodes})
			var samples []time.Duration
			for range sized(10, 2) {
				samples = append(samples, timeToReady(b, c.Nodes...))
				for _, n := range c.Nodes {
					n.Kill()
					n.Wipe()
				}
			}
			reportSpread(b, samples)
		})
	}
}

// From starting a killed node until it serves its last message. The kill comes at a bad time: the
// node has most of a checkpoint's worth of 1 KB messages to replay.
func BenchmarkRestartAfterKill(b *testing.B) {
	for _, size := range sized([]int64{gb, 10 * gb}, []int64{20 * mb}) {
		b.Run(fmt.Sprintf("log=%dMB", size/mb), func(b *testing.B) {
			n := harness.Start(b, harness.Options{Nodes: 1, Flags: []string{"--topics", topic}}).Nodes[0]
			tail := sized[int64](180*mb, 2*mb)
			messages := fill(b, n, size-tail, mb)
			n.Stop() // which checkpoints
			n.Start()
			checkpoint := n.Replica(0).CheckpointIndex
			messages += fill(b, n, tail, 1000)
			require.Equal(b, checkpoint, n.Replica(0).CheckpointIndex, "a checkpoint has shortened the replay")
			n.Kill()

			began := time.Now()
			timeToReady(b, n)
			held := harness.Fields{"sysFlag": protocol.PullHasSubscription | protocol.PullMayBeHeld}
			last := n.Broker(0).Records(n.Broker(0).Do(harness.PullRequest(topic, 0, messages-1, held)))
			report(b, milliseconds(time.Since(began)), "ms")
			require.Len(b, last, 1)
		})
	}
}
