package cluster

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/cluster/internal/peer"
	"github.com/raftmq/raftmq/internal/network"
	"github.com/raftmq/raftmq/internal/nodeinfo"
)

const testSecret = "the secret of the test cluster"

func withSecret(c *Config) { c.Secret = testSecret }

func TestANodeAloneKeepsItsClusterAcrossRestarts(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 1)
	n := nodes[0]
	n.write("before")
	id := n.Roster().ClusterID
	require.Equal(t, "broker-a", n.groups.All()[0].Name())
	n.HandOver(bounded(t))
	n.stop()

	n.ClusterName, n.Groups = "Other", 2
	start(n)
	requireFacts(nodes, "before")
	require.Equal(t, id, n.Roster().ClusterID)
	require.Equal(t, "DefaultCluster", n.Roster().ClusterName)
	require.Len(t, n.groups.All(), 1)
	n.awaitLog("were fixed at founding")
}

func TestFoundersFormOneClusterInAnyOrder(t *testing.T) {
	t.Parallel()
	nodes := newFounders(t, 3, withSecret)
	nodes[2].launch()
	nodes[2].awaitLog("1 of 3 founders are here (n3); " + nodes[2].Join[0] + ": no answer")
	nodes[0].launch()
	nodes[2].awaitLog("2 of 3 founders are here (n1, n3)")
	nodes[0].stop()
	nodes[1].launch()
	nodes[0].launch()
	awaitStarted(nodes...)
	settle(nodes...)
	awaitLeaders(nodes, 1, 1, 1)

	nodes[1].write("hello")
	requireFacts(nodes, "hello")
	require.Equal(t, nodeinfo.Peer{Name: "n2", Alive: true, Meta: []byte("meta of n2")}, nodes[0].members.Peers()[1])
}

func TestFoundersThatDisagreeWaitUntilTheyAgree(t *testing.T) {
	t.Parallel()
	nodes := newFounders(t, 2, oneGroup)
	nodes[1].Groups = 2
	nodes[0].launch()
	nodes[1].launch()
	nodes[0].awaitLog("--groups is 1 here and 2 on n2")
	nodes[1].awaitLog("--groups is 2 here and 1 on n1")
	nodes[1].stop()
	nodes[1].Groups = 1
	nodes[1].launch()
	awaitStarted(nodes...)
	settle(nodes...)
}

func TestALateFounderIsSurplus(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 1)
	late := newNode(t, "n2", nodes...)
	late.Expect = 1
	late.launch()
	late.awaitLog("n2 is no member of the cluster of n1")
	require.Equal(t, "n2", nodes[0].Status(t.Context()).Waiting[0].Name)
	require.Len(t, nodes[0].members.Peers(), 1)
}

func TestTheClusterFormsAgainWhenEveryAddressChanges(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3, oneGroup)
	nodes[0].write("before")
	stop(nodes...)
	// Two swap addresses, as containers do.
	a, b := &nodes[0].Config, &nodes[1].Config
	a.PeerPort, a.GossipPort, b.PeerPort, b.GossipPort = b.PeerPort, b.GossipPort, a.PeerPort, a.GossipPort
	nodes[2].move()
	for _, n := range nodes {
		n.Join = gossipAddresses(nodes)
	}
	start(nodes...)
	settle(nodes...)
	requireFacts(nodes, "before")
}

func TestANodeThatDoesNotBelongIsRefused(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 2, oneGroup, withSecret)
	stranger := startCluster(t, 1, withSecret)[0]
	stranger.stop()
	stranger.Join = gossipAddresses(nodes)
	require.ErrorContains(t, stranger.refusal(), "it belongs to another cluster")

	namesake := newNode(t, "n2", nodes...)
	namesake.Secret = testSecret
	require.ErrorContains(t, namesake.refusal(), `another node named "n2" is running`)

	misnamed := newNode(t, "n3", nodes...)
	misnamed.Secret, misnamed.ClusterName = testSecret, "Staging"
	require.ErrorContains(t, misnamed.refusal(), `a cluster named "DefaultCluster", and --cluster-name is "Staging"`)

	for _, secret := range []string{"", "the secret of another cluster"} {
		outsider := newNode(t, "n4", nodes...)
		outsider.Secret = secret
		outsider.launch()
		outsider.awaitLog("its secret differs")
	}

	settle(nodes...)
	nodes[0].stop()
	nodes[0].Join, nodes[0].Expect = nil, 0
	require.ErrorContains(t, nodes[0].refusal(), "has peers (n2) and no --join")
}

func TestAnEmptyNodeDoesNotChooseBetweenTwoClusters(t *testing.T) {
	t.Parallel()
	right, wrong := startCluster(t, 1)[0], newNode(t, "x1")
	start(wrong)
	torn := newNode(t, "n2", right, wrong)
	torn.launch()
	torn.awaitLog("--join leads to two clusters")
	wrong.stop()
	require.NoError(t, right.operator().AddNode(bounded(t), "n2"))
	awaitStarted(torn)
	settle(right, torn)
}

func TestThePeerPortAdmitsOnlyTheIntendedCaller(t *testing.T) {
	t.Parallel()
	n := startCluster(t, 1)[0]
	id, server := n.Roster().ClusterID, string(n.groups.All()[0].replica().ID())
	dial := func(hello peer.Hello) error {
		conn, err := peer.Dialer{Network: network.TCP{}}.Dial(t.Context(), fmt.Sprintf("127.0.0.1:%d", n.PeerPort), hello)
		if err == nil {
			err = conn.Close()
		}
		return err
	}
	require.NoError(t, dial(peer.Hello{Purpose: peer.Replica, Cluster: id, Target: server}))
	for want, hello := range map[string]peer.Hello{
		`not in cluster "other"`:  {Purpose: peer.Replica, Cluster: "other", Target: server},
		`not in cluster ""`:       {Purpose: peer.Member, Target: n.mesh.Gossip.Instance()},
		`not "n1/former"`:         {Purpose: peer.Replica, Cluster: id, Target: "n1/former"},
		`not "n1@earlier"`:        {Purpose: peer.Member, Cluster: id, Target: "n1@earlier"},
		"has not opened group -2": {Purpose: peer.Replica, Cluster: id, Group: -2, Target: server},
		"no purpose 99":           {Purpose: 99, Cluster: id},
	} {
		require.ErrorContains(t, dial(hello), want)
	}
}

func TestCallsReachEveryNode(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 2, oneGroup, withSecret)
	for _, n := range nodes {
		n.Network().Handle("greet", func(_ context.Context, from string, request []byte) ([]byte, error) {
			return fmt.Appendf(nil, "%s from %s to %s", request, from, n.name()), nil
		})
	}
	for _, target := range []string{"n1", "n2"} {
		answer, err := nodes[0].Network().Call(t.Context(), target, "greet", []byte("hello"))
		require.NoError(t, err)
		require.Equal(t, "hello from n1 to "+target, string(answer))
	}
	_, err := nodes[0].Network().Call(t.Context(), "n3", "greet", nil)
	require.ErrorContains(t, err, `no running node named "n3"`)
}

func TestJoinEntriesGetTheNodesOwnPort(t *testing.T) {
	require.Equal(t, []string{"a:7", "b:8", "[::1]:7", "[::2]:7"}, withPort([]string{"a", "b:8", "a:7", "::1", "[::2]"}, 7))
}

func TestBadSettingsAreNamed(t *testing.T) {
	for want, c := range map[string]Config{
		"is no node name":              {Name: "a/b"},
		"is no broker name":            {Name: "n1", BrokerNames: []string{"a b"}},
		`lists "a" twice`:              {Name: "n1", Groups: 2, BrokerNames: []string{"a", "a"}},
		"lists 2 names for 1 groups":   {Name: "n1", BrokerNames: []string{"a", "b"}},
		"--expect 3 needs --join":      {Name: "n1", Expect: 3},
		"--groups is 257":              {Name: "n1", Groups: MaxGroups + 1},
		"needs at least 16":            {Name: "n1", Secret: "short"},
		"client addresses take 257 by": {Name: "n1", Meta: slices.Repeat([]byte{1}, maxMetaBytes+1)},
	} {
		c.DataDir = t.TempDir()
		_, err := Start(t.Context(), c)
		require.ErrorContains(t, err, want)
	}
}

func TestANodeIsNotReadyUntilItServesClients(t *testing.T) {
	t.Parallel()
	var serving atomic.Bool
	serving.Store(true)
	n := startCluster(t, 1, func(c *Config) { c.Serving = serving.Load })[0]
	serving.Store(false)
	require.Equal(t, StateStarting, n.Node.Status(bounded(t)).Nodes[0].State)
}
