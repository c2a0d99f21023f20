package core_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/coretest"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
)

func TestAMessageGroupIsNotHashedOverWhatAStaleReplicaKnows(t *testing.T) {
	coretest.Run(t, coretest.Config{Nodes: 2, Groups: 2, Level: 1}, func(t *testing.T, c *coretest.Cluster) {
		pick := func(n *coretest.Node) (string, error) {
			send := coretest.Message("T", "", record.PropMessageGroup, "order-2")
			g, err := n.Core.Pick(t.Context(), send)
			if err != nil {
				return "", err
			}
			return fmt.Sprint(g.Name(), send.QueueID), nil
		}
		c.Logs[1].Lag(c.Nodes[1])
		want, err := pick(c.Node)
		require.NoError(t, err)
		c.Logs[1].Fail(coretest.ErrNoLeader)
		_, err = pick(c.Nodes[1])
		require.Equal(t, core.Unavailable, core.KindOf(err))
		c.Logs[1].Fail(nil)
		got, _ := pick(c.Nodes[1])
		require.Equal(t, want, got)
	})
}

func TestAMessageGroupKeepsItsQueueAndOtherMessagesAvoidAClosedGroup(t *testing.T) {
	coretest.Run(t, coretest.Config{Groups: 3}, func(t *testing.T, c *coretest.Cluster) {
		pick := func(property, value string) string {
			send := coretest.Message("T", "", property, value)
			g, err := c.Core.Pick(t.Context(), send)
			if err != nil {
				return fmt.Sprint(core.KindOf(err) == core.Forbidden)
			}
			return fmt.Sprint(g.Name(), "/", send.QueueID)
		}
		// An upgrade must not move them.
		queues := []string{pick(record.PropMessageGroup, "order-1"), pick(record.PropMessageGroup, "order-2"), pick(record.PropMessageGroup, "订单")}
		require.Equal(t, []string{"broker-b/0", "broker-c/0", "broker-c/2"}, queues)

		counts := map[string]int{}
		for i := range 900 {
			counts[pick(record.PropUniqueKey, fmt.Sprintf("01%032X", i))]++
		}
		require.Len(t, counts, 9)
		for queue, count := range counts {
			require.InDelta(t, 100, count, 40, queue)
		}

		closed := c.In(int(queues[0][len("broker-")] - 'a'))
		require.NoError(t, closed.PutTopic(t.Context(), "T", func(topic *fsm.Topic) error {
			topic.Perm = protocol.PermRead
			return nil
		}))
		require.Equal(t, "true", pick(record.PropMessageGroup, "order-1"), "it is refused, and not moved")
		for i := range 100 {
			require.NotContains(t, pick(record.PropUniqueKey, fmt.Sprint(i)), closed.Name())
		}
	})
}
