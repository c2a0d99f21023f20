package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/cluster"
	"github.com/raftmq/raftmq/e2e/internal/goclient"
	"github.com/raftmq/raftmq/e2e/internal/harness"
)

func TestReplicaBehindTheCompactedLogCopiesOnlyWhatItLacks(t *testing.T) {
	const messageBytes, held, missed = 32 << 10, 1500, 500
	c := startOneGroup(t, harness.Options{Proxied: true, Flags: []string{"--segment-size", "8MiB", "--checkpoint-size", "1MiB"}})
	fill := func(count int) *goclient.Load {
		load := goclient.StartLoad(t, c.NameServers(), goclient.LoadOptions{Topic: "t", Count: count, Size: messageBytes})
		load.Await(count)
		return load
	}
	old := fill(held)
	c.AwaitHealthy()
	behind := c.Others(c.Leader(0))[0]
	left := behind.Replica(0)
	behind.Stop()
	recent := fill(missed)
	harness.Eventually(t, "a checkpoint", func() error {
		if now := c.Leader(0).Replica(0); now.CheckpointIndex <= left.LastIndex {
			return fmt.Errorf("the leader has %+v", now)
		}
		return nil
	})

	live := goclient.StartLoad(t, c.NameServers(), goclient.LoadOptions{Topic: "t"})
	received := behind.PeerBytes()
	behind.Start()
	c.AwaitHealthy()
	live.AwaitMore(100)
	live.Stop()

	require.Contains(t, []int64{1, 2}, behind.Replica(0).SnapshotsInstalled, "it needs a snapshot, but not one after another")
	require.InDelta(t, missed*messageBytes, behind.PeerBytes()-received, missed*messageBytes/2)
	for _, load := range []*goclient.Load{old, recent, live} {
		load.RequireStored(behind)
	}
	c.RequireIdenticalReplicas()
}

func TestWipedNodeHasNoVoteWhileItCopies(t *testing.T) {
	c := startOneGroup(t, harness.Options{Proxied: true, Flags: []string{"--segment-size", "8MiB", "--checkpoint-size", "1MiB"}})
	load := goclient.StartLoad(t, c.NameServers(), goclient.LoadOptions{Topic: "t", Count: 600, Size: 32 << 10})
	load.Await(600)
	c.AwaitHealthy()
	wiped := c.Others(c.Leader(0))[0]
	wiped.Kill()
	wiped.Wipe()
	wiped.Throttle()
	wiped.Launch()
	for _, copied := range []int64{1, 3 << 20} {
		c.AwaitStatus("the copy", func(s cluster.Status) error {
			replica := s.Groups[0].Replicas[slices.Index(c.Nodes, wiped)]
			if replica.CatchUp == nil || replica.CatchUp.DoneBytes < copied {
				return fmt.Errorf("it has %+v", replica)
			}
			require.False(t, replica.Voter)
			return nil
		})
	}
	const promoted = `now votes" group=broker-a`
	require.NotContains(t, c.Leader(0).Log(), promoted)
	c.Heal()
	c.AwaitHealthy()
	c.Leader(0).AwaitLog(promoted)
	load.RequireStored(wiped)
}
