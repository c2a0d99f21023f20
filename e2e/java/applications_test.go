//go:build java

package java

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/harness"
)

// The starter brings rocketmq-client 5.3.2, which stops waiting for a reply as soon as its request is
// stored, whatever the broker. Applications that use request-reply therefore choose a later client.
func TestSpringBootApplication(t *testing.T) {
	t.Parallel()
	calls := []string{"Template", "Orderly", "Delayed", "Transactional"}
	t.Run("own client", func(t *testing.T) { testShop(t, classPath(t, "spring"), calls) })
	t.Run("later client", func(t *testing.T) {
		testShop(t, classPath(t, "spring-later-client"), append(calls, "RequestReply"))
	})
}

func testShop(t *testing.T, classes string, calls []string) {
	c := harness.Start(t, harness.Options{Flags: harness.QuickTimers})
	for _, topic := range []string{"orders", "steps", "reminders", "payments", "quotes"} {
		c.CreateTopic(topic, 2)
	}
	output := run(t, java(t, c, classes, "e2e.Shop", "--rocketmq.producer.group=shop", "--rocketmq.producer.send-message-timeout=30000"), nil)
	report(t, output, calls)
}

func TestExamples(t *testing.T) {
	t.Parallel()
	classes := classPath(t, "../../examples/java")
	c := harness.Start(t, harness.Options{Nodes: 1})
	for example, want := range map[string][]string{
		"Tags":        {"received: order paid", "received: order shipped"},
		"Timer":       {"received: ask for a review"},
		"Transaction": {"received: payment accepted"},
	} {
		t.Run(example, func(t *testing.T) {
			output := run(t, java(t, c, classes, example), nil)
			require.ElementsMatch(t, want, regexp.MustCompile(`received: .*`).FindAllString(output, -1), output)
		})
	}
}
