package figures

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/goclient"
	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
)

const timed = "timed"

func startForTimers(b *testing.B) *harness.Cluster {
	return harness.Start(b, harness.Options{Groups: 1, Flags: []string{"--topics", topic, "--topics", timed + ":1"}})
}

func schedule(conn *harness.Conn, due time.Time) error {
	request := harness.TimerRequest(timed, "a short reminder", record.PropTimerDeliverMs, strconv.FormatInt(due.UnixMilli(), 10))
	return do(conn, request)
}

// From a timer's time until a pull that waits on a follower returns it. A stock producer sends meanwhile.
func BenchmarkTimerLateness(b *testing.B) {
	c, count := startForTimers(b), sized(2000, 100)
	goclient.StartLoad(b, c.NameServers(), goclient.LoadOptions{Topic: topic})
	follower := c.Others(c.Leader(0))[0].Broker(0)
	first := time.Now().Add(sized(15*time.Second, 2*time.Second))
	for i := range count {
		require.NoError(b, schedule(follower, first.Add(time.Duration(i)*7*time.Millisecond)))
	}
	require.Positive(b, time.Until(first), "scheduling took too long")
	var samples []time.Duration
	held := harness.Fields{"sysFlag": protocol.PullHasSubscription | protocol.PullMayBeHeld}
	for len(samples) < count {
		for _, r := range follower.Records(follower.Ask(harness.PullRequest(timed, 0, int64(len(samples)), held))) {
			due := time.UnixMilli(int64(number(b, string(r.Property(record.PropTimerDeliverMs)))))
			samples = append(samples, time.Since(due))
			require.Positive(b, samples[len(samples)-1], "a timer was early")
		}
	}
	reportSpread(b, samples)
}

// A million timers for one moment: the most memory that they add to a node, right after they were
// sent and after SIGKILL of all nodes; and how long single sends take while they fall due.
func BenchmarkMillionTimers(b *testing.B) {
	c, count := startForTimers(b), sized[int64](1_000_000, 5000)
	mostMemory := func() (most float64) {
		for _, n := range c.Nodes {
			most = max(most, float64(n.AnonymousBytes()))
		}
		return most
	}
	empty, due, leader := mostMemory(), time.Now().Add(sized(100*time.Second, 5*time.Second)), c.Leader(0).Broker(0)
	repeat(b, count, 256, func() error { return schedule(leader, due) })
	report(b, (mostMemory()-empty)/mb, "added-MB")
	for _, n := range c.Nodes {
		n.Kill()
	}
	c.Start()
	c.AwaitHealthy()
	report(b, (mostMemory()-empty)/mb, "added-MB-after-restart")
	require.Positive(b, time.Until(due), "scheduling took too long")
	time.Sleep(time.Until(due))

	var samples []time.Duration
	leader = c.Leader(0).Broker(0)
	for fired := int64(0); fired < count; _, fired = leader.Bounds(timed, 0) {
		began := time.Now()
		require.NoError(b, send(leader, []byte("live")))
		samples = append(samples, time.Since(began))
		require.Less(b, time.Since(due), harness.Patience)
	}
	report(b, time.Since(due).Seconds(), "s-to-fire-all")
	reportSpread(b, samples)
	_, fired := leader.Bounds(timed, 0)
	require.Equal(b, count, fired)
}
