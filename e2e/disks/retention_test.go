package disks

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/goclient"
	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
)

// awaitShrunk waits until every live node has at most that many segments.
func awaitShrunk(t *testing.T, c *harness.Cluster, segments int) {
	t.Helper()
	for _, n := range c.Live() {
		harness.Eventually(t, n.Name+"'s CommitLog to shrink", func() error {
			if left := len(files(t, n, "commitlog/0*")); left > segments {
				return fmt.Errorf("it has %d segments", left)
			}
			return nil
		})
	}
}

// requireSameBounds returns the bounds of queue 0, on which all nodes must agree.
func requireSameBounds(t *testing.T, c *harness.Cluster, topic string) (from, to int64) {
	t.Helper()
	from, to = c.Nodes[0].Broker(0).Bounds(topic, 0)
	for _, n := range c.Nodes {
		first, end := n.Broker(0).Bounds(topic, 0)
		require.Equal(t, []int64{from, to}, []int64{first, end}, n.Name)
	}
	return from, to
}

func TestSizeLimitDropsTheOldestAndWarnsOfUnreadMessages(t *testing.T) {
	c := start(t, "--retention-size", fmt.Sprint(4*segmentBytes))
	leader := c.Leader(0)
	leader.Broker(0).Send("t", 0, "", "read")
	leader.Broker(0).CommitOffset("slow", "t", 0, 1)
	fill(t, c, 2)
	from, _ := requireSameBounds(t, c, "t")
	require.Zero(t, from, "nothing goes within the limit")

	fill(t, c, 12)
	awaitShrunk(t, c, 4)
	from, to := requireSameBounds(t, c, "t")
	require.Positive(t, from)
	require.Greater(t, to-from, int64(80), "three segments stay")
	require.Len(t, c.Others(leader)[0].Broker(0).ReadQueue("t", 0), int(to-from))
	moved := leader.Broker(0).Ask(harness.PullRequest("t", 0, 1, nil))
	require.Equal(t, protocol.PullOffsetMoved, moved.Code)
	require.Equal(t, from, leader.Broker(0).Int(moved, "nextBeginOffset"))
	require.Regexp(t, `retention removed unread messages.* topic=t consumer_group=slow messages=\d+`, c.Nodes[0].Log()+c.Nodes[1].Log()+c.Nodes[2].Log())
	awaitVerified(t, c)
}

func TestOldSegmentsGoByAge(t *testing.T) {
	c := start(t, "--retention", "1s")
	fill(t, c, 6)
	awaitShrunk(t, c, 1)
	awaitVerified(t, c)
}

func TestTopicWithAShorterAgeExpiresAlone(t *testing.T) {
	c := start(t, "--topics", "brief:1:1s")
	broker := c.Nodes[0].Broker(0)
	broker.Send("t", 0, "", "kept")
	sent := time.Now()
	broker.Send("brief", 0, "", "gone")
	harness.Eventually(t, "expiry", func() error {
		if from, _ := broker.Bounds("brief", 0); from == 0 {
			return fmt.Errorf("the queue starts at %d", from)
		}
		return nil
	})
	require.GreaterOrEqual(t, time.Since(sent), time.Second-time.Millisecond)
	requireSameBounds(t, c, "brief")
	require.Equal(t, []string{"kept"}, harness.Bodies(broker.ReadQueue("t", 0)))
}

func TestTimerOutlivesItsSegmentAndARestart(t *testing.T) {
	c := start(t, "--retention-size", fmt.Sprint(2*segmentBytes), "--topics", "later:1")
	delayed := harness.TimerRequest("later", "still here", record.PropTimerDelaySec, "30")
	c.Nodes[0].Broker(0).Do(delayed)
	fill(t, c, 6)
	awaitShrunk(t, c, 2)
	require.Empty(t, c.Nodes[0].Broker(0).ReadQueue("later", 0), "it fired before the restart")
	for _, n := range c.Nodes {
		require.Empty(t, files(t, n, "commitlog/"+strings.Repeat("0", 20)))
		n.Kill()
	}
	c.Start()
	harness.Eventually(t, "the timer", func() error {
		if _, to := c.Nodes[1].Broker(0).Bounds("later", 0); to == 0 {
			return fmt.Errorf("the queue ends at %d", to)
		}
		return nil
	})
	require.Equal(t, []string{"still here"}, harness.Bodies(c.Nodes[1].Broker(0).ReadQueue("later", 0)))
	awaitVerified(t, c)
}

func TestReplicaReturnsAfterRetentionHasPassedIt(t *testing.T) {
	c := start(t, "--retention-size", fmt.Sprint(4*segmentBytes))
	fill(t, c, 2)
	c.AwaitHealthy()
	behind := c.Others(c.Leader(0))[0]
	_, left := behind.Broker(0).Bounds("t", 0)
	behind.Stop()
	fill(t, c, 16)
	awaitShrunk(t, c, 4)

	behind.Start()
	c.AwaitHealthy()
	from, to := requireSameBounds(t, c, "t")
	require.Greater(t, from, left)
	require.Len(t, behind.Broker(0).ReadQueue("t", 0), int(to-from))
	awaitShrunk(t, c, 4)
	awaitVerified(t, c)
}

// Under this load a node is nearly always rolling a segment, checkpointing, trimming or catching up.
func TestKillsAmidRollsCheckpointsAndRetentionLeaveReplicasWhole(t *testing.T) {
	c := start(t, "--retention-size", fmt.Sprint(16*segmentBytes))
	load := goclient.StartLoad(t, c.NameServers(), goclient.LoadOptions{Topic: "t", Size: 32 << 10})
	for round := range 6 {
		n := c.Others(c.Leader(0))[round%2]
		load.AwaitMore(20 + 7*round)
		n.Kill()
		load.AwaitMore(80)
		n.Launch()
		load.AwaitMore(1 + 10*round)
		n.Kill()
		n.Start()
	}
	load.Stop()
	c.AwaitHealthy()
	awaitShrunk(t, c, 16)
	awaitVerified(t, c)
	from, _ := requireSameBounds(t, c, "t")
	for _, n := range c.Nodes {
		kept := n.Broker(0).ReadQueue("t", 0)
		for _, ack := range load.Acks() {
			require.True(t, ack.QueueOffset < from || string(kept[ack.QueueOffset-from].Body()) == ack.Body, "offset %d on %s", ack.QueueOffset, n.Name)
		}
	}
}
