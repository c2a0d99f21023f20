package retention_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/coretest"
	"github.com/raftmq/raftmq/broker/internal/retention"
	"github.com/raftmq/raftmq/broker/internal/timer"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/nodeinfo"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/internal/settings"
	"github.com/raftmq/raftmq/store"
)

const (
	segmentBytes = 64 << 10
	age          = 20 * time.Second
	// soon is how long after its age a message has gone: a tenth of the age, and a tick.
	soon = age/10 + time.Second
)

type cluster struct {
	*coretest.Cluster
	t       *testing.T
	metrics *prometheus.Registry // the first node's
}

// ageIsSet makes age the cluster's own retention. Otherwise it is the default one, which spares unread messages.
func ageIsSet(v *settings.Values) { v.RetentionSet = true }

func run(t *testing.T, config coretest.Config, test func(*testing.T, cluster)) {
	registries, change := map[*core.Core]*prometheus.Registry{}, config.Settings
	config.SegmentBytes = segmentBytes
	config.Settings = func(v *settings.Values) {
		if v.Retention = age; change != nil {
			change(v)
		}
	}
	config.Serve = func(c *core.Core) {
		registries[c] = prometheus.NewRegistry()
		timer.Serve(c)
		retention.Serve(c, registries[c])
	}
	coretest.Run(t, config, func(t *testing.T, c *coretest.Cluster) { test(t, cluster{c, t, registries[c.Core]}) })
}

func (c cluster) held(topic string) []string { return coretest.Bodies(c.Records(topic, 0)) }

func (c cluster) keep(topic string, retention time.Duration) {
	command := &fsm.PutTopic{Topic: core.NewTopic(topic, 1)}
	command.Topic.Retention = retention
	require.NoError(c.t, c.Do(command, nil))
}

// commit makes a consumer group a reader of a topic.
func (c cluster) commit(topic, consumerGroup string, offset store.QueueOffset) {
	client := c.Connect(consumerGroup)
	client.Consume(consumerGroup, coretest.Subscribed(topic, "*"))
	require.NoError(c.t, client.Commit(fsm.ConsumerGroupQueue{Topic: topic, ConsumerGroup: consumerGroup}, offset))
}

// fillSegments sends messages that take a segment each.
func fillSegments(n *coretest.Node, topic string, count int) {
	n.Fill(topic, slices.Repeat([]string{strings.Repeat("x", segmentBytes*5/8)}, count)...)
}

// lost returns the first node's count of unread messages that it removed, by cause.
func (c cluster) lost() map[string]float64 {
	families, err := c.metrics.Gather()
	require.NoError(c.t, err)
	counts := map[string]float64{}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			if count := metric.GetCounter().GetValue(); count > 0 {
				counts[metric.GetLabel()[0].GetValue()] += count
			}
		}
	}
	return counts
}

func TestASetRetentionRemovesMessagesAtItsAgeOnEveryNode(t *testing.T) {
	run(t, coretest.Config{Nodes: 2, Settings: ageIsSet}, func(t *testing.T, c cluster) {
		c.Fill("T", "read", "unread")
		c.commit("T", "g", 1)
		coretest.Pass(age / 2)
		c.Fill("T", "younger")
		coretest.Pass(age / 2)
		require.Len(t, c.held("T"), 3)
		coretest.Pass(soon)
		require.Equal(t, []string{"younger"}, coretest.Bodies(c.Nodes[1].Records("T", 0)))
		require.Equal(t, map[string]float64{"limit": 1}, c.lost())
	})
}

func TestATopicsOwnRetentionReplacesTheClusters(t *testing.T) {
	run(t, coretest.Config{Nodes: 2}, func(t *testing.T, c cluster) {
		for topic, retention := range map[string]time.Duration{"short": 2 * time.Second, "long": 3 * age, "forever": store.Forever} {
			c.keep(topic, retention)
			c.Fill(topic, "x")
		}
		c.commit("long", "g", 1)
		c.commit("forever", "g", 1)
		coretest.Pass(3 * time.Second)
		require.Empty(t, c.held("short"), "read or not")
		c.Elect(c.Nodes[1])
		coretest.Pass(2 * age)
		require.Len(t, c.held("long"), 1)
		coretest.Pass(2 * age)
		require.Empty(t, c.held("long"))
		require.Len(t, c.held("forever"), 1)
		c.keep("forever", 0)
		coretest.Pass(time.Second)
		require.Empty(t, c.held("forever"))
	})
}

func TestTheDefaultRetentionSparesWhatIsUnread(t *testing.T) {
	run(t, coretest.Config{Groups: 2}, func(t *testing.T, c cluster) {
		topics := []string{"read", "half-read", "subscribed", "read-elsewhere", "of-a-deleted-group", "without-consumers", protocol.TraceTopic}
		for _, topic := range topics {
			c.Fill(topic, "a", "b")
		}
		for _, topic := range topics[:5] {
			c.commit(topic, "quick", 2)
		}
		c.commit("half-read", "slow", 1)
		c.Connect("idle").Consume("idle", coretest.Subscribed("subscribed", "*"))
		require.NoError(t, c.In(1).Do(&fsm.CommitOffset{ConsumerGroupQueue: fsm.ConsumerGroupQueue{Topic: "read-elsewhere", ConsumerGroup: "slow"}}, nil))
		c.commit("of-a-deleted-group", "deleted", 0)
		require.NoError(t, c.Core.Metadata.Do(&fsm.DeleteConsumerGroup{Name: "deleted"}, nil))

		coretest.Pass(age + soon)
		left := map[string]int{}
		for _, topic := range topics {
			if count := len(c.held(topic)); count > 0 {
				left[topic] = count
			}
		}
		require.Equal(t, map[string]int{"half-read": 1, "subscribed": 2, "read-elsewhere": 2, "without-consumers": 2}, left)
		c.commit("half-read", "slow", 2)
		coretest.Pass(soon)
		require.Empty(t, c.held("half-read"))
		require.Empty(t, c.lost())
	})
}

func TestASizeLimitRemovesTheOldestSegmentsWhateverTheirAge(t *testing.T) {
	run(t, coretest.Config{Settings: func(v *settings.Values) { v.RetentionBytes = 2 * segmentBytes }}, func(t *testing.T, c cluster) {
		c.keep("T", store.Forever)
		c.commit("T", "g", 0)
		fillSegments(c.Node, "T", 5)
		coretest.Pass(time.Second)
		require.EqualValues(t, 3*segmentBytes, c.Store().MinOffset())
		require.Len(t, c.held("T"), 2)
		require.Equal(t, map[string]float64{"limit": 3}, c.lost())
	})
}

func TestADelayedMessageIsCopiedOutOfASegmentThatExpires(t *testing.T) {
	run(t, coretest.Config{Settings: ageIsSet}, func(t *testing.T, c cluster) {
		c.MustSend(coretest.Message("delayed", "kept", record.PropTimerDelaySec, "60"))
		fillSegments(c.Node, "T", 3)
		coretest.Pass(age + 2*soon)
		require.EqualValues(t, 2*segmentBytes, c.Store().MinOffset())
		coretest.Pass(time.Minute - age - 2*soon)
		require.Equal(t, []string{"kept"}, c.held("delayed"))
	})
}

func TestShortDisksCostTheOldestOverdueSegmentsAndNoYoungMessage(t *testing.T) {
	run(t, coretest.Config{Groups: 2}, func(t *testing.T, c cluster) {
		older, newer := c.In(1), c.In(0)
		fillSegments(older, "T", 3)
		coretest.Pass(time.Second)
		fillSegments(newer, "T", 3)
		c.Shortfall.Store(segmentBytes + 1)
		coretest.Pass(age - 2*time.Second)
		require.Empty(t, c.lost(), "nothing has reached its age")

		c.Shortfall.Store(0)
		coretest.Pass(2*time.Second + soon)
		require.Empty(t, c.lost(), "the disks have room")
		c.Shortfall.Store(segmentBytes + 1)
		coretest.Pass(age)
		require.Equal(t, []int{1, 3}, []int{len(older.Records("T", 0)), len(newer.Records("T", 0))})
		require.Equal(t, map[string]float64{"disk": 2}, c.lost())
		require.EqualValues(t, 2, c.Logs[1].Retention(c.Node).Dropped().Messages)
	})
}

func TestShortDisksCostOnlyTheOldestThoughNoLeaderHoldsTheOtherGroup(t *testing.T) {
	run(t, coretest.Config{Nodes: 2, Groups: 2, Replicas: 1}, func(t *testing.T, c cluster) {
		older, newer := c.Nodes[1], c.Nodes[0]
		fillSegments(older, "T", 3)
		coretest.Pass(time.Second)
		fillSegments(newer, "T", 3)
		coretest.Pass(age + soon)
		c.Shortfall.Store(segmentBytes + 1)
		coretest.Pass(age)
		require.Equal(t, []int{1, 3}, []int{len(older.Records("T", 0)), len(newer.Records("T", 0))})
	})
}

func TestAShortageThatEndsWhileItIsLookedIntoCostsNothing(t *testing.T) {
	run(t, coretest.Config{}, func(t *testing.T, c cluster) {
		fillSegments(c.Node, "T", 3)
		coretest.Pass(age + soon)
		c.ShortageDelay.Store(int64(10 * time.Second))
		c.Shortfall.Store(segmentBytes)
		coretest.Pass(5 * time.Second)
		c.Shortfall.Store(0)
		c.ShortageDelay.Store(0)
		coretest.Pass(age)
		require.Len(t, c.held("T"), 3)
	})
}

func TestAGroupThatIsDownKeepsOnlyItsOwnTopicsFromExpiring(t *testing.T) {
	run(t, coretest.Config{Nodes: 2, Groups: 2, Replicas: 1}, func(t *testing.T, c cluster) {
		require.NoError(t, c.Core.PlaceTopic(t.Context(), fsm.PlaceTopic{Topic: core.NewTopic("here", 1), Asked: true}, c.Core.Brokers()[:1]))
		for _, topic := range []string{"here", "everywhere"} {
			c.Fill(topic, "a")
			c.commit(topic, "g", 1)
		}
		c.Nodes[1].Down.Store(true)
		c.Announce()
		coretest.Pass(time.Minute)
		require.Empty(t, c.held("here"))
		require.Len(t, c.held("everywhere"), 1)
		c.Nodes[1].Down.Store(false)
		c.Announce()
		coretest.Pass(soon)
		require.Empty(t, c.held("everywhere"))
	})
}

func TestStatusSaysWhoHoldsTheSpaceAndWhy(t *testing.T) {
	run(t, coretest.Config{}, func(t *testing.T, c cluster) {
		began := time.Now().UTC()
		c.keep("audit", time.Hour)
		fillSegments(c.Node, "orders", 1)
		fillSegments(c.Node, "audit", 2)
		c.MustSend(coretest.Message("delayed", "x", record.PropTimerDelaySec, "3600"))
		c.commit("orders", "billing", 0)
		coretest.Pass(age + soon)

		all := int64(c.Tables().ConfirmOffset())
		require.Equal(t, &nodeinfo.Space{Bytes: all, Holders: []nodeinfo.Holder{
			{Topic: "orders", Bytes: all, Messages: 1, Oldest: began, Retention: "20s", Unread: true, ConsumerGroup: "billing", Overdue: true},
			{Topic: "audit", Bytes: all - segmentBytes, Messages: 2, Oldest: began, Retention: "1h"},
			{Bytes: all - 2*segmentBytes, Messages: 1},
		}}, c.Logs[0].Retention(c.Node).Space(t.Context()))
	})
}
