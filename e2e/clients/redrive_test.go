//go:build heavy

package clients

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/goclient"
	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
)

func TestRedriveGivesAFailingConsumerEachDeadLetterOnce(t *testing.T) {
	t.Parallel()
	const each = 1500
	c := harness.Start(t, harness.Options{Nodes: 1, Groups: 2, Flags: []string{"--topics", "orders:1"}})
	n := c.Nodes[0]
	for group := range 2 {
		batch := harness.SendRequest("orders", 0, "", "")
		batch.Fields.Add("batch", "true")
		for i := range each {
			batch.Body = record.AppendBatchEntry(batch.Body, record.BatchEntry{Body: fmt.Append(nil, group, ".", i)})
		}
		n.Broker(group).Do(batch)
	}
	failing := goclient.Consume(t, c.NameServers(), goclient.Subscription{Group: "billing", Topic: "orders", Handle: func(ctx context.Context, _ *primitive.MessageExt) consumer.ConsumeResult {
		attempt, _ := primitive.GetConcurrentlyCtx(ctx)
		attempt.DelayLevelWhenNextConsume = -1 // which gives the message up at once
		return consumer.ConsumeRetryLater
	}})
	awaitDeaths := func(rounds int64) {
		harness.Eventually(t, "the dead letters", func() error {
			for group := range 2 {
				if _, dead := n.Broker(group).Bounds(protocol.DeadLetterPrefix+"billing", 0); dead != rounds*each {
					return fmt.Errorf("group %d has %d", group, dead)
				}
			}
			return nil
		})
	}
	harness.Eventually(t, "the first dead letter", func() error {
		if _, exists := n.NameServer().Route(protocol.DeadLetterPrefix + "billing"); !exists {
			return errors.New("there is none")
		}
		return nil
	})
	awaitDeaths(1)

	output, err := harness.CLI(t, "dlq", "redrive", "billing", "-n", n.NameServerAddr(), "--timeout", "1m")
	require.NoError(t, err, output)
	require.Regexp(t, `^Redrove 3,000 dead letters; \d+ still waiting`, output)
	awaitDeaths(2)
	counts := map[string]int{}
	for _, delivery := range failing.Deliveries() {
		counts[delivery.Body]++
	}
	require.Len(t, counts, 2*each)
	for body, count := range counts {
		require.Equal(t, 2, count, body)
	}
}
