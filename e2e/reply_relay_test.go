package e2e

import (
	"context"
	"testing"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/goclient"
	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/internal/protocol"
)

// With one group a stock client talks to the leader alone, so the reply, which
// is sent to a follower here, has to be relayed.
func TestReplyReachesRequesterOnAnotherNode(t *testing.T) {
	c := startOneGroup(t, harness.Options{})
	leader := c.Leader(0)
	follower := c.Others(leader)[0].Broker(0)
	goclient.Consume(t, []string{leader.NameServerAddr()}, goclient.Subscription{Group: "g", Topic: "t",
		Handle: func(_ context.Context, request *primitive.MessageExt) consumer.ConsumeResult {
			if reply, err := consumer.CreateReplyMessage(request, nil); err == nil {
				send := harness.SendRequest(reply.Topic, 0, "", "pong")
				send.Code = protocol.SendReplyMessage
				send.Fields.Add("properties", reply.MarshallProperties())
				// This fails only if the requester's first heartbeat is slow.
				if response, err := follower.Try(send); err != nil || response.Code != protocol.Success {
					return consumer.ConsumeRetryLater
				}
			}
			return consumer.ConsumeSuccess
		},
	})
	requester := goclient.Producer(t, []string{leader.NameServerAddr()}, goclient.Patient)
	reply, err := requester.Request(context.Background(), harness.Patience, goclient.Message("t", "", "ping"))
	require.NoError(t, err)
	require.Equal(t, "pong", string(reply.Body))
}
