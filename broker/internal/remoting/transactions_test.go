package remoting

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/broker/internal/service"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/internal/settings"
	"github.com/raftmq/raftmq/transport"
)

// checksAfter has producers asked up to maxChecks times, first after the timeout and then at once.
func checksAfter(timeout time.Duration, maxChecks int) func(*service.Config) {
	return func(c *service.Config) {
		c.Transactions = settings.Transactions{Timeout: timeout, CheckInterval: time.Millisecond, MaxChecks: maxChecks}
	}
}

// prepare sends a half to topic T for producer group p, and returns its offset.
func (c *client) prepare(body string, properties ...string) int64 {
	c.t.Helper()
	sent := c.must(sendRequest("T", body, append(properties, record.PropTransaction, "true", record.PropProducerGroup, "p")...))
	_, offset, err := record.ParseOffsetID(sent.Fields.Get("msgId"))
	require.NoError(c.t, err)
	return offset
}

func verdictRequest(half int64, state int32) *transport.Command {
	return request(protocol.EndTransaction, fields{"producerGroup": "p", "commitLogOffset": half, "commitOrRollback": state}, nil)
}

func (c *client) joinAsProducer() {
	c.t.Helper()
	c.must(jsonRequest(protocol.Heartbeat, protocol.HeartbeatData{ClientID: "producer", Producers: []protocol.ProducerData{{Group: "p"}}}))
}

func TestFirstVerdictStandsAcrossAFailover(t *testing.T) {
	t.Parallel()
	leader, followers := byRole(t, startCluster(t, 3, 1, checksAfter(time.Hour, 15)))
	c := followers[0].client()
	early, late, dropped := c.prepare("early"), c.prepare("late"), c.prepare("dropped")
	require.Zero(t, c.length("T"))
	c.must(verdictRequest(early, record.TransactionCommit))
	c.must(verdictRequest(dropped, record.TransactionRollback))

	leader.stop()
	require.EqualValues(t, 1, c.length("T"))
	c.must(verdictRequest(late, record.TransactionNone))
	c.must(verdictRequest(late, record.TransactionCommit))
	for _, half := range []int64{early, late, dropped} {
		c.expect(protocol.IllegalOperation, verdictRequest(half, record.TransactionCommit))
		c.expect(protocol.IllegalOperation, verdictRequest(half, record.TransactionRollback))
	}
	require.Equal(t, []string{"early", "late"}, bodiesOf(t, c.must(pullRequest("T", 0))))
}

func TestNewLeaderAsksAProducerOnAnotherNode(t *testing.T) {
	t.Parallel()
	old, rest := byRole(t, startCluster(t, 3, 1, checksAfter(0, 1000)))
	half := old.client().prepare("undecided")
	stopLeader(old, rest[0])
	_, followers := byRole(t, rest)
	producer := followers[0].client()
	require.Zero(t, producer.length("T"))
	producer.joinAsProducer()

	check := producer.awaitPush(protocol.CheckTransactionState)
	require.Equal(t, half, number(t, &check.Command, "commitLogOffset"))
	require.Equal(t, []string{"undecided"}, bodiesOf(t, &check.Command))
	producer.must(with(verdictRequest(half, record.TransactionCommit), fields{halfGroupField: check.Fields.Get(halfGroupField)}))
	require.Equal(t, []string{"undecided"}, bodiesOf(t, producer.must(heldPullRequest("T", 0))))
}

func TestBadVerdictChangesNothing(t *testing.T) {
	t.Parallel()
	n := startNode(t, checksAfter(time.Hour, 15))
	c := n.client()
	c.must(sendRequest("secret", "an ordinary message, at offset 0"))
	half := c.prepare("half")
	end := n.Core.Groups()[0].Tables().ConfirmOffset()
	for _, offset := range []int64{-1, 0, half + 1, 1 << 62} {
		c.expect(protocol.IllegalOperation, verdictRequest(offset, record.TransactionCommit))
	}
	c.expect(protocol.IllegalOperation, with(verdictRequest(half, record.TransactionRollback), fields{"producerGroup": "stranger"}))
	c.expect(protocol.InvalidParameter, verdictRequest(half, 5))
	c.expect(protocol.InvalidParameter, with(verdictRequest(half, record.TransactionRollback), fields{halfGroupField: 7}))
	c.expect(protocol.MessageIllegal, sendRequest("T", "no group", record.PropTransaction, "true"))
	require.Equal(t, end, n.Core.Groups()[0].Tables().ConfirmOffset())

	c.must(verdictRequest(half, record.TransactionCommit))
	require.Equal(t, []string{"half"}, bodiesOf(t, c.must(heldPullRequest("T", 0))))
}

func TestProducerGroupIsAnyLineOfText(t *testing.T) {
	t.Parallel()
	c := startNode(t, checksAfter(0, 15)).client()
	for _, group := range []string{"order.service", "订单 服务:1"} {
		c.must(jsonRequest(protocol.Heartbeat, protocol.HeartbeatData{ClientID: "producer", Producers: []protocol.ProducerData{{Group: group}}}))
		c.must(sendRequest("T", "x", record.PropTransaction, "true", record.PropProducerGroup, group))
		for asked := ""; asked != group; {
			asked = string(recordsOf(t, &c.awaitPush(protocol.CheckTransactionState).Command)[0].Property(record.PropProducerGroup))
		}
		c.must(request(protocol.UnregisterClient, fields{"clientID": "producer", "producerGroup": group}, nil))
	}
	for _, group := range []string{"two\nlines", strings.Repeat("g", 256)} {
		c.expect(protocol.MessageIllegal, sendRequest("T", "x", record.PropTransaction, "true", record.PropProducerGroup, group))
	}
}
