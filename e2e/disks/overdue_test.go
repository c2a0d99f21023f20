package disks

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/internal/nodeinfo"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
)

const (
	fourDays = 96 * time.Hour
	// perSegment of the bulky bodies fill a segment.
	perSegment = 4
)

var bulky = strings.Repeat("x", segmentBytes/perSegment-2<<10)

// passFourDays restarts a cluster with messages that are that much older.
func passFourDays(t *testing.T, c *harness.Cluster) {
	c.RequireIdenticalReplicas() // which stops the nodes
	for _, n := range c.Nodes {
		harness.Backdate(t, fourDays, filepath.Join(filepath.Dir(n.GroupDir(0)), "*", "commitlog", "0*"))
	}
	c.Start()
}

func manage(t *testing.T, n *harness.Node, args ...string) string {
	t.Helper()
	output, err := harness.CLI(t, append(args, "-n", n.NameServerAddr())...)
	require.NoError(t, err, output)
	return output
}

func sendBulky(broker *harness.Conn, topic string, count int) {
	for range count {
		broker.Send(topic, 0, "", bulky)
	}
}

// awaitMinimums waits until queue 0 of each topic starts as given.
func awaitMinimums(t *testing.T, broker *harness.Conn, want map[string]int64) {
	t.Helper()
	harness.Eventually(t, "retention", func() error {
		for topic, first := range want {
			from, _ := broker.Bounds(topic, 0)
			if require.LessOrEqual(t, from, first, "%s has lost messages", topic); from < first {
				return fmt.Errorf("%s starts at %d, not %d", topic, from, first)
			}
		}
		return nil
	})
}

// giveUp makes a dead letter of a new message in a topic.
func giveUp(t *testing.T, broker *harness.Conn, topic, group string) {
	_, offset, err := record.ParseOffsetID(broker.Do(harness.SendRequest(topic, 0, "", "poison")).Fields.Get("msgId"))
	require.NoError(t, err)
	broker.Do(harness.Request(protocol.SendMessageBack, harness.Fields{"group": group, "originTopic": topic, "offset": offset, "delayLevel": -1}, nil))
}

func TestAfterFourDaysOnlyWhatWasReadOrLimitedHasGone(t *testing.T) {
	c := start(t, "--topics", "read:1,behind:1,popped:1,unheard:1,declared:1:forever,day:1:1d")
	n := c.Nodes[0]
	manage(t, n, "topic", "create", "audit", "--retention", "30d")
	manage(t, n, "topic", "create", "%DLQ%careful", "--retention", "forever")
	broker := n.Broker(0)
	sendBulky(broker, "read", 2*perSegment)
	sendBulky(broker, "behind", perSegment+1)
	giveUp(t, broker, "read", "g")
	giveUp(t, broker, "read", "careful")
	for _, topic := range []string{"popped", "popped", "unheard", "audit", "declared", "day", "%RETRY%g", protocol.TraceTopic} {
		broker.Send(topic, 0, "", "small")
	}
	for topic, offset := range map[string]int64{"read": 2*perSegment + 2, "behind": perSegment + 1, "audit": 1, "declared": 1} {
		broker.CommitOffset("g", topic, 0, offset)
	}
	broker.CommitOffset("down", "behind", 0, 2)
	broker.CommitOffset("deleted", "read", 0, 0)
	broker.Do(harness.Request(protocol.DeleteConsumerGroup, harness.Fields{"groupName": "deleted"}, nil))
	broker.CommitOffset("popper", "popped", 0, 1)
	require.NotEmpty(t, broker.Do(harness.Request(protocol.PopMessage, harness.Fields{
		"consumerGroup": "popper", "topic": "popped", "queueId": 0, "maxMsgNums": 1, "invisibleTime": 60_000, "pollTime": 0,
		"bornTime": time.Now().UnixMilli(), "initMode": 0,
	}, nil)).Body)

	passFourDays(t, c)
	want := map[string]int64{
		"read": 2*perSegment + 2, "day": 1, protocol.TraceTopic: 1,
		"behind": 2, "popped": 1, "unheard": 0, "%DLQ%g": 0, "%RETRY%g": 0, "audit": 0, "declared": 0, "%DLQ%careful": 0,
	}
	awaitMinimums(t, n.Broker(0), want)
	awaitShrunk(t, c, 2)
	follower := c.Others(c.Leader(0))[0]
	require.Len(t, follower.Broker(0).ReadQueue("behind", 0), perSegment-1)
	c.AwaitHealthy()
	require.Regexp(t, `broker-a +behind +\d+ KiB +3 +4 days ago +unread by down, overdue\n`, manage(t, follower, "status"))
	status, err := follower.Status()
	require.NoError(t, err)
	space := status.Groups[0].Space
	require.Len(t, space.Holders, 5)
	require.Equal(t, nodeinfo.Holder{
		Topic: "behind", Bytes: space.Bytes, Messages: 3, Oldest: space.Holders[0].Oldest, Retention: "72h", Unread: true, ConsumerGroup: "down", Overdue: true,
	}, space.Holders[0])
	require.Regexp(t, `raftmq_overdue_bytes\{group="broker-a"\} [1-9]`, c.Leader(0).Metrics())

	// The same age is a hard limit once somebody has set it.
	n.Broker(0).Do(harness.Request(protocol.UpdateBrokerConfig, nil, []byte("retention=72h\n")))
	want["behind"], want["popped"], want["unheard"], want["%DLQ%g"], want["%RETRY%g"] = perSegment+1, 2, 1, 1, 1
	awaitMinimums(t, n.Broker(0), want)
	awaitVerified(t, c)
}

func TestFullDisksTakeOnlyOverdueMessagesThatFreeSpaceAndSaySo(t *testing.T) {
	c := start(t, "--topics", "audit:1:30d")
	broker := c.Nodes[0].Broker(0)
	sendBulky(broker, "t", 2*perSegment+1)
	broker.Send("audit", 0, "", "kept")
	sendBulky(broker, "t", 2*perSegment)
	broker.CommitOffset("down", "t", 0, 1)
	for _, n := range c.Nodes {
		n.Flags = append(n.Flags, "--min-free-disk", "1000TB")
	}
	passFourDays(t, c)

	awaitMinimums(t, c.Nodes[0].Broker(0), map[string]int64{"t": 2 * perSegment, "audit": 0})
	awaitShrunk(t, c, 3)
	leader := c.Leader(0)
	leader.AwaitLog(`ERROR.*overdue unread messages were removed.* topic=t consumer_group=down messages=7`)
	require.Contains(t, leader.Metrics(), `raftmq_unread_removed_messages_total{cause="disk",group="broker-a"} 7`)
	output, _ := harness.CLI(t, "status", "-n", c.Others(leader)[0].NameServerAddr())
	require.Contains(t, output, "broker-a: "+leader.Name+" has removed 7 unread messages for lack of disk space")
}

func TestAFourDayOldBackupIsRestoredWhole(t *testing.T) {
	c, dir := start(t, "--retention", "2d", "--topics", "hour:1:1h,brief:1"), t.TempDir()
	broker := c.Nodes[0].Broker(0)
	sendBulky(broker, "t", 2*perSegment)
	broker.CommitOffset("g", "t", 0, 2*perSegment)
	broker.Send("hour", 0, "", "kept")
	broker.Send("brief", 0, "", "goes")
	output, err := c.Nodes[0].Admin("backup", dir)
	require.NoError(t, err, output)
	for _, n := range c.Nodes {
		n.Kill()
	}
	harness.Backdate(t, fourDays, filepath.Join(dir, "groups", "*", "0*"))

	fresh := harness.New(t, harness.Options{Nodes: 1})
	n := fresh.Nodes[0]
	output, err = harness.CLI(t, "restore", dir, "--data", n.Dir, "--id", n.Name)
	require.NoError(t, err, output)
	n.Start()
	// That one topic has expired shows that retention has looked at all.
	manage(t, n, "topic", "update", "brief", "--retention", "1s")
	want := map[string]int64{"brief": 1, "t": 0, "hour": 0}
	awaitMinimums(t, n.Broker(0), want)
	require.Regexp(t, `broker-a +t .* retention 48h\n`, manage(t, n, "status"))

	joiner := fresh.NewNode()
	joiner.Join = []string{n.GossipAddr()}
	joiner.Launch()
	joiner.AwaitLog("raftmq node add")
	output, err = n.Admin("node", "add", joiner.Name)
	require.NoError(t, err, output)
	fresh.AwaitHealthy()
	fresh.MakeLeader(0, joiner)
	n.Broker(0).Send("brief", 0, "", "goes too")
	want["brief"]++
	awaitMinimums(t, joiner.Broker(0), want)
	require.Len(t, joiner.Broker(0).ReadQueue("t", 0), 2*perSegment)
}

func TestFullDisksGetBackTheSegmentsBehindAYoungTimer(t *testing.T) {
	c := start(t, "--topics", "later:1")
	broker := c.Nodes[0].Broker(0)
	broker.Do(harness.TimerRequest("later", "waits", record.PropTimerDelaySec, "3600"))
	sendBulky(broker, "t", 3*perSegment+1)
	broker.Send("later", 0, "", "live")
	for _, n := range c.Nodes {
		n.Stop()
		n.Flags = append(n.Flags, "--min-free-disk", "1000TB")
	}
	c.Start()
	manage(t, c.Nodes[0], "topic", "update", "t", "--retention", "1s")
	awaitShrunk(t, c, 1)
	require.Contains(t, c.Leader(0).Metrics(), `raftmq_timers_pending{group="broker-a"} 1`)
	require.Equal(t, []string{"live"}, harness.Bodies(c.Nodes[0].Broker(0).ReadQueue("later", 0)))
}

func TestFullDisksGetBackAnOpenSegmentOfOverdueMessages(t *testing.T) {
	c := start(t)
	sendBulky(c.Nodes[0].Broker(0), "t", perSegment-1)
	for _, n := range c.Nodes {
		n.Flags = append(n.Flags, "--min-free-disk", "1000TB")
	}
	passFourDays(t, c)
	awaitShrunk(t, c, 0)
}
