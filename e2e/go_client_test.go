package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/apache/rocketmq-client-go/v2/admin"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/goclient"
	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/internal/protocol"
)

func TestGoClientBasics(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	for name, test := range map[string]func(*testing.T, *harness.Cluster){
		"AutoCreate": sendCreatesTopic,
		"Batch":      batchTakesConsecutiveOffsets,
		"Async":      asyncAndOneWaySendsArrive,
		"Broadcast":  broadcastReachesEveryMember,
		"Rebalance":  membersShareQueues,
		"Admin":      adminCreatesAndDeletesTopic,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, c.For(t))
		})
	}
}

func sendCreatesTopic(t *testing.T, c *harness.Cluster) {
	p := goclient.Producer(t, c.NameServers(), goclient.Patient)
	goclient.Send(t, p, goclient.Message("fresh", "订单", "first"))
	for _, n := range c.Nodes {
		harness.Eventually(t, "the topic in every group", func() error {
			if route, _ := n.NameServer().Route("fresh"); len(route.Queues) != 3 {
				return fmt.Errorf("%s has %+v", n.Name, route)
			}
			return nil
		})
	}
	// The Go client hashes a tag that is not ASCII differently from Java and the broker.
	goclient.Consume(t, c.NameServers(), goclient.Subscription{Group: "fresh", Topic: "fresh", Tags: "订单"}).Await("first")
}

func batchTakesConsecutiveOffsets(t *testing.T, c *harness.Cluster) {
	c.CreateTopic("batch", 2)
	bodies := goclient.Numbered("entry", 100)
	var batch []*primitive.Message
	for i, body := range bodies {
		batch = append(batch, goclient.Message("batch", goclient.Tags[i%2], body))
	}
	result := goclient.Send(t, goclient.Producer(t, c.NameServers(), goclient.Patient), batch...)
	require.Len(t, strings.Split(result.OffsetMsgID, ","), len(bodies))

	queue := protocol.Queue{Broker: result.MessageQueue.BrokerName, ID: int32(result.MessageQueue.QueueId), Topic: "batch"}
	require.Equal(t, bodies, harness.Bodies(c.Nodes[0].ReadTopic("batch")[queue]))
	odd := goclient.Consume(t, c.NameServers(), goclient.Subscription{Group: "batch", Topic: "batch", Tags: goclient.Tags[1]})
	odd.Await(bodies[1], bodies[99])
	requireTags(t, odd, goclient.Tags[1])
}

func asyncAndOneWaySendsArrive(t *testing.T, c *harness.Cluster) {
	c.CreateTopic("modes", 2)
	p := goclient.Producer(t, c.NameServers(), goclient.Patient)
	async, oneWay := goclient.Numbered("async", 500), goclient.Numbered("one-way", 500)
	outcomes := make(chan error, len(async))
	for i := range async {
		done := func(_ context.Context, _ *primitive.SendResult, err error) { outcomes <- err }
		require.NoError(t, p.SendAsync(context.Background(), done, goclient.Message("modes", "", async[i])))
		require.NoError(t, p.SendOneWay(context.Background(), goclient.Message("modes", "", oneWay[i])))
	}
	for range async {
		require.NoError(t, <-outcomes)
	}
	all := slices.Concat(async, oneWay)
	goclient.Consume(t, c.NameServers(), goclient.Subscription{Group: "modes", Topic: "modes"}).Await(all...)
	require.Equal(t, all, c.Nodes[1].ReadTopic("modes").Bodies())
}

func broadcastReachesEveryMember(t *testing.T, c *harness.Cluster) {
	c.CreateTopic("news", 2)
	var members []*goclient.Consumer
	for range 3 {
		members = append(members, goclient.Consume(t, c.NameServers(),
			goclient.Subscription{Group: "news", Topic: "news"}, consumer.WithConsumerModel(consumer.BroadCasting)))
	}
	bodies := goclient.Numbered("headline", 60)
	goclient.SendAll(t, goclient.Producer(t, c.NameServers()), "news", "", bodies)
	for _, member := range members {
		member.Await(bodies...)
	}
}

func membersShareQueues(t *testing.T, c *harness.Cluster) {
	c.CreateTopic("jobs", 2)
	p := goclient.Producer(t, c.NameServers(), goclient.Patient)
	subscription := goclient.Subscription{Group: "workers", Topic: "jobs"}
	round := 0
	// awaitShares sends to each of the six queues until every member gets just its share.
	awaitShares := func(members ...*goclient.Consumer) {
		harness.Eventually(t, "an even split", func() error {
			round++
			bodies := goclient.Numbered(fmt.Sprint("round", round), 6)
			goclient.SendAll(t, p, "jobs", "", bodies)
			goclient.AwaitAny(t, bodies, members...)
			for i, member := range members {
				got := slices.DeleteFunc(slices.Clone(bodies), func(body string) bool { return member.Count(body) == 0 })
				if len(got) != 6/len(members) {
					return fmt.Errorf("member %d got %v", i, got)
				}
			}
			return nil
		})
	}
	first := goclient.Consume(t, c.NameServers(), subscription)
	awaitShares(first)
	second := goclient.Consume(t, c.NameServers(), subscription)
	awaitShares(first, second)
	require.NoError(t, first.Shutdown()) // it only closes its connections
	awaitShares(second)
}

func adminCreatesAndDeletesTopic(t *testing.T, c *harness.Cluster) {
	ctx := context.Background()
	tool, err := admin.NewAdmin(admin.WithResolver(primitive.NewPassthroughResolver(c.NameServers())))
	require.NoError(t, err)
	defer tool.Close()
	node := c.Nodes[2]
	create := func() {
		require.NoError(t, tool.CreateTopic(ctx, admin.WithTopicCreate("managed"), admin.WithBrokerAddrCreate(node.BrokerAddr(1)),
			admin.WithReadQueueNums(5), admin.WithWriteQueueNums(5)))
	}

	create()
	queues, err := tool.FetchPublishMessageQueues(ctx, "managed")
	require.NoError(t, err)
	require.Len(t, queues, 5)
	for _, body := range goclient.Numbered("old", 10) {
		node.Broker(1).Send("managed", 4, "", body)
	}
	node.Broker(1).CommitOffset("managers", "managed", 4, 10)

	require.NoError(t, tool.DeleteTopic(ctx, admin.WithTopicDelete("managed"), admin.WithBrokerAddrDelete(node.BrokerAddr(1))))
	_, exists := node.NameServer().Route("managed")
	require.False(t, exists)

	create()
	bodies := goclient.Numbered("new", 3)
	for _, body := range bodies {
		node.Broker(1).Send("managed", 4, "", body)
	}
	managers := goclient.Consume(t, c.NameServers(), goclient.Subscription{Group: "managers", Topic: "managed"})
	managers.Await(bodies...)
	require.Equal(t, bodies, managers.Bodies())
}
