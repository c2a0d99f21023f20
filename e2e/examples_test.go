package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/harness"
)

func TestGoExamples(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 1})
	for example, want := range map[string][]string{
		"tags":        {"received: order paid", "received: order shipped"},
		"delay":       {"received: ask for a review"},
		"transaction": {"received: payment accepted"},
	} {
		t.Run(example, func(t *testing.T) {
			output, err := harness.Run(t, "env", "NAMESRV_ADDR="+c.NameServers()[0], harness.Build(t, "./examples/go/"+example))
			require.NoError(t, err, output)
			require.ElementsMatch(t, want, strings.Split(strings.TrimSpace(output), "\n"))
		})
	}
}
