package harness

import (
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/tools/faultnet"
)

func (n *Node) attach(network *faultnet.Network) {
	advertised := faultnet.Addresses{Peer: n.addr(peerProxyPort), Gossip: n.addr(gossipProxyPort)}
	require.NoError(n.t, network.Attach(n.Name, advertised, faultnet.Addresses{Peer: n.addr(peerPort), Gossip: n.addr(gossipPort)}))
	n.t.Cleanup(func() {
		network.Heal()
		network.Detach(n.Name)
	})
}

// Isolate cuts the node off from every other node, though not from clients.
func (n *Node) Isolate() {
	n.t.Helper()
	for _, other := range n.cluster.Others(n) {
		n.CutLinkTo(other)
		other.CutLinkTo(n)
	}
	n.isolated = true
}

// Throttle lets about a megabyte a second reach the node on each connection.
func (n *Node) Throttle() {
	for _, other := range n.cluster.Others(n) {
		n.cluster.network.Slow(other.Name, n.Name, 60*time.Millisecond)
	}
}

// CutLinkTo holds up all that the node sends to one other.
func (n *Node) CutLinkTo(other *Node) {
	n.t.Helper()
	require.NotNil(n.t, n.cluster.network, "set Options.Proxied")
	n.cluster.network.Cut(n.Name, other.Name)
}

// Heal undoes every Isolate, Throttle and CutLinkTo.
func (c *Cluster) Heal() {
	c.network.Heal()
	for _, n := range c.Nodes {
		n.isolated = false
	}
}

// PeerBytes returns how much the other nodes of a proxied cluster have sent to
// this one so far, gossip aside.
func (n *Node) PeerBytes() int64 { return n.cluster.network.PeerBytes(n.Name) }
