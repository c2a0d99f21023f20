//go:build heavy

package clients

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/goclient"
	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/internal/protocol"
)

// routeLifetime is how long the client keeps a route, or the lack of one.
const routeLifetime = 30 * time.Second

func TestANewGroupRetriesUnderItsFirstRouteAndByItsPolicy(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 1, Groups: 3, Flags: []string{"--delay-levels", "1h"}})
	c.CreateTopic("orders", 1)
	producer, bodies := goclient.Producer(t, c.NameServers()), goclient.Numbered("flaky", 3) // one for each broker name
	started := time.Now()
	billing := goclient.Consume(t, c.NameServers(), goclient.Subscription{Group: "billing", Topic: "orders",
		Handle: func(_ context.Context, m *primitive.MessageExt) consumer.ConsumeResult {
			if m.ReconsumeTimes < 2 {
				return consumer.ConsumeRetryLater
			}
			return consumer.ConsumeSuccess
		}})
	c.Nodes[0].Broker(0).Do(harness.Request(protocol.PutConsumerGroup, nil, []byte(`{"groupName":"billing",
		"groupRetryPolicy":{"type":"EXPONENTIAL","exponentialRetryPolicy":{"initial":200,"multiplier":4}}}`)))
	goclient.SendAll(t, producer, "orders", "", bodies)

	for _, body := range bodies {
		var attempts []goclient.Delivery
		harness.Eventually(t, "the retries of "+body, func() error {
			if attempts = slices.DeleteFunc(billing.Deliveries(), func(d goclient.Delivery) bool { return d.Body != body }); len(attempts) < 3 {
				return fmt.Errorf("it came %d times", len(attempts))
			}
			return nil
		})
		t.Logf("%s waited %s and %s", body, attempts[1].At.Sub(attempts[0].At), attempts[2].At.Sub(attempts[1].At))
		require.GreaterOrEqual(t, attempts[1].At.Sub(attempts[0].At), 200*time.Millisecond)
		require.GreaterOrEqual(t, attempts[2].At.Sub(attempts[1].At), 800*time.Millisecond)
		require.Less(t, attempts[1].At.Sub(started), routeLifetime)
	}
}
