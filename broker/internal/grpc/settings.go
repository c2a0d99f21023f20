package grpc

import (
	"cmp"
	"math"
	"slices"
	"time"

	pb "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/raftmq/raftmq/broker/internal/pop"
	"github.com/raftmq/raftmq/fsm"
)

const (
	longPollingTime = 20 * time.Second
	sendAttempts    = 3
)

// completeSettings registers a client, and fills in the part of its Settings that the server decides.
func (c *call) completeSettings(settings *pb.Settings) error {
	if err := checkClientType(settings.GetClientType()); err != nil {
		return err
	}
	settings.Metric = &pb.Metric{}
	switch {
	case settings.GetPublishing() != nil:
		return c.completeProducer(settings)
	case settings.GetSubscription() != nil:
		return c.completeConsumer(settings)
	}
	return refusal(pb.Code_UNRECOGNIZED_CLIENT_TYPE, "the Settings have neither publishing nor subscription")
}

func (c *call) completeProducer(settings *pb.Settings) error {
	publishing := settings.GetPublishing()
	// Any topic takes any type of message.
	publishing.MaxBodySize, publishing.ValidateMessageType = int32(c.MaxMessageBytes()), false
	attempts := cmp.Or(max(settings.GetBackoffPolicy().GetMaxAttempts(), 0), sendAttempts)
	settings.BackoffPolicy = exponential(attempts, 10*time.Millisecond, time.Second, 2)
	// A producer that has come from another node may have transactions in topics that its Settings leave out.
	former, err := c.ProducerGroups(c.client.key.id)
	if err != nil {
		return err
	}
	return c.register(func(m *membership) error {
		m.producers = append(m.producers, former...)
		for _, topic := range publishing.Topics {
			if err := checkTopic(topic.GetName()); err != nil {
				return err
			}
			m.producers = append(m.producers, producerGroupOf(topic.GetName()))
		}
		slices.Sort(m.producers)
		m.producers = slices.Compact(m.producers)
		return nil
	})
}

func (c *call) completeConsumer(settings *pb.Settings) error {
	subscription, subscriptions := settings.GetSubscription(), map[string]fsm.Subscription{}
	name := subscription.GetGroup().GetName()
	if err := checkGroup(name); err != nil {
		return err
	}
	for _, entry := range subscription.Subscriptions {
		topic := entry.GetTopic().GetName()
		own, err := subscriptionOf(entry.GetExpression())
		if err = cmp.Or(checkTopic(topic), c.MayConsume(name, topic), err, c.CheckFilter(own)); err != nil {
			return err
		}
		subscriptions[topic] = own
	}
	var consumerGroup fsm.ConsumerGroup
	var delays []time.Duration
	err := c.Insist(func() (err error) {
		consumerGroup, delays, err = c.ConsumerGroup(name)
		return err
	})
	if err != nil {
		return err
	}
	subscription.Fifo, subscription.ReceiveBatchSize = &consumerGroup.Orderly, new(int32(pop.MaxMessages))
	subscription.LongPollingTimeout = durationpb.New(longPollingTime)
	settings.BackoffPolicy = retryPolicy(c.client.language, min(consumerGroup.MaxRetries, math.MaxInt32-1)+1, delays)
	if len(subscriptions) == 0 {
		return nil
	}
	return c.register(func(m *membership) error {
		m.subscribe(name, subscriptions)
		return nil
	})
}

func exponential(attempts int32, first, last time.Duration, multiplier float64) *pb.RetryPolicy {
	return &pb.RetryPolicy{MaxAttempts: attempts, Strategy: &pb.RetryPolicy_ExponentialBackoff{
		ExponentialBackoff: &pb.ExponentialBackoff{Initial: durationpb.New(first), Max: durationpb.New(last), Multiplier: float32(multiplier)},
	}}
}

// retryPolicy puts a consumer group's delays in the form that a client understands. Node.js reads only a growing
// delay, and takes its seconds for milliseconds. Python reads only a list, and drops fractions of a second.
func retryPolicy(language string, attempts int32, delays []time.Duration) *pb.RetryPolicy {
	if language == nodeJS {
		first, last := delays[0], slices.Max(delays)
		policy := exponential(attempts, 0, 0, math.Pow(float64(last)/float64(first), 1/float64(max(len(delays)-1, 1))))
		policy.GetExponentialBackoff().Initial.Seconds, policy.GetExponentialBackoff().Max.Seconds = first.Milliseconds(), last.Milliseconds()
		return policy
	}
	list := &pb.CustomizedBackoff{}
	for _, delay := range delays {
		if language == python {
			delay = (delay + time.Second - 1).Truncate(time.Second)
		}
		list.Next = append(list.Next, durationpb.New(delay))
	}
	return &pb.RetryPolicy{MaxAttempts: attempts, Strategy: &pb.RetryPolicy_CustomizedBackoff{CustomizedBackoff: list}}
}
