// Package goclient drives the stock RocketMQ Go client in tests.
//
// That client shares connections and routes between all its users in a process
// that have one instance name, so everything made here gets a name of its own.
// Its log is off unless ROCKETMQ_GO_LOG_LEVEL is set.
package goclient

import (
	"context"
	"fmt"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/apache/rocketmq-client-go/v2/rlog"
	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/harness"
)

func init() {
	if os.Getenv("ROCKETMQ_GO_LOG_LEVEL") == "" {
		rlog.SetLogLevel("fatal")
	}
}

var instances atomic.Int64

func instanceName() string {
	return fmt.Sprintf("e2e-%d-%d", os.Getpid(), instances.Add(1))
}

// ProducerOptions returns the options that point a new producer at the name
// servers, followed by more.
func ProducerOptions(nameServers []string, more ...producer.Option) []producer.Option {
	return append([]producer.Option{
		producer.WithNameServer(nameServers),
		producer.WithInstanceName(instanceName()),
		producer.WithGroupName("producers"),
	}, more...)
}

// Producer starts a producer that is shut down when the test ends.
func Producer(t testing.TB, nameServers []string, options ...producer.Option) rocketmq.Producer {
	t.Helper()
	p, err := rocketmq.NewProducer(ProducerOptions(nameServers, options...)...)
	require.NoError(t, err)
	require.NoError(t, p.Start())
	t.Cleanup(func() { _ = p.Shutdown() })
	return p
}

// Patient makes a producer wait for an answer however busy the machine is, so
// that no retry of its own stores a message twice. A send in flight to a node
// that dies waits that long too.
var Patient = producer.WithSendMsgTimeout(30 * time.Second)

// Message makes a message with a tag, unless tag is empty.
func Message(topic, tag, body string) *primitive.Message {
	return primitive.NewMessage(topic, []byte(body)).WithTag(tag)
}

// Send sends one message, or a batch, and requires an acknowledgement.
func Send(t testing.TB, p rocketmq.Producer, messages ...*primitive.Message) *primitive.SendResult {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), harness.Patience)
	defer cancel()
	result, err := p.SendSync(ctx, messages...)
	require.NoError(t, err)
	require.Equal(t, primitive.SendOK, result.Status)
	return result
}

// Numbered returns the n bodies prefix-0000, prefix-0001 and so on, which are sorted.
func Numbered(prefix string, n int) []string {
	bodies := make([]string, n)
	for i := range bodies {
		bodies[i] = fmt.Sprintf("%s-%04d", prefix, i)
	}
	return bodies
}

// SendAll sends each body in turn.
func SendAll(t testing.TB, p rocketmq.Producer, topic, tag string, bodies []string) {
	t.Helper()
	for _, body := range bodies {
		Send(t, p, Message(topic, tag, body))
	}
}
