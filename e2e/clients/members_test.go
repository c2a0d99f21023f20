//go:build heavy

package clients

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/goclient"
	"github.com/raftmq/raftmq/e2e/internal/harness"
)

// awaitDescription waits until `group describe` says all of some things.
func awaitDescription(t *testing.T, c *harness.Cluster, group string, parts ...string) {
	t.Helper()
	harness.Eventually(t, "the group's description", func() error {
		out, err := harness.CLI(t, "group", "describe", group, "--namesrv", c.NameServers()[0])
		if i := slices.IndexFunc(parts, func(part string) bool { return !strings.Contains(out, part) }); i >= 0 {
			return fmt.Errorf("no %q in %s (%v)", parts[i], out, err)
		}
		return nil
	})
}

func TestRollingDeployThatAddsATagLosesNothing(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	c.CreateTopic("orders", 2)
	p := goclient.Producer(t, c.NameServers(), goclient.Patient)
	old := goclient.Consume(t, c.NameServers(), goclient.Subscription{Group: "g", Topic: "orders", Tags: "paid"})
	fresh := goclient.Consume(t, c.NameServers(), goclient.Subscription{Group: "g", Topic: "orders", Tags: "paid || refunded"})
	awaitDescription(t, c, "g", "members filter orders differently")

	paid, refunded := goclient.Numbered("paid", 30), goclient.Numbered("refunded", 30)
	goclient.SendAll(t, p, "orders", "refunded", refunded)
	goclient.SendAll(t, p, "orders", "paid", paid)
	goclient.AwaitAny(t, paid, old, fresh)
	dead := c.Leader(0).ReadTopic("%DLQ%g").Bodies()
	require.NotEmpty(t, dead)
	require.Subset(t, refunded, dead)
	require.Subset(t, paid, old.Bodies())

	require.NoError(t, old.Shutdown())
	out, err := harness.CLI(t, "dlq", "redrive", "g", "--namesrv", c.NameServers()[0])
	require.NoError(t, err, out)
	fresh.Await(refunded...)
}

func TestMemberGetsItsMessagesAfterAnotherTagHasComeAndGone(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	c.CreateTopic("orders", 2)
	stays := goclient.Consume(t, c.NameServers(), goclient.Subscription{Group: "g", Topic: "orders", Tags: "paid"})
	leaves := goclient.Consume(t, c.NameServers(), goclient.Subscription{Group: "g", Topic: "orders", Tags: "refunded"})
	awaitDescription(t, c, "g", "members filter orders differently")
	require.NoError(t, leaves.Shutdown())

	paid := goclient.Numbered("paid", 30)
	goclient.SendAll(t, goclient.Producer(t, c.NameServers(), goclient.Patient), "orders", "paid", paid)
	stays.Await(paid...)
}

func TestMembersWithDifferentTopicsEachReadTheirOwn(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	topics, members := []string{"orders", "refunds"}, map[string]*goclient.Consumer{}
	for _, topic := range topics {
		c.CreateTopic(topic, 2)
		members[topic] = goclient.Consume(t, c.NameServers(), goclient.Subscription{Group: "g", Topic: topic})
	}
	awaitDescription(t, c, "g", "nobody reads broker-a/0, broker-a/1, broker-b/0 of", "nobody reads broker-b/1, broker-c/0, broker-c/1 of")

	p := goclient.Producer(t, c.NameServers(), goclient.Patient)
	for _, topic := range topics {
		goclient.SendAll(t, p, topic, "", goclient.Numbered(topic, 12))
		harness.Eventually(t, "the member's half of "+topic, func() error {
			if got := members[topic].Bodies(); len(got) < 6 {
				return fmt.Errorf("it has %v", got)
			}
			return nil
		})
	}
}

func TestProcessesWithOneClientIDDoNotShareLocks(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	c.CreateTopic("ledger", 2)
	p := goclient.Producer(t, c.NameServers(), goclient.Patient)
	first := goclient.Consume(t, c.NameServers(), goclient.Subscription{Group: "ledger", Topic: "ledger"},
		consumer.WithInstance("container"), consumer.WithConsumerOrder(true))
	before := goclient.Numbered("before", 12)
	goclient.SendAll(t, p, "ledger", "", before)
	first.Await(before...)

	second := harness.Command(t, harness.Build(t, "./e2e/internal/orderlyclient"), append([]string{"ledger", "container"}, c.NameServers()...)...)
	pipe, err := second.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, second.Start())
	output := bufio.NewReader(pipe)
	line, err := output.ReadString('\n')
	require.NoError(t, err)
	require.Equal(t, "started\n", line)
	awaitDescription(t, c, "ledger", "2 processes use the client id")

	after := goclient.Numbered("after", 60)
	goclient.SendAll(t, p, "ledger", "", after)
	first.Await(after...)
	require.NoError(t, second.Process.Kill())
	rest, err := io.ReadAll(output)
	require.NoError(t, err)
	require.Empty(t, string(rest), "the second process consumed from locked queues")
	_ = second.Wait()
}
