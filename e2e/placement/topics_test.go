//go:build heavy

package placement

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/internal/api"
	"github.com/raftmq/raftmq/internal/protocol"
)

func brokersOf(t *testing.T, n *harness.Node, name string) (brokers []string) {
	route, ok := n.NameServer().Route(name)
	require.True(t, ok, name)
	for _, queues := range route.Queues {
		brokers = append(brokers, queues.Broker)
	}
	return brokers
}

func TestTopicsTakeChosenGroupsAndAnEmptyGroupRetires(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 4, Groups: 10, Flags: small("--topics", "declared")})
	n, other := c.Nodes[0], c.Nodes[3]
	ask(t, n, "topic", "create", "ledger", "--broker", "broker-j", "--queues", "1")
	require.Equal(t, []string{"broker-j"}, brokersOf(t, other, "ledger"))
	output, err := harness.CLI(t, "topic", "create", "lost", "--broker", "broker-z", "-n", n.NameServerAddr())
	require.Error(t, err)
	require.Contains(t, output, "broker-z")

	ask(t, n, "topic", "create", "first")
	ask(t, other, "send", "second", "creates it")
	first, second := brokersOf(t, other, "first"), brokersOf(t, n, "second")
	require.Len(t, first, 8)
	require.Len(t, second, 5, "a send takes one of the fixed sets")
	require.NotContains(t, first, "broker-j", "which is the most loaded")

	declared := brokersOf(t, n, "declared")
	manage(t, n, "cluster", "add-group")
	other.Stop()
	other.Start()
	require.Equal(t, first, brokersOf(t, other, "first"))
	require.Equal(t, declared, brokersOf(t, other, "declared"))
	ask(t, n, "topic", "update", "ledger", "--broker", "broker-j,broker-k")
	require.Equal(t, []string{"broker-j", "broker-k"}, brokersOf(t, other, "ledger"))
	output, err = n.Admin("cluster", "retire-group", "broker-k")
	require.Error(t, err)
	require.Contains(t, output, "ledger")

	holders := c.Holders(10)
	ask(t, n, "topic", "update", "ledger", "--broker", "broker-j")
	harness.Eventually(t, "the group to retire", func() error {
		if output, err := other.Admin("cluster", "retire-group", "broker-k"); err != nil {
			return fmt.Errorf("%w: %s", err, output)
		}
		return nil
	})
	require.Len(t, c.Groups(), 10)
	holders[0].Stop()
	holders[0].Start()
	require.NoDirExists(t, holders[0].GroupDir(10))
	require.Contains(t, manage(t, n, "cluster", "add-group"), "broker-l")
	ask(t, n, "topic", "create", "later", "--broker", "broker-l")
	ask(t, other, "send", "later", "hello")
	require.Equal(t, "hello\n", ask(t, holders[0], "consume", "later", "--raw"))
}

func TestANodeWithoutAnyGroupGivesTheSameAnswers(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 4, Groups: 1, Flags: small("--key-index")})
	holders, bare := c.Holders(0), c.Without(0)[0]
	require.NoDirExists(t, bare.GroupDir(0))
	ask(t, bare, "topic", "create", topic, "--queues", "2")
	ask(t, bare, "group", "create", "billing")
	ask(t, bare, "send", topic, "by key", "--key", "order-1")
	conn := bare.Broker(0)
	offset := conn.Send(topic, 1, "", "relayed")
	conn.CommitOffset("billing", topic, 1, offset)
	require.Equal(t, offset, holders[0].Broker(0).Offset("billing", topic, 1))
	require.Contains(t, harness.Bodies(conn.ReadQueue(topic, 1)), "relayed")
	conn.Do(harness.Request(protocol.SendMessageBack, harness.Fields{
		"group": "billing", "originTopic": topic, "offset": conn.ReadQueue(topic, 1)[offset].LogOffset(), "delayLevel": -1, "maxReconsumeTimes": 0,
	}, nil))

	for want, command := range map[string]string{
		"orders": "topic list", "broker-a": "topic describe orders", "billing": "group list", "orders ": "group describe billing",
		"by key": "message get orders --key order-1", "relayed": "dlq list billing", "by key\n": "consume orders --raw",
	} {
		harness.Eventually(t, command, func() error {
			relayed, direct := ask(t, bare, strings.Fields(command)...), ask(t, holders[0], strings.Fields(command)...)
			if relayed != direct || !strings.Contains(relayed, want) {
				return fmt.Errorf("%s\nand on a holder\n%s", relayed, direct)
			}
			return nil
		})
	}
	require.Subset(t, strings.Split(bare.Metrics(), "\n"), []string{`raftmq_topic_messages_total{topic="orders"} 2`, `raftmq_dead_letters{consumer_group="billing"} 1`})
	require.Contains(t, ask(t, bare, "dlq", "redrive", "billing"), "1")
	ask(t, bare, "group", "reset", "billing", "--topic", topic, "--to", "end", "--yes")
	require.Equal(t, offset+1, holders[1].Broker(0).Offset("billing", topic, 1))
	var group api.ConsumerGroup
	require.NoError(t, json.Unmarshal([]byte(ask(t, bare, "group", "describe", "billing", "--json")), &group))
	require.Zero(t, group.DeadLetters)

	c.Leader(0).Kill()
	leader := c.Leader(0)
	requireSendsEverywhere(t, c)
	ask(t, bare, "topic", "delete", topic, "--yes")
	_, exists := leader.NameServer().Route(topic)
	require.False(t, exists)
}
