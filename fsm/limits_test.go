package fsm

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMadeUpNamesStopNeitherTheAdministratorNorRetries(t *testing.T) {
	r := newReplica(t)
	for i := range maxTopics {
		put(&r.state.topics, strconv.Itoa(i), Topic{})
	}
	for i := range MaxConsumerGroups {
		put(&r.state.consumerGroups, strconv.Itoa(i), ConsumerGroup{})
	}
	used := func(name string) Command { return &PutTopic{Topic: topicWith(name, 1).Topic, IfAbsent: true} }
	require.Equal(t, errTooManyTopics, r.try(used("T"), nil))
	require.Equal(t, ErrTooManyConsumerGroups, r.try(&PutConsumerGroup{ConsumerGroup{Name: "g"}, true}, nil))
	r.do(topicWith("T", 1), used("%RETRY%g"), used("%DLQ%g"), &PutConsumerGroup{ConsumerGroup{Name: "g"}, false})
}

func TestReadersThatAreRememberedAreBounded(t *testing.T) {
	r := newReplica(t)
	for i := range maxDeletedTopics + 1 {
		name := fmt.Sprint("T", i)
		r.state.histories.add(Reader{ConsumerGroupQueue: ConsumerGroupQueue{Topic: name, ConsumerGroup: "g"}}, 0)
		r.state.histories.doubtReadersOf(r.state, name)
	}
	require.NotContains(t, r.state.histories.rows, "T0")
	require.Equal(t, maxDeletedTopics, r.state.histories.held.total)

	for i := range int64(maxBroadcasters + 1) {
		r.state.histories.add(Reader{popped, fmt.Sprint(i)}, i)
	}
	require.Len(t, r.state.histories.rows["T"]["g"], maxBroadcasters)
	require.NotContains(t, r.state.histories.rows["T"]["g"], "0")
}

func TestKeyValuesGiveBackTheRoomThatTheyTook(t *testing.T) {
	r := newReplica(t)
	all := strings.Repeat("v", MaxKeyValueBytes-len("nk"))
	r.do(&PutKeyValue{Namespace: "n", Key: "k", Value: "short"}, &PutKeyValue{Namespace: "n", Key: "k", Value: all})
	r.save()
	r.restart()
	require.Equal(t, ErrKeyValuesFull, r.try(&PutKeyValue{Namespace: "n", Key: "l"}, nil))
	remove := &PutKeyValue{Namespace: "n", Key: "k", Delete: true}
	r.do(remove, remove, &PutKeyValue{Namespace: "m", Key: "l", Value: all})
	require.Equal(t, ErrKeyValuesFull, r.try(&PutKeyValue{Namespace: "n", Key: "l"}, nil))
	require.Empty(t, r.KeyValues("n"))
}

func joinOf(client, node string, twin int32, consumption Consumption) *Join {
	return &Join{Registration{ClientGroup{Name: "g"}, client, node, twin}, Connection{Address: "host:1"}, consumption}
}

func TestDifferentSubscriptionsAreLimited(t *testing.T) {
	for name, c := range map[string]struct{ room, bytes int }{"count": {maxSubscriptionSets, 0}, "size": {7, 1 << 20}} {
		t.Run(name, func(t *testing.T) {
			r := newReplica(t)
			join := func(client, filter int) *Join {
				return joinOf(fmt.Sprint(client), "n1", 0, subscribed("T", fmt.Sprint(filter, strings.Repeat(" ", c.bytes)), 1))
			}
			for i := range c.room {
				r.do(join(i, i))
			}
			require.ErrorIs(t, r.try(join(-1, -1), nil), errTooManySets)
			require.Equal(t, c.room, r.state.members.registrationCount())
			r.do(join(-1, 0))
		})
	}
}

func TestBarredTopicsAreBounded(t *testing.T) {
	r := newReplica(t)
	r.do(&PutConsumerGroup{ConsumerGroup: ConsumerGroup{Name: "g"}})
	for i := range maxBarred {
		r.do(&BarTopic{"g", strconv.Itoa(i), true})
	}
	require.Equal(t, errTooManyBarred, r.try(&BarTopic{"g", "T", true}, nil))
}
