package transaction_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/coretest"
	"github.com/raftmq/raftmq/broker/internal/timer"
	"github.com/raftmq/raftmq/broker/internal/transaction"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/internal/settings"
	"github.com/raftmq/raftmq/store"
)

const (
	timeout, interval = 6 * time.Second, 30 * time.Second
	maxChecks         = 3
	// slack is how late a check may be.
	slack = 250 * time.Millisecond
)

type cluster struct {
	*coretest.Cluster
	t        *testing.T
	services map[*core.Core]*transaction.Service
}

func run(t *testing.T, nodes int, test func(*testing.T, cluster)) {
	services := map[*core.Core]*transaction.Service{}
	coretest.Run(t, coretest.Config{
		Nodes: nodes,
		Settings: func(v *settings.Values) {
			v.Transactions = settings.Transactions{Timeout: timeout, CheckInterval: interval, MaxChecks: maxChecks}
		},
		Serve: func(c *core.Core) {
			services[c] = transaction.Serve(c)
			timer.Serve(c)
		},
	}, func(t *testing.T, c *coretest.Cluster) { test(t, cluster{c, t, services}) })
}

func halfOf(producerGroup, body string, properties ...string) *core.Send {
	return coretest.Message("T", body, append(properties, record.PropTransaction, "true", record.PropProducerGroup, producerGroup)...)
}

func (c cluster) prepare(body string, properties ...string) store.LogOffset {
	return c.MustSend(halfOf("p", body, properties...)).LogOffsets[0]
}

func verdict(half store.LogOffset, commit bool) transaction.Verdict {
	return transaction.Verdict{Producer: "p", Half: half, Commit: commit, MaySend: func(string) error { return nil }}
}

func (c cluster) end(n *coretest.Node, v transaction.Verdict) error {
	outcome := make(chan error, 1)
	c.services[n.Core].End(c.t.Context(), n.Group, v, func(err error) { outcome <- err })
	return <-outcome
}

func (c cluster) commit(half store.LogOffset) error { return c.end(c.Node, verdict(half, true)) }

func (c cluster) delivered() []string { return coretest.Bodies(c.Records("T", 0)) }

// producer is a connection that notes the checks that it gets.
type producer struct {
	*coretest.Client
	checks chan record.Record
}

func connect(n *coretest.Node, producerGroup string) *producer {
	p := &producer{n.Connect(producerGroup + " on " + n.Core.NodeName), make(chan record.Record, 2000)}
	p.Session = p
	p.Produce(producerGroup)
	return p
}

func (p *producer) CheckTransaction(_ *transaction.Check, half record.Record) error {
	p.checks <- half
	return nil
}

func (p *producer) awaitCheck(t *testing.T) (half record.Record) {
	t.Helper()
	select {
	case half = <-p.checks:
	case <-time.After(2 * interval):
		t.Fatal("the producer was not asked")
	}
	return half
}

func TestTheFirstVerdictStandsOnEveryNode(t *testing.T) {
	run(t, 2, func(t *testing.T, c cluster) {
		behind := c.Nodes[1]
		c.Logs[0].Lag(behind)
		yes, no := c.prepare("yes"), c.prepare("no")
		require.Empty(t, c.delivered())
		require.NoError(t, c.end(behind, verdict(yes, true)))
		c.Logs[0].Lag(behind)
		require.NoError(t, c.end(c.Node, verdict(no, false)))
		for _, late := range []transaction.Verdict{verdict(no, true), verdict(no, false), verdict(yes, true), verdict(yes, false)} {
			require.ErrorIs(t, c.end(behind, late), fsm.ErrNoHalf)
		}
		require.Equal(t, []string{"yes"}, c.delivered())
	})
}

func TestOnlyItsOwnProducerGroupDecidesATransaction(t *testing.T) {
	run(t, 1, func(t *testing.T, c cluster) {
		half := c.prepare("x")
		stranger, denied := verdict(half, false), verdict(half, false)
		stranger.Producer = "stranger"
		denied.MaySend = func(topic string) error { return core.Forbidden.Errorf("no right to %s", topic) }
		require.ErrorIs(t, c.end(c.Node, stranger), fsm.ErrNoHalf)
		require.EqualError(t, c.end(c.Node, denied), "no right to T")
		require.NoError(t, c.commit(half))
	})
}

func TestAHalfThatCouldNotBeCommittedIsRefusedAtOnce(t *testing.T) {
	run(t, 1, func(t *testing.T, c cluster) {
		for _, bad := range []*core.Send{halfOf("", "x"), halfOf("p", "x", record.PropDelayLevel, "soon"), halfOf("p", "x", record.PropCheckImmunitySeconds, "long")} {
			_, err := c.TrySend(bad)
			require.Equal(t, core.IllegalMessage, core.KindOf(err))
		}
		require.Zero(t, c.Tables().HalfCount())
	})
}

func TestADelayCountsFromTheCommit(t *testing.T) {
	run(t, 1, func(t *testing.T, c cluster) {
		half := c.prepare("x", record.PropTimerDelaySec, "2")
		coretest.Pass(5 * time.Second)
		require.NoError(t, c.commit(half))
		coretest.Pass(2*time.Second - time.Millisecond)
		require.Empty(t, c.delivered())
		coretest.Pass(time.Millisecond)
		require.Len(t, c.delivered(), 1)
	})
}

func TestACommitFindsAQueueThatStays(t *testing.T) {
	run(t, 2, func(t *testing.T, c cluster) {
		send := halfOf("p", "x")
		send.QueueID = 3
		half := c.MustSend(send).LogOffsets[0]
		c.Logs[0].Lag(c.Nodes[1])
		require.NoError(t, c.Do(&fsm.PutTopic{Topic: core.NewTopic("T", 1)}, nil))
		require.NoError(t, c.end(c.Nodes[1], verdict(half, true)))
		require.Len(t, c.delivered(), 1)
	})
}

func TestAProducerOnAnyNodeIsAskedUntilTheTransactionIsGivenUp(t *testing.T) {
	run(t, 3, func(t *testing.T, c cluster) {
		p, other := connect(c.Nodes[2], "p"), connect(c.Node, "other")
		half := c.prepare("never decided")
		next := time.Now().Add(timeout)
		for check := 1; check <= maxChecks; check++ {
			asked := p.awaitCheck(t)
			require.WithinRange(t, time.Now(), next, next.Add(slack))
			require.EqualValues(t, half, asked.LogOffset())
			require.Equal(t, strconv.Itoa(check), asked.Properties().Get(record.PropTransactionCheckTimes))
			next = time.Now().Add(interval)
			coretest.Pass(time.Second)
			c.Elect(c.Nodes[check%2])
		}
		coretest.Pass(time.Until(next) - time.Millisecond)
		require.Equal(t, 1, c.Tables().HalfCount(), "the last check has its time to be answered")
		coretest.Pass(slack)
		givenUp := c.Records(protocol.GivenUpTopic, 0)
		require.Equal(t, []string{"never decided"}, coretest.Bodies(givenUp))
		require.Equal(t, "T", givenUp[0].Properties().Get(record.PropRealTopic))
		require.ErrorIs(t, c.commit(half), fsm.ErrNoHalf)
		require.Empty(t, p.checks)
		require.Empty(t, other.checks)
	})
}

func TestACheckThatReachesNobodyDoesNotCount(t *testing.T) {
	run(t, 2, func(t *testing.T, c cluster) {
		connect(c.Nodes[1], "p")
		c.Nodes[1].Down.Store(true)
		c.prepare("x")
		coretest.Pass(timeout + (maxChecks+2)*interval)
		p := connect(c.Node, "p")
		coretest.Pass(interval + slack)
		require.Equal(t, "1", p.awaitCheck(t).Properties().Get(record.PropTransactionCheckTimes))
	})
}

func TestAnImmunityOfAnyLengthReplacesTheTimeout(t *testing.T) {
	run(t, 1, func(t *testing.T, c cluster) {
		for seconds, wait := range map[string]time.Duration{"-5": timeout, "0": 0, "604800": 7 * 24 * time.Hour, "9223372036854775807": 100 * 365 * 24 * time.Hour} {
			id := c.prepare("x", record.PropCheckImmunitySeconds, seconds)
			half, _ := c.Tables().Half(id)
			require.Equal(t, time.Now().Add(wait).UnixMilli(), half.CheckAt, seconds)
			require.NoError(t, c.commit(id))
		}
		require.Empty(t, c.Records("T", 0)[0].Property(record.PropCheckImmunitySeconds))
	})
}

func TestOneGroupsBacklogDelaysNoOthersCheck(t *testing.T) {
	run(t, 1, func(t *testing.T, c cluster) {
		busy, calm := connect(c.Node, "p"), connect(c.Node, "calm")
		for range 400 {
			c.prepare("x")
		}
		c.MustSend(halfOf("calm", "x"))
		coretest.Pass(timeout + slack)
		require.Len(t, calm.checks, 1)
		coretest.Pass(time.Second)
		require.LessOrEqual(t, len(busy.checks), 300, "checks that lead to no verdict come at about 100 a second")
		coretest.Pass(5 * time.Second)
		require.Len(t, busy.checks, 400)
	})
}

func TestAMessageThatWasGivenUpCanBeResumedOnce(t *testing.T) {
	run(t, 1, func(t *testing.T, c cluster) {
		resume := func(offset store.LogOffset) error { return c.services[c.Core].Resume(t.Context(), c.Group, offset) }
		p := connect(c.Node, "p")
		ordinary := c.MustSend(coretest.Message("U", "x")).LogOffsets[0]
		require.ErrorContains(t, resume(ordinary), "was not given up")
		require.ErrorContains(t, resume(c.prepare("resumed")), "is undecided")
		coretest.Pass(timeout + (maxChecks+1)*interval)
		for range maxChecks {
			p.awaitCheck(t)
		}
		p.Produce("p") // its last heartbeat has timed out

		givenUp := store.LogOffset(c.Records(protocol.GivenUpTopic, 0)[0].LogOffset())
		require.NoError(t, resume(givenUp))
		require.ErrorContains(t, resume(givenUp), "resumed already")
		asked := p.awaitCheck(t)
		require.Equal(t, "1", asked.Properties().Get(record.PropTransactionCheckTimes))
		require.NoError(t, c.commit(store.LogOffset(asked.LogOffset())))
		require.ErrorContains(t, resume(givenUp), "resumed already")
		require.Equal(t, []string{"resumed"}, c.delivered())
	})
}
