package fsm

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func init() {
	drawRegistration := func(t *rapid.T, nodes ...string) Registration {
		return Registration{ClientGroup{drawGroup(t), rapid.Bool().Draw(t, "producer")}, drawClient(t), rapid.SampledFrom(nodes).Draw(t, "node"), rapid.Int32Range(0, 1).Draw(t, "twin")}
	}
	generate(&Join{}, func(t *rapid.T, _ *replica) Command {
		return &Join{Registration: drawRegistration(t, "n1", "n2"), Consumption: subscribed(drawTopic(t), drawClient(t), rapid.Int64Range(0, 3).Draw(t, "version"))}
	})
	generate(&Leave{}, func(t *rapid.T, _ *replica) Command { return &Leave{drawRegistration(t, "n1", "n2", "")} })
	generate(&PutConsumerGroup{}, func(t *rapid.T, _ *replica) Command {
		return &PutConsumerGroup{ConsumerGroup{Name: drawGroup(t), MaxRetries: rapid.Int32().Draw(t, "retries")}, rapid.Bool().Draw(t, "if absent")}
	})
	generate(&DeleteConsumerGroup{}, func(t *rapid.T, _ *replica) Command { return &DeleteConsumerGroup{drawGroup(t)} })
}

func subscribed(topic, expression string, version int64) Consumption {
	return Consumption{Subscriptions: map[string]Subscription{topic: {Expression: expression, Version: version}}}
}

func TestClientIsAMemberWhileItHasARegistration(t *testing.T) {
	r := newReplica(t)
	rebalances := 0
	r.Watch(func(event Event) {
		if event == (ConsumersChanged{"g"}) {
			rebalances++
		}
	})
	group := ClientGroup{Name: "g"}
	on := func(node string) Registration { return Registration{group, "c", node, 0} }
	for _, node := range []string{"n1", "n2", "n3"} {
		r.do(&Join{Registration: on(node), Consumption: subscribed("T", "*", 1)})
	}
	r.do(&Join{Registration: Registration{ClientGroup{"g", true}, "producer", "n1", 0}}, &Leave{on("n1")})
	require.Equal(t, []Member{{"c", []string{"n2", "n3"}, []Process{{Consumption: subscribed("T", "*", 1)}}}}, r.Members(group))
	require.Equal(t, 1, rebalances)

	r.do(&Leave{on("")}, &Leave{on("")})
	require.Empty(t, r.Members(group))
	require.Empty(t, r.Consumption("g").Subscriptions)
	require.Equal(t, 2, rebalances)
	require.Equal(t, 1, r.state.members.registrationCount())
}

func joinOf(client, node string, twin int32, consumption Consumption) *Join {
	return &Join{Registration{ClientGroup{Name: "g"}, client, node, twin}, Connection{Address: "host:1"}, consumption}
}

func TestSubscriptionsBelongToLiveMembers(t *testing.T) {
	r := newReplica(t)
	a, b, c := joinOf("a", "n1", 0, subscribed("T", "A", 1)), joinOf("b", "n1", 0, subscribed("T", "B", 2)), joinOf("c", "n1", 0, subscribed("U", "*", 1))
	r.do(a, b, c)
	for _, join := range []*Join{a, b, c} {
		require.Equal(t, &join.Consumption, r.Subscribers(join.Registration).Own)
		require.False(t, r.Changes(join))
	}
	require.Len(t, r.Consumption("g").Subscriptions, 2)

	r.do(&Leave{b.Registration}, &Leave{c.Registration})
	require.Equal(t, a.Consumption, r.Consumption("g"))
	require.Equal(t, []Consumption{a.Consumption}, r.Subscribers(a.Registration).Ways)
}

func TestNewFilterReplacesAMembersOldOneOnEveryNode(t *testing.T) {
	r := newReplica(t)
	elsewhere, latest := joinOf("a", "n2", 0, subscribed("T", "old", 1)), joinOf("a", "n1", 0, subscribed("T", "new", 2))
	r.do(joinOf("a", "n1", 0, subscribed("T", "old", 1)), elsewhere)
	require.True(t, r.Changes(latest))
	r.do(latest)
	members := r.Subscribers(elsewhere.Registration)
	require.Equal(t, []Consumption{latest.Consumption}, members.Ways)
	require.EqualValues(t, 2, members.Version)
}

func TestTwinsKeepTheirOwnSubscriptions(t *testing.T) {
	r := newReplica(t)
	first, second := joinOf("a", "n1", 0, subscribed("T", "A", 1)), joinOf("a", "n1", 1, subscribed("T", "B", 2))
	r.do(first, joinOf("a", "n2", 0, first.Consumption))
	require.False(t, r.SharesClientID(first.Registration.ClientGroup, "a"))
	r.do(second)
	require.True(t, r.SharesClientID(first.Registration.ClientGroup, "a"))
	require.Equal(t, []Member{{"a", []string{"n1", "n2"}, []Process{{first.Connection, first.Consumption}, {second.Connection, second.Consumption}}}}, r.Members(first.Registration.ClientGroup))
}

func TestDifferentSubscriptionsAreLimited(t *testing.T) {
	for name, c := range map[string]struct{ room, bytes int }{"count": {maxVariants, 0}, "size": {7, 1 << 20}} {
		t.Run(name, func(t *testing.T) {
			r := newReplica(t)
			join := func(client, filter int) *Join {
				return joinOf(fmt.Sprint(client), "n1", 0, subscribed("T", fmt.Sprint(filter, strings.Repeat(" ", c.bytes)), 1))
			}
			for i := range c.room {
				r.do(join(i, i))
			}
			require.ErrorIs(t, r.try(join(-1, -1), nil), ErrTooManyVariants)
			require.Equal(t, c.room, r.state.members.registrationCount())
			r.do(join(-1, 0))
		})
	}
}
