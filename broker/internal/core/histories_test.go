package core_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/coretest"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/store"
)

func fill(c *coretest.Cluster, count int) { c.Fill("T", slices.Repeat([]string{"m"}, count)...) }

func member(n *coretest.Node, id string) *coretest.Client {
	client := n.Connect(id)
	client.Consume("g", coretest.Subscribed("T", "*"))
	return client
}

func requireMove(t *testing.T, client *coretest.Client, from, to store.QueueOffset) {
	t.Helper()
	pulled, _ := client.Pull(queue, from)
	require.True(t, pulled.Moved)
	require.Equal(t, to, pulled.Next)
}

func requireServed(t *testing.T, client *coretest.Client, from store.QueueOffset) {
	t.Helper()
	pulled, _ := client.Pull(queue, from)
	require.Equal(t, core.Found, pulled.Status)
}

func TestAnOffsetOfADeletedTopicSkipsNothingOfItsNamesake(t *testing.T) {
	for name, row := range map[string]struct {
		sent       int
		reconnects bool
	}{"beyond the end": {5, false}, "at the end": {10, false}, "within": {50, false}, "within, on another connection": {50, true}} {
		t.Run(name, func(t *testing.T) {
			coretest.Run(t, coretest.Config{}, func(t *testing.T, c *coretest.Cluster) {
				fill(c, 10)
				client := member(c.Node, "c")
				requireServed(t, client, 0)
				require.NoError(t, client.Commit(queue, 10))
				require.NoError(t, c.DeleteTopic("T"))
				if fill(c, row.sent); row.reconnects {
					client = member(c.Node, "c")
				}
				require.Equal(t, core.Invalid, core.KindOf(client.Commit(queue, 10)))
				requireMove(t, client, 10, 0)
				requireMove(t, client, 10, 0)
				requireServed(t, client, 0)
				require.NoError(t, client.Commit(queue, 4))
				requireMove(t, member(c.Node, "late"), 10, 4)
			})
		})
	}
}

func TestAfterARestoreOnlyOffsetsFoundSinceAreHonoured(t *testing.T) {
	coretest.Run(t, coretest.Config{}, func(t *testing.T, c *coretest.Cluster) {
		fill(c, 20)
		require.NoError(t, member(c.Node, "c").Commit(queue, 5))
		c.ChangeID()
		running := member(c.Node, "c")
		require.ErrorIs(t, running.Commit(queue, 15), fsm.ErrOtherHistory)
		requireMove(t, running, 15, 5)

		seeking := member(c.Node, "d")
		c.NoteSeek(seeking.Context, "T", 0)
		requireServed(t, seeking, 15)
		require.NoError(t, seeking.Commit(queue, 16))
	})
}

func TestABroadcastingMemberMustSayWhoItIsBeforeItGoesOn(t *testing.T) {
	coretest.Run(t, coretest.Config{}, func(t *testing.T, c *coretest.Cluster) {
		fill(c, 10)
		client, how := c.Connect("c"), coretest.Subscribed("T", "*")
		how.Model = protocol.Broadcasting
		client.Consume("g", how)
		requireServed(t, client, 0)
		require.NoError(t, c.DeleteTopic("T"))
		fill(c, 20)

		client = c.Connect("c")
		_, err := c.Pull(client.Context, &core.Pull{ConsumerGroupQueue: queue, Offset: 10, MaxMessages: 1, Subscription: &fsm.Subscription{}})
		require.Equal(t, core.NoSubscription, core.KindOf(err))
		client.Consume("g", how)
		requireMove(t, client, 10, 0)
	})
}

func TestAnOffsetBeyondTheEndIsRefusedAtEveryLevel(t *testing.T) {
	for level := 1; level <= fsm.Level; level++ {
		coretest.Run(t, coretest.Config{Level: level}, func(t *testing.T, c *coretest.Cluster) {
			fill(c, 9)
			client := member(c.Node, "c")
			require.NoError(t, client.Commit(queue, 4))
			require.ErrorIs(t, client.Commit(queue, 10), fsm.ErrBeyondEnd)
			requireMove(t, client, 10, 4)
		})
	}
}
