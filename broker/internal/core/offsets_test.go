package core_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/coretest"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/store"
)

func TestCommitsKeepTheirOrderOnAReplicaThatIsBehind(t *testing.T) {
	const commits = 50
	for name, recreated := range map[string]bool{"it lacks the topic": false, "it has a deleted namesake": true} {
		t.Run(name, func(t *testing.T) {
			coretest.Run(t, coretest.Config{Nodes: 2}, func(t *testing.T, c *coretest.Cluster) {
				q, follower, topic := fsm.ConsumerGroupQueue{Topic: "T", ConsumerGroup: "g"}, c.Nodes[1], &fsm.PutTopic{Topic: core.NewTopic("T", 1)}
				require.NoError(t, c.Core.Metadata.Do(&fsm.PutConsumerGroup{ConsumerGroup: core.NewConsumerGroup("g")}, nil))
				if recreated {
					require.NoError(t, c.Do(topic, nil))
				}
				c.Logs[0].Lag(follower)
				if recreated {
					require.NoError(t, c.DeleteTopic("T"))
				}
				require.NoError(t, c.Do(topic, nil))
				c.Fill("T", slices.Repeat([]string{"m"}, commits)...)

				client, answers := follower.Connect("client"), make(chan store.QueueOffset, commits)
				for i := range store.QueueOffset(commits) {
					follower.CommitOffset(client.Context, &fsm.CommitOffset{ConsumerGroupQueue: q, Offset: i + 1}, func(err error) {
						answers <- map[bool]store.QueueOffset{true: i + 1}[err == nil]
					})
				}
				var stored []store.QueueOffset
				for range commits {
					if offset := <-answers; offset != 0 {
						stored = append(stored, offset)
					}
				}
				require.IsIncreasing(t, stored)
				require.True(t, recreated || len(stored) == commits, "only one that a later commit has passed is refused")
				last, _ := c.Tables().Offset(q)
				require.EqualValues(t, commits, last)
			})
		})
	}
}
