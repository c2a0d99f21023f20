// Package raftmqtest runs a raftmq broker or cluster inside a test's own process, on free ports of
// 127.0.0.1, until the test ends.
//
//	cluster := raftmqtest.Start(t, raftmqtest.Options{Nodes: 3, Topics: []string{"orders"}})
//	producer, err := rocketmq.NewProducer(producer.WithNameServer(cluster.NameServers()))
//	...
//	cluster.KillLeader()
package raftmqtest

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/raftmq/raftmq/server/config"
	"github.com/raftmq/raftmq/server/servertest"
)

// Options describe a cluster. The zero value is one node.
type Options struct {
	Nodes int
	// Topics exist from the start, which consumers need. Producers create others.
	Topics []string
	// DelayLevels, if set, replace those of RocketMQ. Retries start at the third.
	DelayLevels []time.Duration
}

// Cluster is some nodes, with one group for each. Call its methods on the test's goroutine.
type Cluster struct {
	t      testing.TB
	nodes  []*servertest.Node
	killed map[int]bool
}

// Start returns once every node serves clients. The nodes log to the test's output.
func Start(t testing.TB, options Options) *Cluster {
	t.Helper()
	all := servertest.ClusterSettings(t, cmp.Or(options.Nodes, 1))
	for i := range all {
		for _, name := range options.Topics {
			all[i].Topics = append(all[i].Topics, config.Topic{Name: name})
		}
		if options.DelayLevels != nil {
			all[i].DelayLevels = options.DelayLevels
		}
	}
	return &Cluster{t: t, nodes: servertest.StartAll(t, all), killed: map[int]bool{}}
}

// NameServers returns the addresses to give a client.
func (c *Cluster) NameServers() (addresses []string) {
	for _, n := range c.nodes {
		addresses = append(addresses, n.NameServer)
	}
	return addresses
}

// Endpoint returns the access point to give a gRPC client: every node's address, with semicolons between them.
func (c *Cluster) Endpoint() string {
	var addresses []string
	for _, n := range c.nodes {
		addresses = append(addresses, n.GRPC)
	}
	return strings.Join(addresses, ";")
}

// KillLeader stops the node that leads the first group, and returns its name. As in a crash, it
// hands nothing over, and its connections are reset.
func (c *Cluster) KillLeader() string {
	c.t.Helper()
	for deadline := time.Now().Add(servertest.Patience); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if i := slices.IndexFunc(c.nodes, func(n *servertest.Node) bool { return n.Leads() }); i >= 0 {
			if err := c.nodes[i].Kill(); err != nil {
				c.t.Fatal(err)
			}
			c.killed[i] = true
			return c.nodes[i].ID
		}
	}
	c.t.Fatal("raftmqtest: no node leads, as a majority is down; call Restart first")
	return ""
}

// Restart starts the killed nodes again, with their data and ports, and waits until they serve.
func (c *Cluster) Restart() {
	c.t.Helper()
	var settings []config.Settings
	killed := slices.Sorted(maps.Keys(c.killed))
	for _, i := range killed {
		settings = append(settings, c.nodes[i].Settings)
	}
	for at, n := range servertest.StartAll(c.t, settings) {
		c.nodes[killed[at]] = n
	}
	clear(c.killed)
}
