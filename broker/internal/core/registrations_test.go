package core_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/broker/internal/coretest"
)

func TestHowLongAMemberOutlivesItsConnection(t *testing.T) {
	for name, row := range map[string]struct {
		end   func(*coretest.Node, *coretest.Client)
		lasts time.Duration
	}{
		"it leaves":          {func(_ *coretest.Node, c *coretest.Client) { c.Disconnect(true) }, 0},
		"its node hangs up":  {func(_ *coretest.Node, c *coretest.Client) { c.Disconnect(false) }, 40 * time.Second},
		"it stops its beats": {func(*coretest.Node, *coretest.Client) {}, 120 * time.Second},
		"its node dies": {func(n *coretest.Node, _ *coretest.Client) {
			n.Down.Store(true)
			n.Core.Close()
		}, 40 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			coretest.Run(t, coretest.Config{Nodes: 2}, func(t *testing.T, c *coretest.Cluster) {
				leaving, staying := member(c.Nodes[1], "leaving"), member(c.Node, "staying")
				told := staying.Rebalances.Load()
				membersAfter := func(d time.Duration) int {
					coretest.Pass(d)
					members, err := c.Core.Consumers(t.Context(), "g")
					require.NoError(t, err)
					return len(members)
				}
				if row.end(c.Nodes[1], leaving); row.lasts > 0 {
					require.Equal(t, 2, membersAfter(row.lasts-time.Second))
					staying.Consume("g", coretest.Subscribed("T", "*"))
					require.Equal(t, told, staying.Rebalances.Load())
					coretest.Pass(5 * time.Second) // two sweeps
				}
				require.Equal(t, 1, membersAfter(0))
				require.Equal(t, told+1, staying.Rebalances.Load())
			})
		})
	}
}

func TestClientsAreServedWhenTheMetadataHasALogOfItsOwn(t *testing.T) {
	coretest.Run(t, coretest.Config{Nodes: 2, Groups: 2}, func(t *testing.T, c *coretest.Cluster) {
		c.Fill("T", "expired", "before")
		c.Expire("T", 0, 1)
		follower := c.Nodes[1]
		c.MetadataLog.Lag(follower)
		member(c.Node, "c")
		c.Fill("T", "after")

		client := follower.Connect("d")
		offset, err := follower.ResumeOffset(client.Context, queue, true)
		require.NoError(t, err)
		client.Consume("g", coretest.Subscribed("T", "*"))
		_, records := client.Pull(queue, offset)
		require.Equal(t, []string{"after"}, coretest.Bodies(records))
		require.NoError(t, client.Commit(queue, 3))

		c.Logs[0].Fail(coretest.ErrNoLeader)
		members, err := c.Core.Consumers(t.Context(), "g")
		require.NoError(t, err)
		require.Len(t, members, 2)
	})
}
