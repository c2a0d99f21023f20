package remoting

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/broker/internal/route"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/api"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/transport"
)

// memberPull leaves the filter to the heartbeats, as push consumers do.
func memberPull(offset int64) *transport.Command {
	return with(pullRequest("T", offset), fields{"sysFlag": 0})
}

func (c *client) sendTagged(tags ...string) {
	for _, tag := range tags {
		c.must(sendRequest("T", tag, "TAGS", tag))
	}
}

// strays returns the bodies of group g's dead letters, which must all be there for a disagreement.
func (n *testNode) strays() (bodies []string) {
	if _, exists := n.Core.Groups()[0].Tables().Topic("%DLQ%g"); !exists {
		return nil
	}
	for _, r := range recordsOf(n.t, n.client().must(with(pullRequest("%DLQ%g", 0), fields{"consumerGroup": "reader"}))) {
		require.Contains(n.t, string(r.Property(record.PropDeadLetterReason)), "members disagree")
		bodies = append(bodies, string(r.Body()))
	}
	return bodies
}

func (n *testNode) warnings() string {
	return strings.Join(ask[api.ConsumerGroup](n, "GET /consumer-groups/g", "").Warnings, "\n")
}

func TestFilterLeavesWithItsMember(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	stays, leaves := n.client(), n.client()
	stays.sendTagged("a", "b")
	stays.must(heartbeatRequest("c1", "T", "a", "1"))
	leaves.must(heartbeatRequest("c2", "T", "b", "2"))
	leaves.must(request(protocol.UnregisterClient, fields{"clientID": "c2", "consumerGroup": "g"}, nil))

	require.Equal(t, []string{"a"}, bodiesOf(t, stays.must(memberPull(0))))
	require.Empty(t, n.strays())
	require.Empty(t, n.warnings())
}

func TestWhatOnlyAnotherMemberWantsBecomesADeadLetter(t *testing.T) {
	t.Parallel()
	for name, pull := range map[string]*transport.Command{
		"push consumer":      memberPull(0),
		"lite-pull consumer": with(pullRequest("T", 0), fields{"subscription": "Aa || both"}),
		"pop consumer":       with(popRequest("T"), fields{"exp": "Aa || both"}),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := startNode(t)
			first, second := n.client(), n.client()
			first.sendTagged("BB", "Aa", "both", "neither", "b") // the first two have one hash
			first.must(heartbeatRequest("c1", "T", "Aa || both", "1"))
			second.must(heartbeatRequest("c2", "T", "both||Aa", "2"))
			require.NotContains(t, n.log.String()+n.warnings(), "differently")

			second.must(heartbeatRequest("c2", "T", "BB || both || b", "3"))
			require.Contains(t, n.log.String(), "subscribe differently")
			require.Contains(t, n.warnings(), `members filter T differently ("Aa||both", "BB||b||both")`)
			require.Equal(t, []string{"Aa", "both"}, bodiesOf(t, first.must(pull)))
			first.begin(pull)() // as after a lost answer
			require.Equal(t, []string{"BB", "b"}, n.strays())

			ask[api.Redriven](n, "POST /consumer-groups/g/redrive", `{"count": 2}`)
			require.Equal(t, []string{"BB", "b"}, bodiesOf(t, second.must(pullRequest("%RETRY%g", 0))))
		})
	}
}

func TestPoppedMessageThatReturnsToAMemberWithAnotherTagBecomesADeadLetter(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	first, second := n.popper(), n.popper()
	first.sendTagged("a", "both")
	first.must(heartbeatRequest("c1", "T", "a || both", "1"))
	second.must(heartbeatRequest("c2", "T", "b || both", "1"))
	require.Len(t, first.pop(with(popRequest("T"), fields{"exp": "a || both", "invisibleTime": 1})), 2)
	require.Empty(t, n.strays())

	require.Equal(t, []string{"both"}, bodiesIn(second.pop(with(heldPopRequest("T"), fields{"exp": "b || both"}))))
	require.Equal(t, []string{"a"}, n.strays())
}

func TestReadersThatTakeNothingFromMembersLeaveNoDeadLetters(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	member, broadcaster, tool := n.client(), n.client(), n.client()
	member.sendTagged("a", "b", "c")
	member.must(heartbeatRequest("c1", "T", "a", "1"))
	broadcaster.must(jsonRequest(protocol.Heartbeat, protocol.HeartbeatData{ClientID: "c2", Consumers: []protocol.ConsumerData{{
		Group: "g", Model: protocol.Broadcasting, Subscriptions: []protocol.Subscription{{Topic: "T", Expression: "b"}},
	}}}))

	require.Equal(t, []string{"a"}, bodiesOf(t, member.must(memberPull(0))))
	require.Equal(t, []string{"b"}, bodiesOf(t, broadcaster.must(memberPull(0))))
	require.Equal(t, []string{"c"}, bodiesOf(t, tool.must(with(pullRequest("T", 0), fields{"subscription": "c"}))))
	require.Empty(t, n.strays())
}

func TestPullOnANewConnectionWaitsForItsHeartbeatUnlessMembersAgree(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3, 1)
	first, second, reconnected := nodes[0].client(), nodes[0].client(), nodes[1].client()
	first.sendTagged("a", "b")
	first.must(heartbeatRequest("c1", "T", "a", "1"))
	require.Equal(t, []string{"a"}, bodiesOf(t, reconnected.must(memberPull(0))))

	second.must(heartbeatRequest("c2", "T", "b", "2"))
	require.NoError(t, nodes[1].refresh())
	reconnected.expect(protocol.SubscriptionNotExist, memberPull(0))

	// The member whose connection broke is the one most likely to be pulling.
	second.Close()
	require.Eventually(t, func() bool { return len(reconnected.consumers()) == 1 }, patience, time.Millisecond)
	held := reconnected.begin(with(memberPull(0), fields{"sysFlag": protocol.PullMayBeHeld}))
	nodes[1].awaitHeld(1)
	reconnected.must(heartbeatRequest("c2", "T", "b", "2"))
	require.Equal(t, []string{"b"}, bodiesOf(t, held()))
}

func TestMemberThatPopsBeforeItHasRejoinedSkipsNothingOfTheOthers(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	stays, broken, reconnected := n.client(), n.client(), n.popper()
	stays.sendTagged("a", "b")
	stays.must(heartbeatRequest("c1", "T", "a", "1"))
	broken.must(heartbeatRequest("c2", "T", "b", "1"))
	broken.Close()
	require.Eventually(t, func() bool { return len(stays.consumers()) == 1 }, patience, time.Millisecond)

	require.Equal(t, []string{"b"}, bodiesIn(reconnected.pop(with(popRequest("T"), fields{"exp": "b"}))))
	require.Equal(t, []string{"a"}, n.strays())
}

func TestPullWaitsForItsMembersNewFilter(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	changes, other := n.client(), n.client()
	changes.sendTagged("a", "b")
	changes.must(heartbeatRequest("c1", "T", "a", "1"))
	other.must(heartbeatRequest("c2", "T", "a", "9"))
	held := changes.begin(with(memberPull(0), fields{"sysFlag": protocol.PullMayBeHeld, "subVersion": 2}))
	n.awaitHeld(1)
	changes.must(heartbeatRequest("c1", "T", "a || b", "2"))
	require.Equal(t, []string{"a", "b"}, bodiesOf(t, held()))
}

func TestMembersKeepTheirOwnTopics(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	first, second := n.client(), n.client()
	first.sendTagged("a")
	first.must(putTopicRequest("U", 2))
	first.must(heartbeatRequest("c1", "T", "*", "1"))
	second.must(heartbeatRequest("c2", "U", "*", "2"))

	require.Equal(t, []string{"a"}, bodiesOf(t, first.must(memberPull(0))))
	second.expect(protocol.PullNotFound, with(memberPull(0), fields{"topic": "U"}))
	require.Contains(t, n.warnings(), "nobody reads broker-a/2, broker-a/3 of T,")
	require.Contains(t, n.warnings(), "nobody reads broker-a/0 of U,")
}

func TestProcessesWithOneClientIDStayApart(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	first, second, queue := n.client(), n.client(), n.queueOfT(0)
	first.sendTagged("a", "b")
	first.must(heartbeatRequest("c", "T", "a", "1"))
	require.Len(t, first.lock("c", queue), 1)
	second.must(heartbeatRequest("c", "T", "b", "1"))

	require.Empty(t, second.lock("c", queue))
	second.must(lockRequest(protocol.UnlockQueues, "g", "c", queue))
	require.Empty(t, second.lock("c", queue))
	require.Len(t, first.lock("c", queue), 1)
	require.Equal(t, []string{"a"}, bodiesOf(t, first.must(memberPull(0))))
	require.Equal(t, []string{"b"}, bodiesOf(t, second.must(memberPull(0))))

	require.Equal(t, []string{"c"}, first.consumers(), "twice in the list, both would leave half of the queues unread")
	require.Len(t, decodeJSON[consumerConnectionsBody](t, first.must(queueRequest(protocol.GetConsumerConns, ""))).Connections, 2)
	require.Len(t, ask[api.ConsumerGroup](n, "GET /consumer-groups/g", "").MemberList, 2)
	require.Contains(t, n.warnings(), `2 processes use the client id "c"`)
	require.Contains(t, n.log.String(), "several processes use one client id")

	first.must(request(protocol.UnregisterClient, fields{"clientID": "c", "consumerGroup": "g"}, nil))
	require.NotContains(t, n.warnings(), "processes")
	require.Equal(t, "b", n.Core.Metadata.Tables().Members(fsm.ClientGroup{Name: "g"})[0].Processes[0].Consumption.Subscriptions["T"].Expression)
}

func TestProcessThatReconnectsIsItsOwnTwinOnlyWhileItsOldConnectionLasts(t *testing.T) {
	t.Parallel()
	n := startCluster(t, 1, 2)[0]
	broken, reconnected, toOtherGroup := n.client(), n.client(), n.dial(n.endpoint.BrokerPort+route.GroupPortStride)
	for _, c := range []*client{broken, toOtherGroup, reconnected} {
		c.must(heartbeatRequest("c", "T", "*", "1"))
	}
	shared := func() bool { return n.Core.Metadata.Tables().SharesClientID(fsm.ClientGroup{Name: "g"}, "c") }
	require.True(t, shared())

	broken.Close()
	require.Eventually(t, func() bool { return len(n.Core.Sessions(fsm.ClientGroup{Name: "g"})) == 2 }, patience, time.Millisecond)
	reconnected.must(heartbeatRequest("c", "T", "*", "1"))
	require.False(t, shared())
	require.Equal(t, []string{"c"}, reconnected.consumers())
}

func TestMemberThatWasReplacedWhileAwayDoesNotGetItsSuccessorsFilter(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	successor, returning := n.client(), n.client()
	successor.sendTagged("a", "b")
	successor.must(heartbeatRequest("c2", "T", "b", "5"))
	returning.expect(protocol.SubscriptionNotExist, with(memberPull(0), fields{"subVersion": 4}))
	require.Equal(t, []string{"b"}, bodiesOf(t, n.client().must(with(memberPull(0), fields{"subVersion": 5}))))
}
