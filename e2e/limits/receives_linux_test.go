//go:build heavy

package limits

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/tools/client"
)

func TestFiveThousandHeldReceivesCostLittle(t *testing.T) {
	const consumers, each, mib = 100, 50, 1 << 20
	c := harness.New(t, harness.Options{Nodes: 1})
	node := c.Nodes[0]
	node.Env = []string{"GOGC=10"} // so that the figure is what they keep, whenever garbage was last collected
	c.Start()
	node.Broker(0).PutTopic("T", 8)
	before := node.AnonymousBytes()

	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	var receives errgroup.Group
	for i := range consumers {
		consumer, err := client.NewGRPC([]string{node.GRPCAddr()}, client.Options{Timeout: 10 * time.Second})
		require.NoError(t, err)
		defer consumer.Close()
		group := fmt.Sprint("g", i)
		require.NoError(t, consumer.Subscribe(ctx, group, "T"))
		for range each {
			receives.Go(func() error {
				for ctx.Err() == nil {
					if _, err := consumer.Receive(ctx, group, client.Queue{Topic: "T"}, time.Minute, 30*time.Second); err != nil && ctx.Err() == nil {
						return err
					}
				}
				return nil
			})
		}
	}
	holds := func(count float64) func() bool {
		return func() bool { return node.Metric("raftmq_held_requests") == count }
	}
	require.Eventually(t, holds(consumers*each), time.Minute, 100*time.Millisecond)
	requireRestful(t, node, "5,000 held receives")
	cost := (node.AnonymousBytes() - before) / mib
	t.Logf("they cost %d MiB", cost)
	require.Less(t, cost, int64(100))

	leave()
	require.NoError(t, receives.Wait())
	require.Eventually(t, holds(0), time.Minute, 100*time.Millisecond)
}
