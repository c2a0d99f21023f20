//go:build heavy

package clients

import (
	"context"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/goclient"
	"github.com/raftmq/raftmq/e2e/internal/harness"
)

// relay is a topic whose consumer hands each message to the test.
type relay struct {
	rocketmq.Producer
	t        *testing.T
	cluster  *harness.Cluster
	topic    string
	consumed chan *primitive.MessageExt
}

// startRelay makes a topic of one queue. Its consumer fails the first delivery of the body "retried".
func startRelay(t *testing.T, topicFlags ...string) *relay {
	c := harness.Start(t, harness.Options{Nodes: 1, Flags: harness.QuickTimers})
	r := &relay{t: t, cluster: c, topic: "relay", consumed: make(chan *primitive.MessageExt, 64)}
	output, err := harness.CLI(t, append([]string{"topic", "create", r.topic, "--queues", "1", "--namesrv", c.NameServers()[0]}, topicFlags...)...)
	require.NoError(t, err, output)
	c.CreateTopic("%RETRY%g", 1) // or the consumer finds it only at its next rebalance
	r.Producer = goclient.Producer(t, c.NameServers(), goclient.Patient)
	goclient.Consume(t, c.NameServers(), goclient.Subscription{Group: "g", Topic: r.topic,
		Handle: func(_ context.Context, m *primitive.MessageExt) consumer.ConsumeResult {
			if string(m.Body) == "retried" && m.ReconsumeTimes == 0 {
				return consumer.ConsumeRetryLater
			}
			r.consumed <- m
			return consumer.ConsumeSuccess
		}})
	goclient.Send(t, r, r.message("ready"))
	r.next("ready")
	return r
}

func (r *relay) message(body string) *primitive.Message { return goclient.Message(r.topic, "", body) }

// forward copies a consumed message with all its properties.
func (r *relay) forward(m *primitive.MessageExt, body string) *primitive.Message {
	again := r.message(body)
	again.WithProperties(m.GetProperties())
	return again
}

func (r *relay) next(body string) *primitive.MessageExt {
	r.t.Helper()
	select {
	case m := <-r.consumed:
		require.Equal(r.t, body, string(m.Body))
		return m
	case <-time.After(harness.Patience):
		require.FailNow(r.t, "nothing was consumed", "awaiting %q", body)
		return nil
	}
}

func TestBatchKeepsItsMessagesDelays(t *testing.T) {
	t.Parallel()
	r := startRelay(t)
	sent := time.Now().UnixMilli()
	goclient.Send(t, r, r.message("timed").WithDelayTimestamp(time.UnixMilli(sent+4000)), r.message("level").WithDelayTimeLevel(1), r.message("now"))
	r.next("now")
	require.GreaterOrEqual(t, r.next("level").StoreTimestamp, sent+1000)
	require.GreaterOrEqual(t, r.next("timed").StoreTimestamp, sent+4000)

	half := r.message("half")
	half.WithProperty(primitive.PropertyTransactionPrepared, "true")
	half.WithProperty(primitive.PropertyProducerGroup, "producers")
	_, err := r.SendSync(t.Context(), r.message("beside it"), half)
	require.ErrorContains(t, err, "message 2 of the batch: a transaction")
}

func TestForwardedMessageWaitsForItsNewTimer(t *testing.T) {
	t.Parallel()
	r := startRelay(t, "--dedup-window", "10m")
	for _, first := range []*primitive.Message{r.message("retried"), r.message("level").WithDelayTimeLevel(1)} {
		goclient.Send(t, r, first)
		again := r.forward(r.next(string(first.Body)), "again")
		due := time.Now().UnixMilli() + 2500
		goclient.Send(t, r, again.WithDelayTimestamp(time.UnixMilli(due)))
		require.GreaterOrEqual(t, r.next("again").StoreTimestamp, due)
	}
}

// commitsWhenAsked commits a message with the body "late" only at a check, and any other at once.
type commitsWhenAsked struct{}

func (commitsWhenAsked) ExecuteLocalTransaction(m *primitive.Message) primitive.LocalTransactionState {
	if string(m.Body) == "late" {
		return primitive.UnkonwnState
	}
	return primitive.CommitMessageState
}

func (commitsWhenAsked) CheckLocalTransaction(*primitive.MessageExt) primitive.LocalTransactionState {
	return primitive.CommitMessageState
}

func TestTransactionOfAnyGroupKeepsItsIDAndIsSentOnPlainly(t *testing.T) {
	t.Parallel()
	r := startRelay(t)
	p, err := rocketmq.NewTransactionProducer(commitsWhenAsked{},
		goclient.ProducerOptions(r.cluster.NameServers(), goclient.Patient, producer.WithGroupName("order.service"))...)
	require.NoError(t, err)
	require.NoError(t, p.Start())
	defer func() { require.NoError(t, p.Shutdown()) }()

	immune := r.message("immune")
	immune.WithProperty(primitive.PropertyCheckImmunityTimeInSeconds, "604800")
	for _, m := range []*primitive.Message{r.message("late"), immune, r.message("retried")} {
		sent, err := p.SendMessageInTransaction(t.Context(), m)
		require.NoError(t, err)
		committed := r.next(string(m.Body))
		require.Equal(t, sent.MsgID, committed.TransactionId)

		goclient.Send(t, r, r.forward(committed, "plain"))
		require.Empty(t, r.next("plain").TransactionId)
	}
}
