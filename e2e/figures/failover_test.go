package figures

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/goclient"
	"github.com/raftmq/raftmq/e2e/internal/harness"
)

// From the signal to the first group's leader until a send made afterwards, through another node,
// is acknowledged. A stock producer sends to all groups meanwhile. SIGSTOP stands for a silent host.
func BenchmarkLeaderLossToNextCommit(b *testing.B) {
	for _, fault := range []struct {
		name          string
		inflict, undo func(*harness.Node)
	}{
		{"SIGKILL", (*harness.Node).Kill, (*harness.Node).Start},
		{"SIGSTOP", (*harness.Node).Pause, (*harness.Node).Resume},
	} {
		b.Run(fault.name, func(b *testing.B) {
			c := harness.Start(b, harness.Options{Flags: []string{"--topics", topic}})
			load := goclient.StartLoad(b, c.NameServers(), goclient.LoadOptions{Topic: topic})
			var samples []time.Duration
			for range sized(20, 2) {
				c.AwaitHealthy()
				load.AwaitMore(500)
				leader := c.Leader(0)
				survivor := c.Others(leader)[0].Broker(0)
				began := time.Now()
				fault.inflict(leader)
				for err := send(survivor, []byte("after")); err != nil; err = send(survivor, []byte("after")) {
					require.Less(b, time.Since(began), harness.Patience, err)
				}
				samples = append(samples, time.Since(began))
				fault.undo(leader)
			}
			load.Stop()
			load.RequireStored(c.Nodes...)
			reportSpread(b, samples)
			report(b, float64(len(load.Failures())), "failed-sends")
		})
	}
}

// From SIGTERM to the exit of each node in turn, under load and with a consumer's pulls held.
func BenchmarkStop(b *testing.B) {
	c := harness.Start(b, harness.Options{Flags: []string{"--topics", topic}})
	goclient.Consume(b, c.NameServers(), goclient.Subscription{Group: "readers", Topic: topic})
	load := goclient.StartLoad(b, c.NameServers(), goclient.LoadOptions{Topic: topic, Senders: 16, Size: 16 << 10})
	var samples []time.Duration
	for i := range sized(9, 2) {
		c.AwaitHealthy()
		load.AwaitMore(sized(2000, 100))
		n, began := c.Nodes[i%len(c.Nodes)], time.Now()
		n.Stop()
		samples = append(samples, time.Since(began))
		n.Start()
	}
	reportSpread(b, samples)
}
