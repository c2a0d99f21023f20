package membership

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/cluster"
	"github.com/raftmq/raftmq/e2e/internal/goclient"
	"github.com/raftmq/raftmq/e2e/internal/harness"
)

// manage runs a management command through a node, requires its success, and returns what it printed.
func manage(t *testing.T, n *harness.Node, args ...string) string {
	t.Helper()
	output, err := n.Admin(args...)
	require.NoError(t, err, output)
	return output
}

// requireRefused requires that a management command fails for the given reason.
func requireRefused(t *testing.T, n *harness.Node, reason string, args ...string) {
	t.Helper()
	output, err := n.Admin(args...)
	require.Error(t, err, output)
	require.Contains(t, output, reason)
}

// requireNoStart requires that a node ends with an error, for the given reason.
func requireNoStart(t *testing.T, n *harness.Node, reason string) {
	t.Helper()
	n.Launch()
	require.Error(t, n.Wait())
	n.AwaitLog(reason)
}

func awaitOneGroupEach(c *harness.Cluster) {
	c.AwaitStatus("leaders to spread", func(s cluster.Status) error {
		if slices.ContainsFunc(s.Nodes, func(n cluster.NodeStatus) bool { return len(n.Leads) != 1 }) {
			return fmt.Errorf("%+v", s.Nodes)
		}
		return nil
	})
}

func TestGrowFromOneNodeToFiveAndBackUnderLoad(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 1, Flags: []string{"--checkpoint-size", "1MiB"}})
	first := c.Nodes[0]
	c.CreateTopic("t", 3)
	load := goclient.StartLoad(t, c.NameServers(), goclient.LoadOptions{Topic: "t", Size: 4 << 10})
	load.Await(1000)
	for range 2 {
		a, b := c.NewNode(), c.NewNode()
		a.Launch()
		b.Launch()
		b.AwaitLog("raftmq node add " + b.Name)
		require.Regexp(t, b.Name+" +waiting", manage(t, first, "node", "list"))
		manage(t, first, "node", "add", a.Name, b.Name)
		a.AwaitReady()
		b.AwaitReady()
		load.AwaitMore(200)
	}
	require.Len(t, c.AwaitHealthy().Nodes, 5)
	load.RequireStored(c.Nodes...)

	for _, n := range slices.Backward(c.Nodes[1:]) {
		manage(t, first, "node", "remove", n.Name, "--now")
		require.NoError(t, n.Wait(), "a removed node stops by itself")
		load.AwaitMore(200)
	}
	requireRefused(t, first, "n1 is the last node", "node", "remove", "n1")
	load.Stop()
	require.Empty(t, load.Failures())
	first.Stop()
	first.Start()
	load.RequireStored(first)
	load.RequireConsumed([]string{first.NameServerAddr()})
}

func TestRemovingALeaderMovesItsClientsFirst(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	c.CreateTopic("t", 3)
	load := goclient.StartLoad(t, c.NameServers(), goclient.LoadOptions{Topic: "t", Keyed: true, Senders: 2})
	load.Await(100)
	gone := c.Leader(0)
	rest := c.Others(gone)
	manage(t, gone, "node", "remove", gone.Name)
	require.NoError(t, gone.Wait())
	load.AwaitMore(200)
	load.Stop()
	require.Empty(t, load.Failures())
	load.RequireStored(rest...)

	gone.Launch()
	gone.AwaitLog("was removed from the cluster")
	require.Len(t, c.AwaitHealthy().Nodes, 2)
}

func TestWipedNodeRejoinsUnderLoad(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Flags: []string{"--checkpoint-size", "1MiB"}})
	c.CreateTopic("t", 3)
	load := goclient.StartLoad(t, c.NameServers(), goclient.LoadOptions{Topic: "t", Size: 8 << 10})
	load.Await(1500)
	wiped := c.Leader(0)
	former := wiped.Replica(0).ID
	wiped.Kill()
	wiped.Wipe()
	wiped.Start()
	c.AwaitHealthy()
	require.NotEqual(t, former, wiped.Replica(0).ID)
	require.Positive(t, wiped.Replica(0).SnapshotsInstalled)
	awaitOneGroupEach(c)

	other := c.Others(wiped)[0]
	other.Kill()
	requireRefused(t, wiped, other.Name+" does not count", "node", "drain", wiped.Name)
	requireRefused(t, wiped, "a majority is 2", "node", "remove", wiped.Name)
	load.AwaitMore(200)
	other.Start()
	load.Stop()
	load.RequireStored(wiped)
	c.RequireIdenticalReplicas()
}

func TestAddedGroupTakesMessages(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Groups: 1})
	c.CreateTopic("old", 3)
	old := goclient.StartLoad(t, c.NameServers(), goclient.LoadOptions{Topic: "old"})
	old.Await(100)
	require.Contains(t, manage(t, c.Nodes[1], "cluster", "add-group"), "broker-b is added")
	manage(t, c.Nodes[2], "cluster", "add-group", "extra")
	require.Equal(t, []string{"broker-a", "broker-b", "extra"}, c.Groups())
	awaitOneGroupEach(c)

	c.CreateTopic("new", 1)
	fresh := goclient.StartLoad(t, c.NameServers(), goclient.LoadOptions{Topic: "new", Count: 90})
	fresh.Await(90)
	require.True(t, slices.ContainsFunc(fresh.Acks(), func(a goclient.Ack) bool { return a.Queue.Broker == "extra" }))
	old.AwaitMore(100)
	old.Stop()
	old.RequireStored(c.Nodes...)
	fresh.RequireConsumed(c.NameServers())
	c.RequireIdenticalReplicas()
}

func TestRecoverAfterTheMajorityIsLost(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Groups: 1})
	c.CreateTopic("t", 3)
	before := goclient.StartLoad(t, c.NameServers(), goclient.LoadOptions{Topic: "t", Count: 500})
	before.Await(500)
	survivor := c.Others(c.Leader(0))[0]
	before.RequireStored(survivor)
	formerID := c.AwaitHealthy().ClusterID
	for _, n := range c.Nodes {
		n.Kill()
	}

	output, err := harness.CLI(t, "recover", "--data", survivor.Dir)
	require.Error(t, err)
	require.Contains(t, output, "What may be lost")
	require.Contains(t, output, "add --yes")
	output, err = harness.CLI(t, "recover", "--data", survivor.Dir, "--yes")
	require.NoError(t, err, output)
	survivor.Start()
	require.NotEqual(t, formerID, c.AwaitHealthy().ClusterID)

	after := goclient.StartLoad(t, c.NameServers(), goclient.LoadOptions{Topic: "t"})
	for _, n := range c.Others(survivor) {
		requireNoStart(t, n, "belongs to another cluster")
		n.Wipe()
		n.Launch()
		manage(t, survivor, "node", "add", n.Name)
		n.AwaitReady()
	}
	after.AwaitMore(100)
	after.Stop()
	before.RequireStored(c.Nodes...)
	after.RequireStored(c.Nodes...)
	c.RequireIdenticalReplicas()
}
