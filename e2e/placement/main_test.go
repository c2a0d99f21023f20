//go:build heavy

// Package placement tests clusters in which no node has every group: go test -tags heavy ./e2e/placement
package placement

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/cluster"
	"github.com/raftmq/raftmq/e2e/internal/goclient"
	"github.com/raftmq/raftmq/e2e/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

const topic = "orders"

// small makes a few megabytes span many segments.
func small(more ...string) []string {
	return append(strings.Fields("--segment-size 256KiB --max-message-size 64KiB --checkpoint-size 1MiB"), more...)
}

// ask runs a client command through one node, and requires success.
func ask(t *testing.T, n *harness.Node, args ...string) string {
	t.Helper()
	output, err := harness.CLI(t, append(args, "-n", n.NameServerAddr(), "--timeout", "1m")...)
	require.NoError(t, err, output)
	return output
}

// manage runs a management command through one node, and requires success.
func manage(t *testing.T, n *harness.Node, args ...string) string {
	t.Helper()
	output, err := n.Admin(args...)
	require.NoError(t, err, output)
	return output
}

// fill creates the topic in every group, and stores about that many KiB in each.
func fill(t *testing.T, c *harness.Cluster, kib int) *goclient.Load {
	ask(t, c.Nodes[0], "topic", "create", topic, "--queues", "1", "--broker", "*")
	count := len(c.Groups()) * kib / 16
	load := goclient.StartLoad(t, c.NameServers(), goclient.LoadOptions{Topic: topic, Count: count, Size: 16 << 10, NoRetry: true})
	load.Await(count)
	return load
}

// trickle starts sends that the client cannot repeat on another group.
func trickle(t *testing.T, c *harness.Cluster) *goclient.Load {
	load := goclient.StartLoad(t, c.NameServers(), goclient.LoadOptions{Topic: topic, Senders: 2, Pause: 20 * time.Millisecond, Keyed: true})
	load.Await(50)
	return load
}

// awaitSurvivable waits until each group, and the metadata, has none of its votes on some nodes and could lose another.
func awaitSurvivable(c *harness.Cluster, without ...*harness.Node) cluster.Status {
	return c.AwaitStatus("every group to be whole", func(s cluster.Status) error {
		for _, g := range s.AllGroups() {
			if g.Survives < 1 || g.Move != nil || slices.ContainsFunc(g.Replicas, func(r cluster.ReplicaStatus) bool {
				return g.Index >= 0 && slices.ContainsFunc(without, func(n *harness.Node) bool { return n.Name == r.Node })
			}) {
				return fmt.Errorf("%+v", g)
			}
		}
		return nil
	})
}
