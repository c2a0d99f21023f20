package harness

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/tools/faultnet"
)

// Options describe a cluster. The zero value is three nodes with default settings.
type Options struct {
	Nodes   int      // founders; 0 means 3
	Groups  int      // 0 leaves the default, one for each founder
	PerZone int      // nodes in each of the zones rack-0, rack-1 and so on; 0 gives them none
	Flags   []string // more flags for every node
	Proxied bool     // route peer and gossip traffic through the test, for Isolate and PeerBytes
	// OneGRPCPort puts the nodes on 127.0.0.1, 127.0.0.2 and so on, with the same gRPC port, as one DNS name needs.
	OneGRPCPort bool
	// SamePorts does that with all ports, of which a large cluster would otherwise take too many.
	SamePorts bool
}

// QuickTimers are flags that shorten the waits for retries (2 s for the first
// three), delay levels (1 is 1 s, 2 is 2 s, 6 is 4 s) and check-backs.
var QuickTimers = []string{
	"--delay-levels", "1s" + strings.Repeat(" 2s", 4) + strings.Repeat(" 4s", 13),
	"--transaction-timeout", "2s", "--transaction-check-interval", "2s",
}

// Cluster is a set of nodes that ends with its test.
type Cluster struct {
	Nodes []*Node // in the order added, running or not
	Dir   string  // a temporary folder, which holds the nodes' data and logs

	t        testing.TB
	options  Options
	made     int               // nodes, with those that have been removed
	network  *faultnet.Network // nil unless proxied
	balancer string            // its gRPC address, if there is one
}

// Start starts a cluster and waits until every node is ready.
func Start(t testing.TB, options Options) *Cluster {
	t.Helper()
	c := New(t, options)
	c.Start()
	return c
}

// New prepares a cluster without starting it, for a test that changes a node's
// Dir or Flags first. It waits until the machine has room for another test's cluster.
func New(t testing.TB, options Options) *Cluster {
	t.Helper()
	Binary(t)
	takeSlot(t)

	options.Nodes = cmp.Or(options.Nodes, 3)
	c := &Cluster{t: t, options: options, Dir: clusterDir(t)}
	if options.Proxied {
		c.network = faultnet.New()
	}
	for range options.Nodes {
		c.NewNode()
	}
	for _, n := range c.Nodes {
		n.Join, n.Expect = c.gossipAddrs(), options.Nodes
		if options.Groups > 0 {
			n.Flags = append(n.Flags, "--groups", strconv.Itoa(options.Groups))
		}
	}
	if options.Nodes == 1 {
		c.Nodes[0].Join, c.Nodes[0].Expect = nil, 0
	}
	return c
}

func clusterDir(t testing.TB) string {
	keep := os.Getenv("E2E_KEEP")
	if keep == "" {
		return t.TempDir()
	}
	require.NoError(t, os.MkdirAll(keep, 0o755))
	dir, err := os.MkdirTemp(keep, strings.ReplaceAll(t.Name(), "/", "-")+"-")
	require.NoError(t, err)
	t.Log("keeping logs and data in", dir)
	return dir
}

// Start starts the nodes that are not running and waits until they are ready.
func (c *Cluster) Start() {
	c.t.Helper()
	stopped := slices.DeleteFunc(slices.Clone(c.Nodes), (*Node).Running)
	for _, n := range stopped {
		n.Launch()
	}
	for _, n := range stopped {
		n.AwaitReady()
	}
}

// For returns a view of the cluster through which a concurrent subtest makes its
// requests. Start, stop and isolate nodes through the original only.
func (c *Cluster) For(t testing.TB) *Cluster {
	view := *c
	view.t, view.Nodes = t, nil
	for _, n := range c.Nodes {
		node := *n
		node.t, node.cluster, node.conns = t, &view, map[string]*Conn{}
		view.Nodes = append(view.Nodes, &node)
	}
	return &view
}

// NewNode adds a node, not yet started, with --join and no --expect. After its
// Launch it waits for `raftmq node add`.
func (c *Cluster) NewNode() *Node {
	c.t.Helper()
	c.made++
	name := fmt.Sprintf("n%d", c.made)
	n := &Node{
		Name:    name,
		Dir:     filepath.Join(c.Dir, name),
		Join:    c.gossipAddrs(),
		Flags:   slices.Clone(c.options.Flags),
		cluster: c,
		host:    "127.0.0.1",
		t:       c.t,
		logPath: filepath.Join(c.Dir, name+".log"),
	}
	if c.options.PerZone > 0 {
		n.Flags = append(n.Flags, "--zone", fmt.Sprint("rack-", (c.made-1)/c.options.PerZone))
	}
	if c.options.SamePorts && c.made > 1 {
		n.ports = c.Nodes[0].ports
	} else {
		n.reservePorts()
	}
	if c.options.OneGRPCPort || c.options.SamePorts {
		n.host = fmt.Sprint("127.0.0.", c.made)
	}
	if c.network != nil {
		n.attach(c.network)
	}
	c.t.Cleanup(n.cleanup)
	c.Nodes = append(c.Nodes, n)
	return n
}

// Live returns the nodes that run and are neither paused nor isolated.
func (c *Cluster) Live() []*Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool {
		return !n.Running() || n.paused || n.isolated
	})
}

// Others returns every node but the given one.
func (c *Cluster) Others(except *Node) []*Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool { return n == except })
}

// NameServers returns every node's name-server address, as a client is given them.
func (c *Cluster) NameServers() []string {
	return c.addrs((*Node).NameServerAddr)
}

// Endpoint returns the access point of a gRPC client: the balancer's address, or else every node's.
func (c *Cluster) Endpoint() string {
	return cmp.Or(c.balancer, strings.Join(c.addrs((*Node).GRPCAddr), ";"))
}

func (c *Cluster) gossipAddrs() []string {
	return c.addrs((*Node).GossipAddr)
}

func (c *Cluster) addrs(of func(*Node) string) (addrs []string) {
	for _, n := range c.Nodes {
		addrs = append(addrs, of(n))
	}
	return addrs
}
