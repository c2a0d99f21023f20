package disks

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/internal/protocol"
)

// awaitSendCode sends through every node until each answers with the code, and returns the last remark.
func awaitSendCode(t *testing.T, c *harness.Cluster, code int) (remark string) {
	t.Helper()
	for _, n := range c.Nodes {
		harness.Eventually(t, "the answer to a send", func() error {
			response := n.Broker(0).Ask(harness.SendRequest("t", 0, "", "probe"))
			if remark = response.Remark; response.Code != code {
				return errors.New(remark)
			}
			return nil
		})
	}
	return remark
}

// requireOnlySendsRefused checks a cluster in which one node's disk is full, or is about to be found so.
func requireOnlySendsRefused(t *testing.T, c *harness.Cluster, full *harness.Node) {
	t.Helper()
	full.AwaitLog("the disk is nearly full")
	require.Contains(t, awaitSendCode(t, c, protocol.ServiceNotAvailable), "the disk of node "+full.Name)
	for i, n := range c.Nodes {
		require.NotEmpty(t, n.Broker(0).ReadQueue("t", 0))
		n.Broker(0).CommitOffset("g", "t", 0, int64(i))
		require.EqualValues(t, i, full.Broker(0).Offset("g", "t", 0))
	}
	output, err := harness.CLI(t, "status", "-n", full.NameServerAddr())
	require.Error(t, err)
	require.Contains(t, output, "disk full")
}

func TestOneNodeShortOfSpaceStopsSendsAndNothingElse(t *testing.T) {
	c := start(t)
	load := fill(t, c, 1)
	n := c.Others(c.Leader(0))[0]
	roomy := n.Flags
	n.Stop()
	n.Flags = append(n.Flags, "--min-free-disk", "1000TB")
	n.Start()
	requireOnlySendsRefused(t, c, n)

	n.Stop()
	n.Flags = roomy
	n.Start()
	awaitSendCode(t, c, protocol.Success)
	load.RequireStored(c.Nodes...)
}
