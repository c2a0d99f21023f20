package e2e

import (
	"context"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"

	"github.com/raftmq/raftmq/e2e/internal/goclient"
)

func init() { features["SendModes"] = everyKindOfSendIsBroadcast }

func everyKindOfSendIsBroadcast(s *scenario) {
	broadcasting := consumer.WithConsumerModel(consumer.BroadCasting)
	members := []*goclient.Consumer{s.consume(goclient.Subscription{}, broadcasting), s.consume(goclient.Subscription{}, broadcasting)}
	ctx := context.Background()
	round := func(name string) {
		var sent []string
		for _, body := range s.oneEach(name + "-async") {
			s.deliver(body, func(m *primitive.Message) error {
				outcome := make(chan error, 1)
				if err := s.producer.SendAsync(ctx, func(_ context.Context, _ *primitive.SendResult, err error) { outcome <- err }, m); err != nil {
					return err
				}
				return <-outcome
			})
			sent = append(sent, body)
		}
		// Every route works now, so a send that gets no answer arrives too.
		for _, body := range s.oneEach(name + "-one-way") {
			s.deliver(body, func(m *primitive.Message) error { return s.producer.SendOneWay(ctx, m) })
			sent = append(sent, body)
		}
		for _, body := range s.oneEach(name + "-batch") {
			s.deliver(body, func(m *primitive.Message) error {
				_, err := s.producer.SendSync(ctx, m, goclient.Message(s.topic, "", body+"-second"))
				return err
			})
			sent = append(sent, body, body+"-second")
		}
		for _, member := range members {
			member.Await(sent...)
		}
	}
	round("before")
	s.failover(func() {})
	round("after")
}
