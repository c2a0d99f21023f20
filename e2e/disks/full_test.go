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
			response, err := n.Broker(0).Try(harness.SendRequest("t", 0, "", "probe"))
			if err != nil {
				return err // a node closes its connections when it begins to fall behind
			}
			if remark = response.Remark; response.Code != code {
				return errors.New(remark)
			}
			return nil
		})
	}
	return remark
}

// requireOnlySendsRefused checks a cluster in which a majority of the disks are full, or are about to be found so.
func requireOnlySendsRefused(t *testing.T, c *harness.Cluster, full ...*harness.Node) {
	t.Helper()
	for _, n := range full {
		n.AwaitLog("the disk is nearly full")
	}
	require.Contains(t, awaitSendCode(t, c, protocol.ServiceNotAvailable), "nearly full")
	for i, n := range c.Nodes {
		n.AwaitReady()
		require.NotEmpty(t, n.Broker(0).ReadQueue("t", 0))
		n.Broker(0).CommitOffset("g", "t", 0, int64(i))
		require.EqualValues(t, i, full[0].Broker(0).Offset("g", "t", 0))
	}
	output, err := harness.CLI(t, "status", "-n", full[0].NameServerAddr())
	require.Error(t, err)
	require.Contains(t, output, "disk full")
}

func TestAMajorityShortOfSpaceStopsSendsAndNothingElse(t *testing.T) {
	c := start(t)
	load := fill(t, c, 1)
	full, roomy := c.Nodes[:2], c.Nodes[0].Flags
	for _, n := range full {
		n.Stop()
		n.Flags = append(n.Flags, "--min-free-disk", "1000TB")
	}
	c.Start()
	requireOnlySendsRefused(t, c, full...)

	full[0].Stop()
	full[0].Flags = roomy
	full[0].Start()
	awaitSendCode(t, c, protocol.Success)
	load.RequireStored(c.Others(full[1])...)
}
