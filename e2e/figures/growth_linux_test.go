package figures

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/tools/bench"
	"github.com/raftmq/raftmq/transport"
)

// load runs `raftmq bench`, by default for three seconds. It requires every send to succeed.
func load(b *testing.B, n *harness.Node, flags ...string) (result bench.Result) {
	args := append([]string{"bench", "--json", "-n", n.NameServerAddr(), "--timeout", "1m", "--duration", sized("3s", "200ms")}, flags...)
	output, err := harness.Command(b, harness.Binary(b), args...).Output()
	require.NoError(b, err, "%s", output)
	require.NoError(b, json.Unmarshal(output, &result))
	return result
}

// warmCluster is three nodes with one group, whose Raft log has begun to reuse its files.
func warmCluster(b *testing.B) (c *harness.Cluster, leader *harness.Node) {
	c = harness.Start(b, harness.Options{Groups: 1, Flags: []string{"--topics", topic}})
	load(b, c.Leader(0), "--size", "64KiB", "--in-flight", "64", "--topic", "warm")
	return c, c.Leader(0)
}

// compare alternates runs, and reports each kind's median rate and p99.
func compare(b *testing.B, runs map[string]func() bench.Result) {
	rates, p99 := map[string][]float64{}, map[string][]float64{}
	for range sized(3, 1) {
		for name, run := range runs {
			result := run()
			rates[name], p99[name] = append(rates[name], result.MessagesPerSecond), append(p99[name], result.Latency.P99)
		}
	}
	for name := range runs {
		report(b, median(rates[name]), name+"-msg/s")
		report(b, median(p99[name]), name+"-p99-ms")
	}
}

// reportPeaks gives the most memory and open files that a node has while work runs.
func reportPeaks(b *testing.B, n *harness.Node, name string, work func()) {
	var memory, files int64
	done := make(chan struct{})
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for {
			open, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", n.PID()))
			memory, files = max(memory, n.AnonymousBytes()), max(files, int64(len(open)))
			select {
			case <-done:
				return
			case <-time.After(100 * time.Millisecond):
			}
		}
	})
	func() {
		defer watcher.Wait()
		defer close(done)
		work()
	}()
	report(b, float64(memory)/mb, name+"-anon-MB")
	report(b, float64(files), name+"-files")
}

// reportRestart stops a follower, which checkpoints, and starts it again.
func reportRestart(b *testing.B, c *harness.Cluster, name string) {
	n := c.Others(c.Leader(0))[0]
	began := time.Now()
	n.Stop()
	report(b, milliseconds(time.Since(began)), name+"-stop-ms")
	report(b, milliseconds(timeToReady(b, n)), name+"-start-ms")
	c.AwaitHealthy()
}

func BenchmarkGrowthInQueues(b *testing.B) {
	c, leader := warmCluster(b)
	runs := map[string]func() bench.Result{}
	for _, queues := range sized([]string{"1000", "10000"}, []string{"100"}) {
		runs[queues] = func() bench.Result { return load(b, leader, "--topic", "q"+queues, "--queues", queues) }
		reportPeaks(b, leader, queues, func() { runs[queues](); runs[queues]() })
		reportRestart(b, c, queues)
	}
	compare(b, runs)
}

// Each group has committed an offset in, and holds a pull on, each of a quiet topic's queues.
func BenchmarkGrowthInConsumerGroups(b *testing.B) {
	const queues = 4
	c, leader := warmCluster(b)
	runs := map[string]func() bench.Result{}
	for _, groups := range sized([]int{100, 1000}, []int{10}) {
		name := fmt.Sprint(groups)
		runs[name] = func() bench.Result {
			conn := harness.Dial(b, leader.BrokerAddr(0))
			defer conn.Close()
			for i := range groups * queues {
				conn.Go(harness.PullRequest(topic, i%queues, 0, harness.Fields{
					"consumerGroup": fmt.Sprint("g", i/queues), "suspendTimeoutMillis": 60_000,
					"sysFlag": protocol.PullHasSubscription | protocol.PullMayBeHeld | protocol.PullCommitsOffset,
				}), func(response *transport.Command, _ error) {
					if response != nil {
						b.Errorf("a pull was not held: %s", response.Remark)
					}
				})
			}
			return load(b, leader)
		}
		reportPeaks(b, leader, name, func() { runs[name]() })
		reportRestart(b, c, name)
	}
	compare(b, runs)
}

func BenchmarkGrowthInStoredBytes(b *testing.B) {
	c, leader := warmCluster(b)
	for _, size := range sized([]int64{gb, 10 * gb}, []int64{20 * mb}) {
		name := fmt.Sprint(size/mb, "MB")
		fill(b, leader, max(0, size-leader.Replica(0).ConfirmOffset), 64<<10)
		reportPeaks(b, leader, name, func() {
			compare(b, map[string]func() bench.Result{name: func() bench.Result { return load(b, leader) }})
		})
		reportRestart(b, c, name)
	}
}

func BenchmarkShapesOfLoad(b *testing.B) {
	_, leader := warmCluster(b)
	runs := map[string]func() bench.Result{}
	for name, flags := range map[string]string{
		"1KiB": "", "128B": "--size 128", "64KiB": "--size 64KiB --in-flight 64", "batches": "--batch 32 --in-flight 64",
		"overload": "--in-flight 100000 --connections 32 --warmup " + sized("4s", "0s"),
	} {
		runs[name] = func() bench.Result { return load(b, leader, strings.Fields(flags)...) }
	}
	reportPeaks(b, leader, "any", func() { compare(b, runs) })
}

// Producers send 2,000 messages a second, with and without a consumer that reads a backlog flat out.
func BenchmarkSendsBesideABacklogReader(b *testing.B) {
	_, leader := warmCluster(b)
	load(b, leader, "--topic", "backlog", "--batch", "32", "--in-flight", "64", "--duration", sized("10s", "200ms"))
	alone := func() bench.Result { return load(b, leader, "--rate", "2000") }
	compare(b, map[string]func() bench.Result{"alone": alone, "beside": func() bench.Result {
		var reader sync.WaitGroup
		defer reader.Wait()
		reader.Go(func() { load(b, leader, "--topic", "backlog", "--read") })
		return alone()
	}})
}
