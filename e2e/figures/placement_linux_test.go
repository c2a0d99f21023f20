package figures

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/internal/loop"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/tools/bench"
)

// spreadTopic gives the topic to every group.
func spreadTopic(b *testing.B, c *harness.Cluster) {
	output, err := harness.CLI(b, "topic", "create", topic, "--broker", "*", "--queues", "4", "-n", c.Nodes[0].NameServerAddr(), "--timeout", "1m")
	require.NoError(b, err, output)
}

func cpuOf(nodes []*harness.Node) (sum time.Duration) {
	for _, n := range nodes {
		sum += n.CPUTime()
	}
	return sum
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// cpuPerMessage runs some clusters at once, each with a group for each node, and gives each group a sender with 128 sends in flight.
func cpuPerMessage(b *testing.B, clusters, nodes int) (micros float64) {
	var all []*harness.Node
	var leaders []string
	for range clusters {
		c := harness.Start(b, harness.Options{Nodes: nodes})
		spreadTopic(b, c)
		for group := range nodes {
			leaders = append(leaders, c.Leader(group).BrokerAddr(group))
		}
		all = append(all, c.Nodes...)
	}
	run := func() (messages float64) {
		for _, result := range loop.Parallel(leaders, func(_ int, leader string) bench.Result {
			return load(b, all[0], "--topic", topic, "--broker", leader, "--in-flight", "128", "--duration", sized("4s", "200ms"))
		}) {
			messages += float64(result.Acknowledged)
		}
		return messages
	}
	run()
	before := cpuOf(all)
	messages := run()
	return float64((cpuOf(all) - before).Microseconds()) / messages
}

// All nodes' CPU time for a message. More processes on the same cores cost more whatever they do, so a larger
// cluster is compared both with three nodes alone, and with as many nodes in clusters of three.
func BenchmarkCPUByNodes(b *testing.B) {
	type shape struct{ clusters, nodes int }
	micros := map[shape][]float64{}
	for round := range sized(3, 1) {
		for _, s := range []shape{{1, 3}, {1, 6}, {2, 3}, {1, 9}, {3, 3}} {
			b.Run(fmt.Sprintf("round=%d/%dx%d", round, s.clusters, s.nodes), func(b *testing.B) {
				micros[s] = append(micros[s], cpuPerMessage(b, s.clusters, s.nodes))
				report(b, micros[s][round], "cpu-us/msg")
			})
		}
	}
	for _, nodes := range []int{6, 9} {
		b.Run(fmt.Sprint("nodes=", nodes), func(b *testing.B) {
			own := median(micros[shape{1, nodes}])
			report(b, own/median(micros[shape{1, 3}]), "to-3-nodes")
			report(b, own/median(micros[shape{nodes / 3, 3}]), "to-clusters-of-3")
		})
	}
}

// Producers' p99 at a steady rate while a fourth node takes its share at the default move-rate, and before that.
func BenchmarkSendsWhileReplicasMove(b *testing.B) {
	c := harness.Start(b, harness.Options{Groups: 4})
	spreadTopic(b, c)
	for stored := int64(0); stored < sized[int64](2*gb, mb); {
		stored += load(b, c.Nodes[0], "--topic", topic, "--size", "64KiB", "--in-flight", "64", "--duration", sized("1s", "200ms")).Acknowledged << 16
	}
	steady := func() bench.Result {
		return load(b, c.Nodes[0], "--topic", topic, "--rate", "5000", "--warmup", "200ms")
	}
	var calm, moving []float64
	for range sized(7, 1) {
		calm = append(calm, steady().Latency.P99)
	}
	joiner, began := c.NewNode(), time.Now()
	joiner.Launch()
	joiner.AwaitLog("raftmq node add")
	added := make(chan struct{})
	var adding sync.WaitGroup
	defer adding.Wait()
	adding.Go(func() {
		defer close(added)
		if output, err := c.Nodes[0].Admin("node", "add", joiner.Name); err != nil {
			b.Errorf("%v: %s", err, output)
		}
	})
	for done := false; !done; {
		moving = append(moving, steady().Latency.P99)
		select {
		case <-added:
			done = true
		default:
		}
	}
	b.Logf("p99 of each run in ms: %.1f before, and %.1f while data moved", calm, moving)
	report(b, time.Since(began).Seconds(), "move-s")
	report(b, median(calm), "calm-p99-ms")
	report(b, median(moving)/median(calm), "moving-to-calm")
	report(b, slices.Max(moving)/slices.Max(calm), "worst-to-worst")
}

// What a node without clients uses as the cluster grows, and how long a route takes. 100% is one core.
func BenchmarkIdleGroups(b *testing.B) {
	for _, size := range sized([][2]int{{3, 3}, {3, 64}, {3, 256}, {32, 256}, {64, 256}}, [][2]int{{4, 16}}) {
		b.Run(fmt.Sprintf("nodes=%d/groups=%d", size[0], size[1]), func(b *testing.B) {
			began := time.Now()
			c := harness.Start(b, harness.Options{Nodes: size[0], Groups: size[1], SamePorts: true})
			c.AwaitHealthy()
			report(b, time.Since(began).Seconds(), "start-s")
			output, err := harness.CLI(b, "send", topic, "hello", "-n", c.Nodes[0].NameServerAddr(), "--timeout", "1m")
			require.NoError(b, err, output)
			time.Sleep(sized(10*time.Second, 0))
			before, window := cpuOf(c.Nodes), sized(15*time.Second, time.Second)
			time.Sleep(window)
			report(b, 100*(cpuOf(c.Nodes)-before).Seconds()/window.Seconds()/float64(size[0]), "cpu-%/node")
			report(b, float64(c.Nodes[size[0]-1].AnonymousBytes())/mb, "anon-MB/node")

			var lookups []float64
			for range 200 {
				asked := time.Now()
				c.Nodes[0].NameServer().Do(harness.Request(protocol.GetRoute, harness.Fields{"topic": topic}, nil))
				lookups = append(lookups, milliseconds(time.Since(asked)))
			}
			report(b, median(lookups), "route-ms")
		})
	}
}
