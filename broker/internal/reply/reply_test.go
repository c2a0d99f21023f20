package reply_test

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/broker/internal/coretest"
	"github.com/raftmq/raftmq/broker/internal/reply"
	"github.com/raftmq/raftmq/internal/record"
)

// requester is a producer's connection. It confirms replies unless it is deaf.
type requester struct {
	*coretest.Client
	replies chan *record.Message
	deaf    bool
}

func (r *requester) PushReply(ctx context.Context, m *record.Message) error {
	if r.replies <- m; r.deaf {
		<-ctx.Done()
	}
	return ctx.Err()
}

func connect(n *coretest.Node) *requester {
	r := &requester{Client: n.Connect("asker"), replies: make(chan *record.Message, 8)}
	r.Session = r
	r.Produce("p")
	return r
}

func answer() *record.Message {
	return &coretest.Message("DefaultCluster_REPLY_TOPIC", "pong", "REPLY_TO_CLIENT", "asker", "CORRELATION_ID", "7").Message
}

func run(t *testing.T, test func(*testing.T, *coretest.Cluster)) {
	coretest.Run(t, coretest.Config{Nodes: 3, Serve: reply.Serve}, test)
}

func TestAReplyReachesAnotherNodeWithoutALeaderAndIsNotStored(t *testing.T) {
	run(t, func(t *testing.T, c *coretest.Cluster) {
		r := connect(c.Nodes[2])
		c.MetadataLog.Fail(coretest.ErrNoLeader)
		require.NoError(t, reply.Deliver(t.Context(), c.Core, answer()))
		got := <-r.replies
		require.Equal(t, []string{"pong", "7", strconv.FormatInt(time.Now().UnixMilli(), 10)},
			[]string{string(got.Body), got.Properties.Get("CORRELATION_ID"), got.Properties.Get("PUSH_REPLY_TIME")})
		require.Zero(t, c.Tables().ConfirmOffset())
	})
}

func TestTheOwnNodeIsTriedFirstAndAnotherInTimeForTheResponder(t *testing.T) {
	run(t, func(t *testing.T, c *coretest.Cluster) {
		far, own := connect(c.Nodes[1]), connect(c.Node)
		for range 8 {
			require.NoError(t, reply.Deliver(t.Context(), c.Core, answer()))
			require.Empty(t, far.replies)
			<-own.replies
		}
		own.deaf = true
		began := time.Now()
		require.NoError(t, reply.Deliver(t.Context(), c.Core, answer()))
		require.Len(t, far.replies, 1)
		require.Less(t, time.Since(began), 1500*time.Millisecond)

		c.Nodes[1].Down.Store(true)
		require.ErrorContains(t, reply.Deliver(t.Context(), c.Core, answer()), `did not reach client "asker"`)
	})
}

func TestARequesterHasTimeForItsFirstHeartbeat(t *testing.T) {
	run(t, func(t *testing.T, c *coretest.Cluster) {
		began := time.Now()
		require.ErrorContains(t, reply.Deliver(t.Context(), c.Core, answer()), "not connected")
		require.Less(t, time.Since(began), 3*time.Second)

		outcome := make(chan error)
		go func() { outcome <- reply.Deliver(t.Context(), c.Core, answer()) }()
		coretest.Pass(time.Second)
		connect(c.Nodes[1])
		require.NoError(t, <-outcome)
	})
}

func TestANodeThatIsBehindFindsARequesterThatHasJustConnected(t *testing.T) {
	run(t, func(t *testing.T, c *coretest.Cluster) {
		c.Elect(c.Nodes[1])
		c.MetadataLog.Lag(c.Node)
		connect(c.Nodes[1])
		require.NoError(t, reply.Deliver(t.Context(), c.Core, answer()))
	})
}

func TestABadReplyReachesNobody(t *testing.T) {
	run(t, func(t *testing.T, c *coretest.Cluster) {
		r := connect(c.Node)
		for want, spoil := range map[string]func(*record.Message){
			"REPLY_TO_CLIENT": func(m *record.Message) { m.Properties = "" },
			"0 bytes":         func(m *record.Message) { m.Body = nil },
			"a/b":             func(m *record.Message) { m.Topic = "a/b" },
			"properties take": func(m *record.Message) {
				m.Properties = m.Properties.With("padding", strings.Repeat("p", record.MaxPropertiesBytes))
			},
		} {
			bad := answer()
			spoil(bad)
			require.ErrorContains(t, reply.Deliver(t.Context(), c.Core, bad), want)
		}
		require.Empty(t, r.replies)
	})
}
