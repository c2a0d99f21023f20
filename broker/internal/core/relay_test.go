package core_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/coretest"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
)

// apart has the first group on n1 and n2, and the second on n2 and n3.
var apart = coretest.Config{Nodes: 3, Groups: 2, Replicas: 2}

func place(t *testing.T, c *coretest.Cluster, topic fsm.Topic, brokers ...*core.Broker) {
	require.NoError(t, c.Core.PlaceTopic(t.Context(), fsm.PlaceTopic{Topic: topic, Asked: true}, brokers))
}

func sendTo(t *testing.T, b *core.Broker, send *core.Send) error {
	outcome := make(chan error, 1)
	b.Send(t.Context(), send, func(_ *core.Receipt, err error) { outcome <- err })
	return <-outcome
}

func TestASendReachesAnyHolderAndIsNeverRepeated(t *testing.T) {
	coretest.Run(t, apart, func(t *testing.T, c *coretest.Cluster) {
		far, holder := c.Core.BrokerAt(1), c.Nodes[2].In(1)
		require.Nil(t, far.Local())
		place(t, c, core.NewTopic("T", 1), far)
		require.NoError(t, sendTo(t, far, coretest.Message("T", "a", "colour", "red")))
		require.Equal(t, "red", string(holder.Records("T", 0)[0].Property("colour")))
		require.Equal(t, core.NoTopic, core.KindOf(sendTo(t, far, coretest.Message("U", "x"))), "the holder's refusal keeps its kind")

		c.LosesRelayed.Store(true)
		err := sendTo(t, far, coretest.Message("T", "b"))
		require.Equal(t, core.Unavailable, core.KindOf(err))
		require.False(t, core.IsUnchanged(core.Unchanged(err)), "its outcome is unknown")

		c.Nodes[1].Down.Store(true) // before anybody has noticed
		require.NoError(t, sendTo(t, far, coretest.Message("T", "c")))
		c.Nodes[2].Down.Store(true)
		require.True(t, core.IsUnchanged(core.Unchanged(sendTo(t, far, coretest.Message("T", "d")))))
		require.Equal(t, []string{"a", "b", "c"}, coretest.Bodies(holder.Records("T", 0)))
	})
}

func TestAGroupIsReleasedAndTakenUpAgain(t *testing.T) {
	coretest.Run(t, apart, func(t *testing.T, c *coretest.Cluster) {
		b, first := c.Core.BrokerAt(0), c.Group
		c.Fill("T", "here")
		c.Move(0, c.Nodes[1])
		require.True(t, first.Released())
		require.NoError(t, sendTo(t, b, coretest.Message("T", "relayed")))
		c.Move(0, c.Nodes[0], c.Nodes[1])
		require.NotSame(t, first, b.Local())
		require.Equal(t, []string{"here", "relayed"}, coretest.Bodies(c.In(0).Records("T", 0)))
	})
}

// picked returns the groups that many sends with a property of their own go to.
func picked(t *testing.T, c *coretest.Cluster, topic, property string) map[string]bool {
	groups := map[string]bool{}
	for i := range 50 {
		b, err := c.Core.Pick(t.Context(), coretest.Message(topic, "", property, fmt.Sprint(i)))
		require.NoError(t, err)
		groups[b.Name()] = true
	}
	return groups
}

func TestOnlySendsThatMayGoAnywhereAvoidAFailingGroup(t *testing.T) {
	coretest.Run(t, apart, func(t *testing.T, c *coretest.Cluster) {
		deduplicated := core.NewTopic("D", 1)
		deduplicated.DedupWindow = time.Minute
		place(t, c, deduplicated, c.Core.Brokers()...)
		place(t, c, core.NewTopic("T", 1), c.Core.Brokers()...)
		far := c.Core.BrokerAt(1)
		c.Logs[1].Fail(coretest.ErrNoLeader)
		far.NoteOutcome(sendTo(t, far, coretest.Message("T", "x")))
		coretest.Pass(time.Minute)
		require.Equal(t, map[string]bool{"broker-a": true}, picked(t, c, "T", record.PropUniqueKey))
		require.Len(t, picked(t, c, "T", record.PropMessageGroup), 2)
		require.Len(t, picked(t, c, "D", record.PropUniqueKey), 2)
		c.Logs[1].Fail(nil)
		coretest.Pass(time.Second)
		require.Len(t, picked(t, c, "T", record.PropUniqueKey), 2)
	})
}

func TestSendsThatMayGoAnywhereAvoidAFullGroup(t *testing.T) {
	coretest.Run(t, apart, func(t *testing.T, c *coretest.Cluster) {
		place(t, c, core.NewTopic("T", 1), c.Core.Brokers()...)
		far := c.Core.BrokerAt(1)
		c.Logs[1].Full.Store(true)
		far.NoteOutcome(sendTo(t, far, coretest.Message("T", "x")))
		coretest.Pass(time.Minute)
		require.Equal(t, map[string]bool{"broker-a": true}, picked(t, c, "T", record.PropUniqueKey))
		require.True(t, far.Available(), "for consumers")
		c.Logs[1].Full.Store(false)
		coretest.Pass(2 * time.Second)
		require.Len(t, picked(t, c, "T", record.PropUniqueKey), 2)
	})
}

func TestMessageGroupsLeaveAGroupThatGivesTheTopicUp(t *testing.T) {
	coretest.Run(t, apart, func(t *testing.T, c *coretest.Cluster) {
		place(t, c, core.NewTopic("T", 1), c.Core.Brokers()...)
		require.NoError(t, c.Core.BrokerAt(1).PutTopic(t.Context(), "T", func(topic *fsm.Topic) error {
			topic.Leaving, topic.Perm = true, protocol.PermRead
			return nil
		}))
		require.Equal(t, map[string]bool{"broker-a": true}, picked(t, c, "T", record.PropMessageGroup))
	})
}

func TestASendByAnOldTemplateRouteAddsNoGroupToATopic(t *testing.T) {
	coretest.Run(t, coretest.Config{Groups: 10}, func(t *testing.T, c *coretest.Cluster) {
		c.In(1).Fill("T", "creates it")
		_, err := c.In(7).TrySend(coretest.Message("T", "in the other set"))
		require.Equal(t, core.NoTopic, core.KindOf(err))
		require.Equal(t, c.Core.Brokers()[:5], core.BrokersOf(c.Core.Places("T")))
	})
}

func TestASendLeavesAnAdministratorsTopicItsGroupsAndSettings(t *testing.T) {
	coretest.Run(t, coretest.Config{Groups: 2}, func(t *testing.T, c *coretest.Cluster) {
		topic := core.NewTopic("T", 1)
		topic.DedupWindow = time.Minute
		c.Logs[0].Fail(coretest.ErrNoLeader)
		require.Error(t, c.Core.PlaceTopic(t.Context(), fsm.PlaceTopic{Topic: topic, Asked: true}, c.Core.Brokers()[:1]))
		c.Logs[0].Fail(nil)
		c.Fill("T", "before the group has created it")
		created, _ := c.Tables().Topic("T")
		require.Equal(t, topic, created)

		_, err := c.In(1).TrySend(coretest.Message("T", "in another group"))
		require.Equal(t, core.NoTopic, core.KindOf(err))
		require.Equal(t, c.Core.Brokers()[:1], core.BrokersOf(c.Core.Places("T")))
	})
}

func TestAHolderThatHasNotHeardOfATopicStillDeletesIt(t *testing.T) {
	coretest.Run(t, coretest.Config{Nodes: 2, Groups: 2, Replicas: 1}, func(t *testing.T, c *coretest.Cluster) {
		c.MetadataLog.Lag(c.Nodes[1])
		c.Logs[1].Fail(coretest.ErrNoLeader)
		require.Error(t, c.Core.PlaceTopic(t.Context(), fsm.PlaceTopic{Topic: core.NewTopic("T", 1), Asked: true}, c.Core.Brokers()[1:]))
		c.Logs[1].Fail(nil)
		require.NoError(t, c.Core.DeleteTopic(t.Context(), "T"))
		coretest.Pass(time.Minute)
		require.Empty(t, c.Core.Places("T"))
	})
}

func TestToolsFindAConsumerThatChoosesItsQueuesWhereverItHeartbeats(t *testing.T) {
	coretest.Run(t, coretest.Config{Groups: 10}, func(t *testing.T, c *coretest.Cluster) {
		client, read := c.Connect("c"), c.Core.Brokers()[8:]
		for _, b := range read {
			require.NoError(t, c.Core.Heartbeat(client.Context, client.Session, &core.Heartbeat{Client: "c", Broker: b, Consumers: map[string]fsm.Consumption{"g": {}}}))
		}
		require.Subset(t, core.BrokersOf(c.Core.Places(protocol.RetryTopicPrefix+"g")), read)
	})
}

func TestARouteIsReadWithoutAnyGroup(t *testing.T) {
	coretest.Run(t, apart, func(t *testing.T, c *coretest.Cluster) {
		place(t, c, core.NewTopic("T", 1), c.Core.Brokers()...)
		for _, log := range c.Logs {
			log.Fail(coretest.ErrNoLeader)
		}
		places, err := c.Core.Route(t.Context(), "T", false)
		require.NoError(t, err)
		require.Len(t, places, 2)
	})
}
