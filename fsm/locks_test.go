package fsm

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func init() {
	draw := func(t *rapid.T) *LockQueues {
		return &LockQueues{drawGroup(t), drawClient(t), []TopicQueue{{testTopics[0], drawQueue(t)}, {drawTopic(t), drawQueue(t)}},
			rapid.SampledFrom([]string{"h:1", "h:2", "i:1"}).Draw(t, "address"), rapid.Bool().Draw(t, "shared")}
	}
	generate(&LockQueues{}, func(t *rapid.T, _ *replica) Command { return draw(t) })
	generate(&UnlockQueues{}, func(t *rapid.T, _ *replica) Command { return (*UnlockQueues)(draw(t)) })
}

// lock asks for queues of topic T and returns those granted.
func (r *replica) lock(group, client string, queues ...int32) (granted []int32) {
	command := &LockQueues{ConsumerGroup: group, Client: client}
	for _, queue := range queues {
		command.Queues = append(command.Queues, TopicQueue{"T", queue})
	}
	var result Locked
	require.NoError(r.t, r.try(command, &result))
	for _, i := range result.Granted {
		granted = append(granted, queues[i])
	}
	return granted
}

func TestLockHasOneHolderUntilItExpires(t *testing.T) {
	r := newReplica(t)
	r.do(topicWith("T", 3))
	require.False(t, r.HoldsLock("g"))
	require.Equal(t, []int32{0, 1}, r.lock("g", "c1", 0, 1, 3, -1))
	require.Equal(t, []int32{2}, r.lock("g", "c2", 0, 1, 2))
	require.Equal(t, []int32{0}, r.lock("other", "c2", 0))

	r.save()
	r.restart()
	r.clock += lockMillis - 1
	require.Equal(t, []int32{0}, r.lock("g", "c1", 0))
	require.Empty(t, r.lock("g", "c2", 0, 1))
	r.clock++
	require.Equal(t, []int32{1}, r.lock("g", "c2", 0, 1))
	require.True(t, r.HoldsLock("g"))
	require.False(t, r.HoldsLock("other"))
	require.Equal(t, 2, r.state.locks.held.total, "expired locks are swept")
}

func TestOnlyTheHolderUnlocks(t *testing.T) {
	r := newReplica(t)
	r.do(topicWith("T", 1))
	r.lock("g", "c1", 0)
	r.do(&UnlockQueues{ConsumerGroup: "g", Client: "c2", Queues: []TopicQueue{{"T", 0}}})
	require.Empty(t, r.lock("g", "c2", 0))
	r.do(&UnlockQueues{ConsumerGroup: "g", Client: "c1", Queues: []TopicQueue{{"T", 0}}})
	require.False(t, r.HoldsLock("g"))
	require.Equal(t, []int32{0}, r.lock("g", "c2", 0))
}

func TestLocksGoWithTheirTopic(t *testing.T) {
	r := newReplica(t)
	r.do(topicWith("T", 1))
	r.lock("g", "c1", 0)
	r.do(&DeleteTopic{"T"}, topicWith("T", 1))
	require.Zero(t, r.state.locks.held.total)
	require.Equal(t, []int32{0}, r.lock("g", "c2", 0))
}

func TestFullLockTableStillRenews(t *testing.T) {
	r := newReplica(t)
	r.do(topicWith("T", 2))
	r.lock("g", "c1", 0)
	r.state.locks.held.add("g", maxLocks-1)
	require.Equal(t, []int32{0}, r.lock("g", "c1", 0, 1))
}

func TestLockIsExclusiveAmongProcessesWithOneClientID(t *testing.T) {
	for name, c := range map[string]struct {
		address         string
		shared, granted bool
	}{
		"the same connection":        {"h:1", true, true},
		"a new connection":           {"h:2", false, true},
		"another host":               {"i:1", false, false},
		"another process, same host": {"h:2", true, false},
	} {
		t.Run(name, func(t *testing.T) {
			r := newReplica(t)
			queues := []TopicQueue{{"T", 0}}
			r.do(topicWith("T", 1), &LockQueues{"g", "c", queues, "h:1", false})
			second := &LockQueues{"g", "c", queues, c.address, c.shared}
			var result Locked
			require.NoError(t, r.try(second, &result))
			require.Equal(t, c.granted, len(result.Granted) == 1)
			r.do((*UnlockQueues)(second))
			require.Equal(t, !c.granted, r.HoldsLock("g"))
		})
	}
}
