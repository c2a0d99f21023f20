package pop_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/coretest"
	"github.com/raftmq/raftmq/broker/internal/pop"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
)

// runApart gives each of three nodes one group of its own. The popper is on the first.
func runApart(t *testing.T, test func(*testing.T, *coretest.Cluster, popper)) {
	run(t, coretest.Config{Nodes: 3, Groups: 3, Replicas: 1}, func(t *testing.T, c *coretest.Cluster, p popper) {
		p.on(c.Nodes[1])
		p.on(c.Nodes[2])
		test(t, c, p)
	})
}

func TestAReceiveWaitsInGroupsOnOtherNodes(t *testing.T) {
	runApart(t, func(t *testing.T, c *coretest.Cluster, p popper) {
		c.Fill("T", "here")
		r := p.connect("")
		require.Equal(t, []string{"here"}, r.receive().bodies())
		answer := make(chan popped, 1)
		go func() {
			answer <- p.read(p.service.Receive(t.Context(), &r.Receiver, &pop.Receive{Request: *request(held)}))
		}()
		coretest.Pass(10 * time.Second)
		sent := time.Now()
		c.Nodes[2].Fill("T", "there")
		require.Equal(t, []string{"there"}, (<-answer).bodies())
		require.Zero(t, time.Since(sent))
		require.True(t, c.Nodes[2].Tables().HasInflight("T"))
	})
}

func TestAGroupWithoutAMajorityKeepsNoConsumerFromTheOthers(t *testing.T) {
	runApart(t, func(t *testing.T, c *coretest.Cluster, p popper) {
		c.Nodes[1].Fill("T", "stuck")
		setGroup(t, c, 16, false)
		c.Logs[1].Fail(coretest.ErrNoLeader)
		receive := func() <-chan popped {
			answer := make(chan popped, 1)
			go func() {
				answer <- p.read(p.service.Receive(t.Context(), new(pop.Receiver), &pop.Receive{Request: *request(held)}))
			}()
			coretest.Pass(10 * time.Second)
			return answer
		}
		answer := receive()
		c.Nodes[2].Fill("T", "flows")
		require.Len(t, answer, 1)
		require.Equal(t, []string{"flows"}, (<-answer).bodies())
		require.NoError(t, p.service.Renew(t.Context(), new(pop.Receiver), "g", "c"))

		answer = receive()
		c.Logs[1].Fail(nil)
		coretest.Pass(2 * time.Second)
		require.Len(t, answer, 1)
		require.Equal(t, []string{"stuck"}, (<-answer).bodies())
	})
}

func TestAPushConsumerGetsRetriesFromAGroupThatLacksItsTopic(t *testing.T) {
	runApart(t, func(t *testing.T, c *coretest.Cluster, p popper) {
		retries := protocol.RetryTopicPrefix + "g"
		setGroup(t, c, 16, false)
		for name, b := range map[string]*core.Broker{"T": c.Core.BrokerAt(0), retries: c.Core.BrokerAt(2)} {
			require.NoError(t, c.Core.PlaceTopic(t.Context(), fsm.PlaceTopic{Topic: core.NewTopic(name, 1), Extend: true}, []*core.Broker{b}))
		}
		c.Nodes[2].Fill(retries, "redriven")
		synctest.Wait()
		require.Equal(t, []string{"redriven"}, p.connect("c").receive().bodies())
	})
}

func TestAHolderThatHasNotHeardOfAMemberStillSavesWhatAnotherWants(t *testing.T) {
	runApart(t, func(t *testing.T, c *coretest.Cluster, p popper) {
		holder := c.Nodes[1]
		holder.MustSend(coretest.Message("T", "for a", record.PropTags, "a"))
		holder.MustSend(coretest.Message("T", "for b", record.PropTags, "b"))
		c.Connect("a").Consume("g", coretest.Subscribed("T", "a"))
		synctest.Wait()
		c.MetadataLog.Lag(holder)
		b := c.Connect("b")
		b.Consume("g", coretest.Subscribed("T", "b"))
		require.Equal(t, []string{"for b"}, p.connect("").receive(tagged("b"), func(r *pop.Request) { r.Session = b.Session }).bodies())
		require.Equal(t, []string{"for a"}, coretest.Bodies(holder.Records(deadLetters, 0)))
	})
}
