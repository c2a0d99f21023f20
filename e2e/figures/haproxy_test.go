//go:build haproxy

package figures

import (
	"testing"
	"time"

	"github.com/raftmq/raftmq/e2e/internal/goclient"
	"github.com/raftmq/raftmq/e2e/internal/harness"
)

// The longest that a keyed send of the stock Go client takes, or a queue goes without one, at SIGKILL of
// each node in turn. A new producer for each kill has the balancer spread its connections anew.
func BenchmarkKeyedSendsResumeBehindHAProxy(b *testing.B) {
	const queues = 2 * 3 // in each group, times the groups
	c, nameServers := harness.StartBehindHAProxy(b, 3, "--topics", topic+":2")
	var samples []time.Duration
	failed := 0
	for i := range sized(12, 3) {
		c.AwaitHealthy()
		load := goclient.StartLoad(b, nameServers, goclient.LoadOptions{Topic: topic, Keyed: true, Pause: time.Microsecond})
		load.AwaitQueues(queues, time.Now())
		n, began := c.Nodes[i%len(c.Nodes)], time.Now()
		n.Kill()
		load.AwaitQueues(queues, began)
		load.Stop()
		samples = append(samples, max(load.AwaitQueues(queues, began), load.Slowest()))
		failed += len(load.Failures())
		n.Start()
	}
	reportSpread(b, samples)
	report(b, float64(failed), "failed-sends")
}
