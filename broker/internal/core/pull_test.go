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

func TestAHeldPullEndsAtAMatchOrWhenItsTimeIsUp(t *testing.T) {
	for name, row := range map[string]struct {
		tag        string
		hold, took time.Duration
		status     core.PullStatus
	}{
		"a match":         {"wanted", 20 * time.Second, 5 * time.Second, core.Found},
		"no match":        {"other", 20 * time.Second, 20 * time.Second, core.NoMatch},
		"too long a hold": {"other", time.Hour, time.Minute, core.NoMatch},
	} {
		t.Run(name, func(t *testing.T) {
			coretest.Run(t, coretest.Config{}, func(t *testing.T, c *coretest.Cluster) {
				c.Fill("T", "read")
				began := time.Now()
				time.AfterFunc(5*time.Second, func() {
					c.Send(t.Context(), coretest.Message("T", "m", record.PropTags, row.tag), func(*core.Receipt, error) {})
				})
				pulled, err := c.Pull(t.Context(), &core.Pull{
					ConsumerGroupQueue: queue, Offset: 1, MaxMessages: 1, Subscription: &fsm.Subscription{Expression: "wanted"}, Hold: core.HoldFor(row.hold, nil),
				})
				require.NoError(t, err)
				require.Equal(t, []any{row.status, row.took}, []any{pulled.Status, time.Since(began)})
				require.EqualValues(t, 2, pulled.Next)
			})
		})
	}
}

func TestAReplicaThatIsBehindCatchesUpBeforeItSaysNo(t *testing.T) {
	coretest.Run(t, coretest.Config{Nodes: 2}, func(t *testing.T, c *coretest.Cluster) {
		follower := c.Nodes[1]
		client := member(follower, "c")
		sendPastFollower := func() {
			c.Logs[0].Lag(follower)
			fill(c, 2)
		}
		sendPastFollower()
		requireServed(t, client, 0) // of a topic that it lacks
		sendPastFollower()
		requireServed(t, client, 2) // at its end
		sendPastFollower()
		requireServed(t, client, 5) // beyond its end
		sendPastFollower()
		require.NoError(t, client.Commit(queue, 8))

		c.Logs[0].Lag(follower)
		require.NoError(t, member(c.Node, "d").Commit(queue, 7))
		offset, err := follower.ResumeOffset(client.Context, queue, true)
		require.NoError(t, err)
		require.EqualValues(t, 7, offset)
	})
}

func TestAPullListsWhatOnlyAnotherMemberWants(t *testing.T) {
	coretest.Run(t, coretest.Config{}, func(t *testing.T, c *coretest.Cluster) {
		for _, tag := range []string{"a", "b", "nobody's", "a"} {
			c.MustSend(coretest.Message("T", tag, record.PropTags, tag))
		}
		client := c.Connect("c")
		client.Consume("g", coretest.Subscribed("T", "a"))
		c.Connect("d").Consume("g", coretest.Subscribed("T", "b"))
		pulled, records := client.Pull(queue, 0)
		require.Equal(t, []string{"a", "a"}, coretest.Bodies(records))
		require.Equal(t, len(records[0])+len(records[1]), pulled.Bytes())
		require.Len(t, pulled.Skipped, 1)
		require.EqualValues(t, 1, pulled.Skipped[0].Offset)
	})
}
