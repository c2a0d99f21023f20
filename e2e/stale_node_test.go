package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/goclient"
	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/transport"
)

var heldPull = harness.Fields{"sysFlag": protocol.PullHasSubscription | protocol.PullMayBeHeld}

// begin sends a request without waiting. The function that it returns waits for
// the response, and gives nil if the node closed the connection or stayed silent.
func begin(conn *harness.Conn, request *transport.Command) (await func() *transport.Command) {
	answer := make(chan *transport.Command, 1)
	conn.Go(request, func(response *transport.Command, _ error) { answer <- response })
	return func() *transport.Command {
		select {
		case response := <-answer:
			return response
		case <-time.After(harness.Patience):
			return nil
		}
	}
}

func succeeded(response *transport.Command) bool {
	return response != nil && response.Code == protocol.Success
}

func TestLaggingReplicaNeverMovesAConsumer(t *testing.T) {
	c := startOneGroup(t, harness.Options{Proxied: true})
	leader := c.Leader(0)
	lagging := c.Others(leader)[0]
	stale := lagging.Broker(0)
	bodies := goclient.Numbered("m", 10)
	lagging.Isolate()
	sendRaw(leader.Broker(0), "t", bodies)

	// While it cannot know, it may hold, refuse or hang up, but not send the consumer back.
	if response := begin(stale, harness.PullRequest("t", 0, 7, nil))(); response != nil {
		require.NotContains(t, []int{protocol.Success, protocol.PullOffsetMoved}, response.Code)
		require.Contains(t, []string{"", "7"}, response.Fields.Get("nextBeginOffset"))
	}
	c.Heal()
	lagging.AwaitReady()

	// Behind again, but only for a moment: now the pull is served.
	lagging.Pause()
	sendRaw(c.Leader(0).Broker(0), "t", bodies)
	fresh := harness.Dial(t, lagging.BrokerAddr(0))
	pull := begin(fresh, harness.PullRequest("t", 0, 19, heldPull))
	lagging.Resume()
	response := pull()
	require.True(t, succeeded(response), "%+v", response)
	require.Equal(t, bodies[9:], harness.Bodies(fresh.Records(response)))

	beyond := lagging.Broker(0).Ask(harness.PullRequest("t", 0, 21, nil))
	require.Equal(t, protocol.PullOffsetMoved, beyond.Code, "an offset that no replica has is still corrected")
}

func TestCutOffLeaderShowsNothingUncommitted(t *testing.T) {
	c := startOneGroup(t, harness.Options{Proxied: true})
	old := c.Leader(0)
	stale := old.Broker(0)
	before, after := goclient.Numbered("before", 3), goclient.Numbered("after", 3)
	sendRaw(stale, "t", before)
	query := harness.Request(protocol.QueryMessage, harness.Fields{
		"topic": "t", "key": "doomed", "maxNum": 32, "beginTimestamp": 0, "endTimestamp": int64(1) << 62,
	}, nil)
	pull := begin(stale, harness.PullRequest("t", 0, 3, heldPull))

	old.Isolate()
	var doomed []func() *transport.Command
	for _, body := range goclient.Numbered("doomed", 20) {
		send := harness.SendRequest("t", 0, "", body)
		send.Fields.Add("properties", string(record.Properties("").With(record.PropKeys, "doomed")))
		doomed = append(doomed, begin(stale, send))
	}
	for _, send := range doomed {
		require.False(t, succeeded(send()), "a leader without a majority acknowledged a send")
	}
	require.False(t, succeeded(begin(stale, query)()), "a query found what was never committed")
	sendRaw(c.Leader(0).Broker(0), "t", after)
	require.False(t, succeeded(pull()), "a pull found what was never committed")
	select {
	case <-stale.Done():
	case <-time.After(harness.Patience):
		t.Fatal("a node without a majority kept its clients")
	}

	c.Heal()
	old.AwaitReady()
	for _, n := range c.Nodes {
		require.Equal(t, slices.Concat(before, after), harness.Bodies(n.Broker(0).ReadQueue("t", 0)), n.Name)
		require.Equal(t, protocol.QueryNotFound, n.Broker(0).Ask(query).Code, n.Name)
	}
	c.RequireIdenticalReplicas()
}

func TestResumedLeaderActsOnNoStaleAuthority(t *testing.T) {
	c := startOneGroup(t, harness.Options{})
	old := c.Leader(0)
	stale := old.Broker(0)
	sendRaw(stale, "t", goclient.Numbered("before", 3))
	stale.CommitOffset("g", "t", 0, 1)

	old.Pause()
	current := c.Leader(0).Broker(0)
	sendRaw(current, "t", goclient.Numbered("during", 3))
	current.CommitOffset("g", "t", 0, 5)
	current.PutTopic("new", 1)

	// These wait in its sockets, so that it meets them while it still believes that it leads.
	offset := begin(stale, harness.OffsetRequest("g", "t", 0))
	end := begin(stale, harness.Request(protocol.GetMaxOffset, harness.Fields{"topic": "t", "queueId": 0}, nil))
	pull := begin(stale, harness.PullRequest("t", 0, 5, nil))
	route := begin(harness.Dial(t, old.NameServerAddr()), harness.Request(protocol.GetRoute, harness.Fields{"topic": "new"}, nil))
	send := begin(stale, harness.SendRequest("t", 0, "", "late"))
	old.Resume()

	if response := offset(); succeeded(response) {
		require.EqualValues(t, 5, stale.Int(response, "offset"))
	}
	if response := end(); succeeded(response) {
		require.GreaterOrEqual(t, stale.Int(response, "offset"), int64(6))
	}
	if response := pull(); response != nil {
		require.NotEqual(t, protocol.PullOffsetMoved, response.Code)
	}
	if response := route(); response != nil {
		require.NotEqual(t, protocol.TopicNotExist, response.Code)
	}
	if response := send(); succeeded(response) {
		require.EqualValues(t, 6, stale.Int(response, "queueOffset"))
		require.Equal(t, "late", harness.Bodies(current.ReadQueue("t", 0))[6])
	}
	old.AwaitReady()
	require.EqualValues(t, 5, old.Broker(0).Offset("g", "t", 0))
	c.RequireIdenticalReplicas()
}
