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

func requireCarriesMessages(t *testing.T, c *harness.Cluster, nodes ...*harness.Node) {
	t.Helper()
	c.CreateTopic("t", 1)
	load := goclient.StartLoad(t, c.NameServers(), goclient.LoadOptions{Topic: "t", Count: 30})
	load.Await(30)
	load.RequireStored(nodes...)
}

func TestFoundersStartedOneByOneSayWhatTheyWaitFor(t *testing.T) {
	t.Parallel()
	c := harness.New(t, harness.Options{})
	n1, n2, n3 := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	// No resolver is asked about a name with an empty label.
	n3.Join = append(n3.Join, "not..yet:1")
	n3.Launch()
	n3.AwaitLog(`1 of 3 founders are here \(n3\).*not..yet:1: the name does not resolve yet`)
	n1.Launch()
	n1.AwaitLog(`2 of 3 founders are here \(n1, n3\); ` + n2.GossipAddr() + ": no answer")
	require.Error(t, n1.Ready())
	n3.Kill()
	n2.Launch()
	n3.Start()
	c.AwaitHealthy()
	requireCarriesMessages(t, c, c.Nodes...)
}

func TestNodeThatDoesNotBelongSaysWhy(t *testing.T) {
	t.Parallel()
	const secret = "the secret of this cluster"
	c := harness.Start(t, harness.Options{Groups: 1, Flags: []string{"--secret", secret}})
	member := c.Nodes[0]

	twin := c.NewNode()
	twin.Dir = member.Dir
	requireNoStart(t, twin, "in use by another raftmq process")

	stranger := c.NewNode()
	join := stranger.Join
	stranger.Join = nil
	stranger.Start()
	stranger.Stop()
	stranger.Join = join
	requireNoStart(t, stranger, "it belongs to another cluster")

	outsider := c.NewNode()
	outsider.Flags = []string{"--secret", "the secret of another cluster"}
	outsider.Launch()
	outsider.AwaitLog("its secret differs")
	outsider.Kill()

	for reason, flags := range map[string][]string{
		"requires the cluster's secret": nil,
		"the secrets differ":            outsider.Flags,
	} {
		output, err := harness.CLI(t, append([]string{"node", "remove", "n3", "--node", member.PeerAddr()}, flags...)...)
		require.Error(t, err)
		require.Contains(t, output, reason)
	}
	output, err := harness.CLI(t, "node", "list", "--node", member.PeerAddr(), "--secret", secret)
	require.NoError(t, err, output)
	require.Regexp(t, "n3 +ready", output)

	member.Stop()
	join, member.Join, member.Expect = member.Join, nil, 0
	requireNoStart(t, member, `has peers \(n2, n3\) and no --join`)
	member.Join = join
	member.Start()
	require.Len(t, c.AwaitHealthy().Nodes, 3)
	requireCarriesMessages(t, c, c.Nodes[:3]...)
}

func TestNodesFindEachOtherAfterALongPartition(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Groups: 1, Proxied: true})
	apart := c.Nodes[2]
	apart.Isolate()
	// The reminder comes 30 s after the first notice, by when memberlist has given the others up.
	apart.AwaitLog(`(?s)no word from n1, n2.*no word from n1, n2`)
	c.AwaitStatus("n3 to be missed", func(s cluster.Status) error {
		if !slices.ContainsFunc(s.Nodes, func(n cluster.NodeStatus) bool { return n.State == cluster.StateUnreachable }) {
			return fmt.Errorf("%+v", s.Nodes)
		}
		return nil
	})
	c.Heal()
	apart.AwaitReady()
	c.AwaitHealthy()
	requireCarriesMessages(t, c, c.Nodes...)
}
