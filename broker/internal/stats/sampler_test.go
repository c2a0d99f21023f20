package stats

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/coretest"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/store"
)

const names, queues = 3, 3

func randomCommand(random *rand.Rand) fsm.Command {
	q := fsm.ConsumerGroupQueue{Topic: fmt.Sprint("t", random.IntN(names)), ConsumerGroup: fmt.Sprint("g", random.IntN(names)), Queue: random.Int32N(queues)}
	registration := fsm.Registration{ClientGroup: fsm.ClientGroup{Name: q.ConsumerGroup}, Client: "c", Node: "n1"}
	switch n := random.IntN(40); {
	case n < 5:
		return &fsm.PutTopic{Topic: core.NewTopic(q.Topic, q.Queue+1)}
	case n < 6:
		return &fsm.DeleteTopic{Name: q.Topic}
	case n < 9:
		return &fsm.PutConsumerGroup{ConsumerGroup: fsm.ConsumerGroup{Name: q.ConsumerGroup}}
	case n < 10:
		return &fsm.DeleteConsumerGroup{Name: q.ConsumerGroup}
	case n < 11:
		return &fsm.EraseProgress{ConsumerGroup: q.ConsumerGroup}
	case n < 12:
		return &fsm.Leave{Registration: registration}
	case n < 15:
		model := []string{"CLUSTERING", "CLUSTERING", protocol.Broadcasting}[random.IntN(3)]
		return &fsm.Join{Registration: registration, Consumption: fsm.Consumption{Model: model, Subscriptions: map[string]fsm.Subscription{q.Topic: {}}}}
	case n < 17:
		return &fsm.PutStarts{ConsumerGroup: q.ConsumerGroup, Topics: []string{q.Topic}, Start: fsm.Start{Chosen: true}}
	case n < 28:
		return &fsm.CommitOffset{ConsumerGroupQueue: q, Offset: store.QueueOffset(random.IntN(5))}
	}
	return &fsm.Append{Message: &record.Message{Topic: q.Topic, QueueID: q.Queue, Body: []byte("x")}}
}

func commit(g *core.Group, command fsm.Command) error {
	switch command.(type) {
	case *fsm.PutConsumerGroup, *fsm.DeleteConsumerGroup, *fsm.Join, *fsm.Leave, *fsm.PutStarts:
		return g.Core.Metadata.Do(command, nil)
	}
	return g.Do(command, nil)
}

// lagByDefinition asks about every name that randomCommand uses.
func lagByDefinition(g *core.Group) (lag int64) {
	f, metadata := g.Tables(), g.Core.Metadata.Tables()
	for i := range names * names * queues {
		q := fsm.ConsumerGroupQueue{Topic: fmt.Sprint("t", i%names), ConsumerGroup: fmt.Sprint("g", i/names%names), Queue: int32(i / names / names)}
		topic, _ := f.Topic(q.Topic)
		_, exists := metadata.ConsumerGroup(q.ConsumerGroup)
		members := metadata.Consumption(q.ConsumerGroup)
		_, reads := members.Subscriptions[q.Topic]
		if len(members.Subscriptions) == 0 {
			reads = slices.Contains(append(f.TopicsOf(q.ConsumerGroup), metadata.StartedTopics(q.ConsumerGroup)...), q.Topic)
		}
		if offset, _ := f.Offset(q); exists && reads && members.Model != protocol.Broadcasting && q.Queue < topic.ReadQueues {
			end := f.Messages().Bounds(q.Topic, q.Queue).Max
			if lag += int64(end); offset <= end { // or it is from another history
				lag -= int64(offset)
			}
		}
	}
	return lag
}

func TestSkippingUnchangedTopicsMissesNothing(t *testing.T) {
	coretest.Run(t, coretest.Config{}, func(t *testing.T, c *coretest.Cluster) {
		g := c.Group
		random := rand.New(rand.NewPCG(1, 2))
		s, lagged := newSampler(g.Core), 0
		for round := range 300 {
			for range 1 + random.IntN(3) {
				_ = commit(g, randomCommand(random)) // some are refused
			}
			require.NoError(t, g.RefreshQueues(t.Context()))
			sample := s.sample(time.Now(), ScanAll(t.Context(), g.Core), nil)[0]
			require.Equal(t, lagByDefinition(g), sample.Lag, "round %d", round)
			lagged += int(min(sample.Lag, 1))
		}
		require.Greater(t, lagged, 100)
	})
}

func TestWhatAReplicaCatchesUpOnIsNoTraffic(t *testing.T) {
	coretest.Run(t, coretest.Config{}, func(t *testing.T, c *coretest.Cluster) {
		g := c.Group
		s := newSampler(g.Core)
		storeOne := func() float64 {
			require.NoError(t, g.Do(&fsm.Append{Message: &record.Message{Topic: "t", Body: []byte("x")}}, nil))
			require.NoError(t, g.RefreshQueues(t.Context()))
			return s.sample(time.Now(), ScanAll(t.Context(), g.Core), nil)[0].StoredPerSecond
		}
		require.NoError(t, g.Do(&fsm.PutTopic{Topic: core.NewTopic("t", 1)}, nil))
		require.Zero(t, storeOne(), "at the start")
		require.Positive(t, storeOne())
		s.groups[0].note(fsm.Restored{})
		require.Zero(t, storeOne(), "from a snapshot")
		s.groups[0].stale = true
		require.Zero(t, storeOne(), "after being cut off")
		require.Positive(t, storeOne())
		require.EqualValues(t, 2, s.groups[0].meter.totals[Stored].Now)
	})
}

func TestAScanThatCannotReadHoldsUpNoFigureAndCountsEveryMessage(t *testing.T) {
	coretest.Run(t, coretest.Config{}, func(t *testing.T, c *coretest.Cluster) {
		g := c.Group
		s := newSampler(g.Core)
		for _, command := range []fsm.Command{
			&fsm.PutTopic{Topic: core.NewTopic("t", 1)},
			&fsm.PutConsumerGroup{ConsumerGroup: fsm.ConsumerGroup{Name: "g"}},
			&fsm.Join{
				Registration: fsm.Registration{ClientGroup: fsm.ClientGroup{Name: "g"}, Client: "c", Node: "n1"},
				Consumption:  fsm.Consumption{Subscriptions: map[string]fsm.Subscription{"t": {Kind: "SQL92", Expression: "a = 1"}}},
			},
			&fsm.Append{Message: &record.Message{Topic: "t", Body: []byte("unwanted")}},
		} {
			require.NoError(t, commit(g, command))
		}
		require.NoError(t, g.RefreshQueues(t.Context()))
		s.groups[0] = newTracker(g)
		lag := func(ctx context.Context) int64 {
			s.readLags(g.Core.Groups(), ScanAll(ctx, g.Core), map[string]bool{"t": true})
			return s.groups[0].lags["t"]
		}
		ended, end := context.WithCancel(t.Context())
		end()
		require.Zero(t, lag(t.Context()))
		require.EqualValues(t, 1, lag(ended))

		for size := 1 << 10; size > 0; { // the grants are never given back
			if _, err := g.Core.Admit(ended, core.Reading, size); err != nil {
				size /= 2
			}
		}
		ctx, giveUp := context.WithCancel(t.Context())
		defer giveUp()
		sampled := make(chan int64, 1)
		go func() { sampled <- s.sample(time.Now(), ScanAll(ctx, g.Core), nil)[0].Lag }()
		require.Eventually(t, func() bool { return g.Core.AwaitingAdmission() == 1 }, time.Minute, time.Millisecond)
		require.True(t, s.mu.TryLock(), "the meters are locked")
		s.mu.Unlock()
		giveUp()
		require.EqualValues(t, 1, <-sampled)
	})
}
