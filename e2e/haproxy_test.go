//go:build haproxy && unix

package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/goclient"
	"github.com/raftmq/raftmq/e2e/internal/harness"
)

// relaying is so many nodes that none holds all three groups.
const relaying = 5

// Every route names the balancer, so no refresh can be what lets these sends go on.
// Each node takes its turn, since the balancer decides which of them have the client's connections.
func TestKeyedSendsResumeBehindHAProxy(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]struct {
		nodes         int
		inflict, undo func(*harness.Node)
	}{
		"killed":       {3, (*harness.Node).Kill, (*harness.Node).Start},
		"killed relay": {relaying, (*harness.Node).Kill, (*harness.Node).Start},
		"silent":       {3, (*harness.Node).Pause, (*harness.Node).Resume},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const queues = 2 * 3 // in each group, times the groups
			c, nameServers := harness.StartBehindHAProxy(t, fault.nodes, "--topics", "orders:2")
			load := goclient.StartLoad(t, nameServers, goclient.LoadOptions{Topic: "orders", Keyed: true})
			for _, n := range c.Nodes {
				load.AwaitQueues(queues, time.Now())
				fault.inflict(n)
				load.AwaitQueues(queues, time.Now())
				fault.undo(n)
				c.AwaitHealthy()
			}
			load.Stop()
			load.RequireStored(c.Nodes...)
			load.RequireConsumed(nameServers)
		})
	}
}

// A stopping node closes connections that the balancer still has, so the client needs its usual retries.
func TestRollingRestartFailsNoSendBehindHAProxy(t *testing.T) {
	t.Parallel()
	c, nameServers := harness.StartBehindHAProxy(t, relaying, "--topics", "orders:2")
	requireNoSendFails(t, c, nameServers, goclient.LoadOptions{}, func() { rollingRestart(t, c) })
	for _, n := range c.Nodes {
		require.Contains(t, n.Log(), "clients keep their routes")
	}
}

func TestGRPCClientsFailOverBehindHAProxy(t *testing.T) {
	t.Parallel()
	c, nameServers := harness.StartBehindHAProxy(t, relaying)
	check := harness.StartCheck(t, nameServers, []string{"--grpc", c.Endpoint()})
	for _, n := range c.Nodes {
		check.AwaitMore(300)
		n.Kill()
		check.AwaitMore(300)
		n.Start()
		c.AwaitHealthy()
	}
	require.Greater(t, check.RequirePass().ReceivedOverGRPC, 10)
}
