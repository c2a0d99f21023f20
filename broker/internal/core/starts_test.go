package core_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/coretest"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/store"
)

var queue = fsm.ConsumerGroupQueue{Topic: "T", ConsumerGroup: "g"}

func TestLagAndConsumerAgreeOnWhereAGroupBegins(t *testing.T) {
	const last, clientChooses = "CONSUME_FROM_LAST_OFFSET", -1
	for name, row := range map[string]struct {
		from, laterFrom string
		young, chosen   bool
		want            store.QueueOffset
	}{
		"from the end":                {from: last, want: 3},
		"from the end, while young":   {from: last, young: true, want: 0},
		"from the first":              {from: protocol.FromFirst, want: 1},
		"from the first, on a change": {from: last, laterFrom: protocol.FromFirst, want: 1},
		"from a time":                 {from: protocol.FromTimestamp, want: clientChooses},
		"from a time, while young":    {from: protocol.FromTimestamp, young: true, want: 0},
		"from a time, but chosen":     {from: protocol.FromTimestamp, young: true, chosen: true, want: 3},
	} {
		t.Run(name, func(t *testing.T) {
			coretest.Run(t, coretest.Config{}, func(t *testing.T, c *coretest.Cluster) {
				if c.Fill("T", "0", "1", "2"); !row.young {
					c.Expire("T", 0, 1)
				}
				if row.chosen {
					require.NoError(t, c.Core.ChooseStart(t.Context(), "g", []string{"T"}, time.Time{}))
				}
				client, how := c.Connect("c"), coretest.Subscribed("T", "*")
				how.From = row.from
				if client.Consume("g", how); row.laterFrom != "" {
					how.From = row.laterFrom
					client.Consume("g", how)
				}
				c.Fill("T", "3")

				position, known, err := c.Position(t.Context(), queue)
				require.NoError(t, err)
				resumed, err := c.ResumeOffset(client.Context, queue, true)
				if row.want == clientChooses {
					require.Equal(t, core.NotFound, core.KindOf(err))
					require.False(t, known)
					require.EqualValues(t, 1, position, "any message may be still to read")
					return
				}
				require.NoError(t, err)
				require.True(t, known)
				require.Equal(t, []store.QueueOffset{row.want, row.want}, []store.QueueOffset{position, resumed})
			})
		})
	}
}

func TestAFirstPopIsASubscription(t *testing.T) {
	for level, later := range map[int]store.QueueOffset{1: 3, 2: 2} {
		coretest.Run(t, coretest.Config{Level: level}, func(t *testing.T, c *coretest.Cluster) {
			c.Fill("T", "0", "1")
			c.Expire("T", 0, 1)
			firstPop := func(consumerGroup string, fromEnd bool) store.QueueOffset {
				offset, err := c.FirstPop(t.Context(), fsm.ConsumerGroupQueue{Topic: "T", ConsumerGroup: consumerGroup}, fromEnd)
				require.NoError(t, err)
				return offset
			}
			require.EqualValues(t, 2, firstPop("g", true))
			c.Fill("T", "2")
			require.Equal(t, later, firstPop("g", true), "level 1 keeps no start")
			require.EqualValues(t, 1, firstPop("other", false))
		})
	}
}

func TestAPollingConsumerIsToldOnceWhereTheEndWas(t *testing.T) {
	coretest.Run(t, coretest.Config{}, func(t *testing.T, c *coretest.Cluster) {
		c.Fill("T", "0", "1")
		c.Expire("T", 0, 1)
		client, how := c.Connect("c"), coretest.Subscribed("T", "*")
		how.Type = protocol.Polling
		client.Consume("g", how)
		c.Fill("T", "2")
		_, err := c.ResumeOffset(client.Context, queue, true)
		require.Equal(t, core.NotFound, core.KindOf(err))
		for _, want := range []store.QueueOffset{2, 3} {
			end, err := c.QueueEnd(client.Context, "T", 0)
			require.NoError(t, err)
			require.Equal(t, want, end)
		}
	})
}
