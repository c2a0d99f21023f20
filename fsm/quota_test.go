package fsm

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/store"
)

// claims has, for each resource, the command that gives a tenant its nth row. Topics have the tenants' names.
var claims = map[Resource]func(tenant string, n int32) Command{
	transactions: func(tenant string, _ int32) Command {
		properties := record.Properties("").With(record.PropProducerGroup, tenant)
		return &Prepare{Record: preparedRecord(record.Message{Topic: "other", Body: []byte("x"), Properties: properties})}
	},
	timers: func(tenant string, _ int32) Command { return scheduleOf(tenant, 1, "x") },
	locks: func(tenant string, n int32) Command {
		return &LockQueues{ConsumerGroup: tenant, Client: "c", Queues: []TopicQueue{{"other", n}}}
	},
	consumers: func(tenant string, n int32) Command {
		return &Join{Registration: Registration{ClientGroup{tenant, false}, fmt.Sprint(n), "n1", 0}}
	},
	producers: func(tenant string, n int32) Command {
		return &Join{Registration: Registration{ClientGroup{tenant, true}, fmt.Sprint(n), "n1", 0}}
	},
	popModes: func(tenant string, n int32) Command {
		return &SetPopMode{Topic: fmt.Sprint(n), ConsumerGroup: tenant, Pop: true}
	},
	offsets: func(tenant string, n int32) Command { return &CommitOffset{ConsumerGroupQueue{"other", tenant, n}, 1} },
}

// nearlyFull returns a replica on which the tenant "greedy" counts as having all but one row.
func nearlyFull(t *testing.T, level int, resource Resource) *replica {
	r := newReplicaAt(t, level)
	r.do(dedupTopic("greedy"), dedupTopic("other"))
	r.state.tally(resource).add("greedy", quotas[resource].limit-1)
	return r
}

func TestOnlyTheTenantAtItsLimitIsRefused(t *testing.T) {
	for resource, claim := range claims {
		t.Run(resource.String(), func(t *testing.T) {
			r, limit := nearlyFull(t, level2, resource), quotas[resource].limit
			r.do(claim("greedy", 0))
			before := r.image()
			err := r.try(claim("greedy", 1), nil)
			require.Equal(t, &Excess{Resource: resource, Tenant: "greedy", Held: limit, Share: limit}, err)
			require.ErrorContains(t, err, `"greedy" has`)
			require.ErrorContains(t, err, quotas[resource].fix)
			require.Equal(t, before, r.image())
			require.Equal(t, []Holding{{resource, "greedy", limit, limit}}, r.LargeHoldings())

			r.state.tally(resource).add("other", limit-1)
			r.do(topicWith("third", 1), claim("other", 0), claim("third", 0))
		})
	}
}

func TestAtLevelOneTenantsShareALimit(t *testing.T) {
	for resource, claim := range claims {
		if want := quotas[resource].shared; want != 0 {
			r := nearlyFull(t, level1, resource)
			r.do(claim("greedy", 0))
			require.Equal(t, want, r.try(claim("other", 0), nil))
			r.do(&RaiseLevel{To: level2}, claim("other", 0))
		}
	}
}

func TestRowsBeyondAShareAreKeptAndStillChange(t *testing.T) {
	r := newReplicaAt(t, level1)
	r.do(topicWith("T", 2))
	r.state.offsets.held.add("g", 2*maxOffsets)
	r.do(&CommitOffset{popped, 1}, &RaiseLevel{To: level2}, &CommitOffset{popped, 2})
	require.EqualValues(t, 2, r.committed())

	fresh := r.popOf(1, 1)
	fresh.Offers[0].Queue = 1
	for _, command := range []Command{
		fresh, &ResetOffsets{"T", "g", []Position{{0, 0}, {1, 0}}}, &Redrive{Cursor: ConsumerGroupQueue{"T", "g", 1}, Copies: *appendOf("T", 0, "x")},
	} {
		require.ErrorIs(t, r.try(command, nil), ErrExcess)
	}
	require.EqualValues(t, 2, r.committed())
}

func TestGroupAtItsPopLimitHoldsUpNoOther(t *testing.T) {
	r := poppingReplica(t)
	r.state.pops.held.add("g", maxFlights-1)
	require.Len(t, r.pop(r.popOf(2, 2)).Deliveries, 1)
	require.Equal(t, &Excess{Resource: pops, Tenant: "g", Held: maxFlights, Share: maxFlights}, r.PopView(r.popOf(1, 0), 0).Excess)
	other := r.popOf(2, 2)
	other.ConsumerGroup = "other"
	require.Len(t, r.pop(other).Deliveries, 2)
}

func TestExpiryFreesWhatAGroupLeftBehind(t *testing.T) {
	for _, level := range []int{level1, level2} {
		r := newReplicaAt(t, level)
		r.do(topicWith("T", 1), appendOf("T", 0, "a", "b", "c"), &ResetOffsets{"T", "reset", []Position{{0, 1}}})
		r.pop(r.popOf(3, 3))
		r.lock("g", "c", 0)
		stale := r.popOf(3, 3)
		stale.ConsumerGroup = "late"

		r.clock += lockMillis
		r.do(r.expiryTo("T", 0, 2), &RaiseLevel{To: level2})
		require.Equal(t, 1, r.state.pops.held.total)
		require.EqualValues(t, 2, r.committed())
		require.Zero(t, r.state.locks.held.total)
		require.Equal(t, ErrCommitOverruled, r.try(&CommitOffset{ConsumerGroupQueue{"T", "reset", 0}, 3}, nil), "it would skip a message")

		r.do(r.expiryTo("T", 0, 3))
		require.Empty(t, r.pop(stale).Deliveries)
		require.Empty(t, r.state.pops.rows)
		require.Empty(t, r.state.resets.rows)
	}
}

func TestBusyTopicForgetsOnlyItsOwnSends(t *testing.T) {
	for level, want := range map[int][]string{level1: {"first", "repeat"}, level2: {"first"}} {
		r := newReplicaAt(t, level)
		r.do(dedupTopic("busy"), dedupTopic("calm"), once("calm", 0, "k", "first"), once("busy", 0, "oldest", "first"), once("busy", 0, "next", "first"))
		for i := range maxRememberedSends - 2 {
			r.state.remember(&rememberedSend{id: sendID{byte(i), byte(i >> 8), byte(i >> 16)}, topic: "busy", expires: math.MaxInt64})
		}
		r.do(once("busy", 0, "newest", "first"), once("busy", 0, "next", "repeat"), once("busy", 0, "oldest", "again"), once("calm", 0, "k", "repeat"))
		require.Equal(t, []string{"first", "first", "first", "again"}, r.bodies("busy", 0))
		require.Equal(t, want, r.bodies("calm", 0))
		require.LessOrEqual(t, r.state.dedup.held.byTenant["busy"], maxRememberedSends)
	}
}

func TestExpiredSendsOfIdleTopicsTakeNoRoom(t *testing.T) {
	r := newReplica(t)
	long := dedupTopic("long")
	long.Topic.DedupWindow = time.Hour
	r.do(long, dedupTopic("T"), once("long", 0, "k", "oldest of all"))
	for i := range mostLimits*maxRememberedSends - 1 {
		r.state.dedup.add(&rememberedSend{topic: []string{"a", "b", "c", "d"}[i%4], expires: r.clock + 1})
	}
	require.ErrorIs(t, r.try(once("T", 0, "k", "cannot be remembered"), nil), ErrExcess)
	r.clock++
	require.Eventually(t, func() bool { return r.try(once("T", 0, "k", "stored"), nil) == nil }, time.Minute, time.Millisecond)
	require.Equal(t, []string{"stored"}, r.bodies("T", 0))
	require.Len(t, r.state.dedup.sends, 2)
}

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

// Whatever tenants take and give back: the total is bounded, one tenant takes nothing from the
// others, and a small tenant is refused only when the reserve has gone too.
func TestSharesAreBoundedAndFair(t *testing.T) {
	const limit = 2 * smallShares
	rapid.Check(t, func(t *rapid.T) {
		var held tally
		tenants := rapid.SampledFrom([]int{2, 5, 40, 3000}).Draw(t, "tenants")
		for step := range 2 * tenants {
			tenant := strconv.Itoa(step % tenants)
			if rapid.IntRange(0, 9).Draw(t, "gives back") == 9 {
				held.drop(tenant)
				continue
			}
			for wanted := rapid.SampledFrom([]int{2 * limit, 3, limit / 2}).Draw(t, "rows"); wanted > 0; wanted-- {
				own := held.byTenant[tenant]
				if own < share(limit, held.total) {
					held.add(tenant, 1)
					continue
				}
				if tenants < 100 && own < limit {
					require.GreaterOrEqual(t, held.total-slices.Max(slices.Collect(maps.Values(held.byTenant))), limit, "the rest fit in one limit")
				}
				require.True(t, own >= limit/smallShares || held.total == mostLimits*limit)
				break
			}
			require.LessOrEqual(t, held.byTenant[tenant], limit)
			require.LessOrEqual(t, held.total, mostLimits*limit)
		}
	})
}

// After any commands, what is derived from the rows is what decoding them gives, no message lies in
// a queue that cannot be read, and no flight outlives its message.
func TestTablesKeepTheirInvariants(t *testing.T) {
	root := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(root, "")
		require.NoError(t, err)
		r := openReplica(t, dir)
		defer func() { require.NoError(t, errors.Join(r.Close(), os.RemoveAll(dir))) }()
		r.do(topicWith(testTopics[0], testQueues))
		raiseAt := rapid.IntRange(0, 60).Draw(t, "raise at")
		for step := range 120 {
			r.clock += rapid.SampledFrom([]int64{0, 0, 1, 900, 31_000}).Draw(t, "tick")
			command := generators[rapid.IntRange(0, 1<<16).Draw(t, "kind")*7919%len(generators)](t, r)
			if step == raiseAt {
				command = &RaiseLevel{To: Level}
			} else if command == nil || step%4 == 0 {
				command = drawAppend(t, r)
			}
			_ = r.try(command, nil)
			if r.state.at(level2) {
				requireQueuesReadable(t, r)
				requireFlightsHeld(t, r)
			}
			if step%40 == 39 {
				requireDerivedFromRows(t, r)
			}
		}
	})
}

func requireFlightsHeld(t *rapid.T, r *replica) {
	for topic, groups := range r.state.pops.rows {
		for _, queues := range groups {
			for queue, q := range queues {
				require.GreaterOrEqual(t, q.flights[0].offset, r.Store().Bounds(topic, queue).Min)
			}
		}
	}
}

func requireDerivedFromRows(t *rapid.T, r *replica) {
	_, decoded, err := decodeCheckpoint(r.image())
	require.NoError(t, err)
	for resource := range Resource(len(quotas)) {
		if live := r.state.tally(resource); live != nil {
			require.Equal(t, decoded.tally(resource).total, live.total, resource)
			require.True(t, maps.Equal(decoded.tally(resource).byTenant, live.byTenant), resource)
		}
	}
	floor, indexed := store.NoFloor, 0
	for _, h := range r.state.halves.byID {
		floor = min(floor, h.At)
	}
	require.Equal(t, floor, r.state.halves.floor())
	due, _ := r.ProducersToCheck(math.MaxInt64)
	for _, producer := range due {
		live := slices.Collect(r.state.halves.due(producer, math.MaxInt64))
		require.Equal(t, slices.Collect(decoded.halves.due(producer, math.MaxInt64)), live)
		indexed += len(live)
	}
	require.Equal(t, r.HalfCount(), indexed)
}
