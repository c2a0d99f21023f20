// Package retry brings back messages that a consumer failed on, after a growing delay, and moves
// them to the group's dead-letter topic once its retries are spent.
package retry

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/timer"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/store"
)

// Copy returns a stored message as its next attempt, which remembers where it came from. The caller
// sets its topic and queue.
func Copy(r record.Record) record.Message {
	m := r.Message()
	m.SysFlag &^= record.TransactionMask
	m.ReconsumeTimes = min(max(m.ReconsumeTimes, 0), math.MaxInt32-1) + 1
	m.Properties = m.Properties.Without(timer.Properties...).With(record.PropRetryTopic, consumedAs(r))
	// In an ordinary topic, an origin is that of a message which a consumer sent on.
	if _, retried := core.OwningGroup(m.Topic); !retried || m.Properties.Get(record.PropOriginMessageID) == "" {
		m.Properties = m.Properties.With(record.PropOriginMessageID, record.OffsetID(m.StoreHost, r.LogOffset()))
	}
	return m
}

// consumedAs is the topic under which a consumer sees a record.
func consumedAs(r record.Record) string {
	if origin := r.Property(record.PropRetryTopic); len(origin) > 0 && core.IsRetryTopic(r.Topic()) {
		return string(origin)
	}
	return r.Topic()
}

// offerDeadLetterTopic submits a consumer group's to the groups that lack it, and returns its name.
func offerDeadLetterTopic(g *core.Group, consumerGroup string) string {
	topic := core.NewTopic(protocol.DeadLetterPrefix+consumerGroup, 1)
	g.OfferTopic(topic)
	return topic.Name
}

// deadLetter addresses a message to a consumer group's dead-letter topic, and returns the command that stores it.
func deadLetter(g *core.Group, consumerGroup string, m *record.Message) fsm.Command {
	m.Topic, m.QueueID = offerDeadLetterTopic(g, consumerGroup), 0
	return timer.Command(*m, 0)
}

// Serve makes c treat sends to retry topics as retries, and store a pull's skipped messages before the consumer can move past them.
func Serve(c *core.Core) {
	locks := core.DefineGathering(c, "retry/locks", func(_ context.Context, groups []*core.Group, consumerGroup string) (bool, error) {
		return slices.ContainsFunc(groups, func(g *core.Group) bool { return g.Tables().HoldsLock(consumerGroup, c.Clock.Now().UnixMilli()) }), nil
	})
	c.AddSendRule(func(g *core.Group, send *core.Send, _ *core.Receipt) (fsm.Command, error) {
		return resend(g, send, locks)
	})
	c.AddPullRule(func(ctx context.Context, g *core.Group, pull *core.Pull, pulled *core.Pulled) error {
		return deadLetterSkipped(ctx, g, pull.ConsumerGroupQueue, pulled.Skipped)
	})
}

// Failure is a consumer's report of a message that it could not process.
type Failure struct {
	ConsumerGroup string
	// Topic is the one that the consumer saw, if it says.
	Topic  string
	Offset store.LogOffset
	// Level is the delay level of the retry. 0 leaves it to the broker, and less gives the message up.
	Level int32
	// MaxRetries replaces the group's, unless it is negative.
	MaxRetries int32
	// MayRead refuses a topic that the consumer has no right to.
	MayRead func(topic string) error
}

// SendBack schedules a failed message for its group's retry topic, or makes it a dead letter.
func SendBack(ctx context.Context, g *core.Group, failure Failure) error {
	consumerGroup, err := g.Core.ConsumerGroup(ctx, failure.ConsumerGroup)
	if err != nil {
		return err
	}
	r, grant, err := failedRecord(ctx, g, failure.Offset)
	if err != nil {
		return err
	}
	defer grant.Release()
	if err := failure.check(g, r); err != nil || consumerGroup.RetryQueues == 0 { // which is how a group turns retries off
		return err
	}
	if err := g.CheckSpace(); err != nil {
		return err
	}
	m := Copy(r)
	if failure.Level < 0 || exhausted(m.ReconsumeTimes, failure.MaxRetries, consumerGroup) {
		return g.Do(deadLetter(g, consumerGroup.Name, &m), nil)
	}
	m.Topic = protocol.RetryTopicPrefix + consumerGroup.Name
	g.OfferTopic(core.NewTopic(m.Topic, consumerGroup.RetryQueues))
	topic, _ := g.Tables().Topic(m.Topic)
	m.QueueID = rand.Int32N(max(min(topic.ReadQueues, topic.WriteQueues), 1))
	due := timer.LevelsOf(g.Core).Due(int64(failure.Level), g.Core.Clock.Now())
	if failure.Level == 0 {
		due = dueByPolicy(g.Core, consumerGroup, m.ReconsumeTimes)
	}
	return g.Do(timer.Command(m, due), nil)
}

// dueByPolicy returns when a consumer group's retry with this number is due, if it starts to wait now.
func dueByPolicy(c *core.Core, consumerGroup fsm.ConsumerGroup, retry int32) int64 {
	return timer.Levels{c.RetryDelay(consumerGroup, retry)}.Due(1, c.Clock.Now())
}

func failedRecord(ctx context.Context, g *core.Group, offset store.LogOffset) (record.Record, core.Grant, error) {
	r, grant, err := g.Message(ctx, core.Copying, offset)
	if err != nil { // the consumer may have read from a replica that is further on
		if err = g.RefreshQueues(ctx); err == nil {
			return g.Message(ctx, core.Copying, offset)
		}
	}
	return r, grant, err
}

// check requires the message to be in the topic that the consumer names or in one that its group
// subscribes to. A wrong offset must not hand the group another topic's message.
func (failure Failure) check(g *core.Group, r record.Record) error {
	_, subscribed := g.Core.Metadata.Tables().Consumption(failure.ConsumerGroup).Subscriptions[r.Topic()]
	ownRetry := r.Topic() == protocol.RetryTopicPrefix+failure.ConsumerGroup
	if !subscribed && !ownRetry && r.Topic() != failure.Topic {
		return core.Forbidden.Errorf("the message at offset %d of %s is in no topic that group %q consumes; check the offset",
			failure.Offset, g.Name(), failure.ConsumerGroup)
	}
	return failure.MayRead(r.Topic())
}

// exhausted reports whether a retry with this number is one too many.
func exhausted(retry, maxRetries int32, consumerGroup fsm.ConsumerGroup) bool {
	if maxRetries < 0 {
		maxRetries = consumerGroup.MaxRetries
	}
	return retry > maxRetries
}

// resend takes the plain send that a client makes to its retry topic when a send-back fails, or when
// an orderly consumer gives a message up.
func resend(g *core.Group, send *core.Send, locks core.Gathering[string, bool]) (fsm.Command, error) {
	name, ok := strings.CutPrefix(send.Topic, protocol.RetryTopicPrefix)
	if !ok {
		return nil, nil
	}
	if send.Properties.Transactional() && send.ReconsumeTimes == 0 { // an old client leaves TRAN_MSG on what it retries
		return nil, core.IllegalMessage.Errorf("a retry topic takes no transaction; send the message plainly")
	}
	consumerGroup, ok := g.Core.ConsumerGroupNow(name)
	if !ok {
		return nil, core.NoConsumerGroup.Errorf("%q is the retry topic of no consumer group; create the group first", send.Topic)
	}
	due, _, err := timer.LevelsOf(g.Core).Requested(send.Properties, g.Core.Clock.Now())
	if err != nil {
		return nil, err
	}
	// A client fills in the usual level by itself, so that one is not the application's choice.
	if usual := core.RetryLevel(send.ReconsumeTimes); send.ReconsumeTimes > 0 && send.Properties.Get(record.PropDelayLevel) == strconv.FormatInt(usual, 10) {
		due = dueByPolicy(g.Core, consumerGroup, send.ReconsumeTimes)
	}
	send.Properties = send.Properties.Without(timer.Properties...)
	maxRetries := int32(-1)
	if send.MaxReconsumeTimes != nil {
		maxRetries = *send.MaxReconsumeTimes
	}
	if exhausted(send.ReconsumeTimes, maxRetries, consumerGroup) {
		return deadLetter(g, name, &send.Message), nil
	}
	// An orderly consumer retries in place, so what it sends here is given up whatever its count. Its locks may be
	// in another group than the one that it picked for this send. If that cannot be asked, the message is retried.
	ctx, cancel := context.WithTimeout(context.Background(), locksTimeout)
	defer cancel()
	if held, _ := locks.Over(ctx, g.Core.Around(send.Topic), name); slices.Contains(held, true) {
		return deadLetter(g, name, &send.Message), nil
	}
	return timer.Command(send.Message, due), nil
}

// locksTimeout bounds the wait for other nodes, which holds up the sender's connection.
const locksTimeout = 500 * time.Millisecond
