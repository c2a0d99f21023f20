package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/goclient"
	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/internal/protocol"
)

func init() { features["Retry"] = failedMessagesReturnThenDie }

func failedMessagesReturnThenDie(s *scenario) {
	c := s.consume(goclient.Subscription{Handle: func(_ context.Context, m *primitive.MessageExt) consumer.ConsumeResult {
		if strings.HasPrefix(string(m.Body), "flaky") && m.ReconsumeTimes > 0 {
			return consumer.ConsumeSuccess
		}
		return consumer.ConsumeRetryLater
	}}, consumer.WithMaxReconsumeTimes(2))

	flaky, doomed := s.oneEach("flaky"), s.oneEach("doomed")
	s.send(slices.Concat(flaky, doomed))
	awaitDeadLetters(s, doomed)
	for i := range flaky {
		requireAttempts(s, c, flaky[i], 0, 1)
		requireAttempts(s, c, doomed[i], 0, 1, 2)
	}

	waiting, later := s.oneEach("doomed-waiting"), s.oneEach("doomed-later")
	s.failover(func() {
		s.send(waiting)
		c.Await(waiting...)
	})
	s.send(later)
	awaitDeadLetters(s, slices.Concat(doomed, later, waiting))
}

// requireAttempts waits for a body's deliveries to have had these reconsume times, 2 s apart.
func requireAttempts(s *scenario, c *goclient.Consumer, body string, want ...int32) {
	harness.Eventually(s, "the retries of "+body, func() error {
		var got []int32
		attempts := slices.DeleteFunc(c.Deliveries(), func(d goclient.Delivery) bool { return d.Body != body })
		for _, d := range attempts {
			got = append(got, d.ReconsumeTimes)
			require.GreaterOrEqual(s, d.At.UnixMilli()-attempts[0].At.UnixMilli(), int64(d.ReconsumeTimes)*2*time.Second.Milliseconds())
		}
		if !slices.Equal(slices.Compact(got), want) {
			return fmt.Errorf("they were %v", got)
		}
		return nil
	})
}

func awaitDeadLetters(s *scenario, sorted []string) {
	topic := protocol.DeadLetterPrefix + s.topic
	harness.Eventually(s, "dead letters", func() error {
		var got []string
		if _, exists := s.cluster.Live()[0].NameServer().Route(topic); exists {
			got = slices.Compact(s.read(topic))
		}
		if !slices.Equal(got, sorted) {
			return fmt.Errorf("they are %v", got)
		}
		return nil
	})
}
