package e2e

import (
	"context"
	"time"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/goclient"
	"github.com/raftmq/raftmq/internal/protocol"
)

func init() { features["RequestReply"] = eachRequestGetsItsReply }

func eachRequestGetsItsReply(s *scenario) {
	responder := goclient.Producer(s, s.cluster.NameServers(), producer.WithGroupName("responders"))
	s.consume(goclient.Subscription{Handle: func(ctx context.Context, request *primitive.MessageExt) consumer.ConsumeResult {
		if reply, err := consumer.CreateReplyMessage(request, nil); err == nil {
			reply.Body = append([]byte("re: "), request.Body...)
			_, _ = responder.SendSync(ctx, reply) // if this fails, the requester asks again
		}
		return consumer.ConsumeSuccess
	}})
	ask := func(questions []string) {
		for _, question := range questions {
			s.deliver(question, func(m *primitive.Message) error {
				reply, err := s.producer.Request(context.Background(), 5*time.Second, m)
				if err == nil {
					require.Equal(s, "re: "+question, string(reply.Body))
					require.Equal(s, "DefaultCluster"+protocol.ReplyTopicSuffix, reply.Topic)
				}
				return err
			})
		}
	}
	ask(s.oneEach("before"))
	s.failover(func() {})
	ask(s.oneEach("after"))
}
