package core_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/coretest"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/record"
)

func TestOnlyASendThatSurelyStoredNothingSaysSo(t *testing.T) {
	for failure, stored := range map[error]int{coretest.ErrNoLeader: 0, coretest.ErrAnswerLost: 1} {
		coretest.Run(t, coretest.Config{}, func(t *testing.T, c *coretest.Cluster) {
			require.NoError(t, c.EnsureTopic(core.NewTopic("T", 1)))
			c.Logs[0].Fail(failure)
			_, err := c.TrySend(coretest.Message("T", "m"))
			require.Equal(t, core.Unavailable, core.KindOf(err))
			require.Equal(t, stored == 0, core.IsUnchanged(core.Unchanged(err)))
			require.Len(t, c.Records("T", 0), stored)
		})
	}
}

func TestARepeatIsStoredOnceUntilTheWindowEnds(t *testing.T) {
	coretest.Run(t, coretest.Config{}, func(t *testing.T, c *coretest.Cluster) {
		require.NoError(t, c.PutTopic(t.Context(), "T", func(topic *fsm.Topic) error {
			*topic = core.NewTopic("T", 1)
			topic.DedupWindow = time.Minute
			return nil
		}))
		send := func() *core.Receipt { return c.MustSend(coretest.Message("T", "m", record.PropUniqueKey, "K")) }
		first := send()
		coretest.Pass(59 * time.Second)
		require.Equal(t, first, send())
		coretest.Pass(2 * time.Minute)
		send()
		require.Len(t, c.Records("T", 0), 2)
	})
}

func TestANodeThatHasNotSeenAWindowStoresNoRepeat(t *testing.T) {
	coretest.Run(t, coretest.Config{Nodes: 2}, func(t *testing.T, c *coretest.Cluster) {
		behind := c.Nodes[1]
		require.NoError(t, behind.EnsureTopic(core.NewTopic("T", 1)))
		c.Logs[0].Lag(behind)
		require.NoError(t, c.PutTopic(t.Context(), "T", func(topic *fsm.Topic) error {
			topic.DedupWindow = time.Minute
			return nil
		}))
		message := func() *core.Send { return coretest.Message("T", "m", record.PropUniqueKey, "K") }
		first := c.MustSend(message())

		_, err := behind.TrySend(message())
		require.ErrorIs(t, err, fsm.ErrWindowMissed)
		require.True(t, core.IsUnchanged(core.Unchanged(err)), "a client tries again")
		require.NoError(t, behind.Refresh(t.Context()))
		require.Equal(t, first, behind.MustSend(message()))
		require.Len(t, c.Records("T", 0), 1)
	})
}

func TestAFirstSendCreatesItsTopicInEveryGroupUnlessTheDisksAreFull(t *testing.T) {
	coretest.Run(t, coretest.Config{Groups: 3}, func(t *testing.T, c *coretest.Cluster) {
		c.Full.Store(true)
		_, err := c.TrySend(coretest.Message("T", "m"))
		require.Equal(t, core.Unavailable, core.KindOf(err))
		_, err = c.Core.Route(t.Context(), "T", false)
		require.Equal(t, core.NoTopic, core.KindOf(err))

		c.Full.Store(false)
		c.In(1).Fill("T", "m")
		c.Logs[2].Fail(coretest.ErrNoLeader)
		route, err := c.Core.Route(t.Context(), "T", false)
		require.NoError(t, err, "a group without a leader is routed as it was")
		require.Len(t, route, 3)
	})
}

func TestALockPassesToAnotherMemberOnlyOnceItHasExpired(t *testing.T) {
	for level := 1; level <= fsm.Level; level++ {
		coretest.Run(t, coretest.Config{Level: level}, func(t *testing.T, c *coretest.Cluster) {
			c.Fill("T", "m")
			locks := func(client string) (granted bool) {
				outcome := make(chan error)
				request := &fsm.LockQueues{ConsumerGroup: "g", Client: client, Address: "127.0.0.1:1", Queues: []fsm.TopicQueue{{Topic: "T"}}}
				c.LockQueues(request, func(positions []int, err error) {
					granted = len(positions) == 1
					outcome <- err
				})
				require.NoError(t, <-outcome)
				return granted
			}
			require.True(t, locks("a"))
			coretest.Pass(59 * time.Second)
			require.False(t, locks("b"))
			coretest.Pass(2 * time.Second)
			require.True(t, locks("b"))
		})
	}
}
