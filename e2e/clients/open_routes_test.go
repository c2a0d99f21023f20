//go:build heavy

package clients

import (
	"testing"

	"github.com/apache/rocketmq-client-go/v2/admin"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/stretchr/testify/require"

	_ "github.com/raftmq/raftmq/e2e/internal/goclient" // which quiets the client's log
	"github.com/raftmq/raftmq/e2e/internal/harness"
)

// This version of the client signs its route lookups if it has credentials, so one without stands for v2.1.2.
func TestAnUnsignedRouteLookupIsToldOfOpenRoutesAndThenServed(t *testing.T) {
	t.Parallel()
	secret := harness.NewKeys(t).Secret
	c := harness.Start(t, harness.Options{Nodes: 1, Flags: []string{"--acl", "--secret-file", secret, "--topics", "orders:2"}})
	tool, err := admin.NewAdmin(admin.WithResolver(primitive.NewPassthroughResolver(c.NameServers())))
	require.NoError(t, err)
	defer tool.Close()

	_, err = tool.FetchPublishMessageQueues(t.Context(), "orders")
	require.ErrorContains(t, err, "raftmq config set open-routes true")
	output, err := harness.CLI(t, "config", "set", "open-routes", "true", "-n", c.Nodes[0].NameServerAddr(), "--secret-file", secret, "--timeout", "1m")
	require.NoError(t, err, output)
	queues, err := tool.FetchPublishMessageQueues(t.Context(), "orders")
	require.NoError(t, err)
	require.Len(t, queues, 2)
}
