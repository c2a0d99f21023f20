package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/goclient"
	"github.com/raftmq/raftmq/e2e/internal/harness"
)

func TestSingleNodeKeepsItsDataOverRestarts(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 1})
	node := c.Nodes[0]
	node.AwaitLog(`msg="?ready"? .*namesrv=` + node.NameServerAddr())
	load := goclient.StartLoad(t, c.NameServers(), goclient.LoadOptions{Topic: "orders"})
	for i, end := range []func(){node.Stop, node.Kill, node.Stop} {
		load.AwaitMore(200)
		node.Broker(0).CommitOffset("g", "orders", 0, int64(i+1))
		end()
		node.Start()
		require.EqualValues(t, i+1, node.Broker(0).Offset("g", "orders", 0))
	}
	load.Stop()
	load.RequireStored(node)
	load.RequireConsumed(c.NameServers())
}

func TestSigtermOfEachNodeInTurnLosesNothing(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	c.CreateTopic("orders", 2)
	load := goclient.StartLoad(t, c.NameServers(), goclient.LoadOptions{Topic: "orders"})
	for _, n := range c.Nodes {
		load.AwaitMore(300)
		n.Stop()
		load.AwaitMore(300)
		n.Start()
	}
	load.Stop()
	load.RequireStored(c.Nodes...)
	load.RequireConsumed(c.NameServers())
	c.RequireIdenticalReplicas()
}

func TestClusterKilledAllAtOnceLosesNothing(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	c.CreateTopic("orders", 2)
	load := goclient.StartLoad(t, c.NameServers(), goclient.LoadOptions{Topic: "orders", Senders: 16})
	load.Await(1000)
	for _, n := range c.Nodes {
		n.Kill()
	}
	c.Start()
	load.AwaitMore(200)
	load.Stop()
	load.RequireStored(c.Nodes...)
	c.RequireIdenticalReplicas()
}
