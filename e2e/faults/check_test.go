package faults

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/tools/check/history"
)

func TestCheckPassesAFailoverAndLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Groups: 1})
	check := harness.StartCheck(t, c.NameServers(), []string{"--grpc", c.Endpoint()})
	check.AwaitMore(300)
	leader := c.Leader(0)
	leader.Kill()
	check.AwaitMore(300)
	leader.Start()
	c.AwaitHealthy()
	report := check.RequirePass()
	require.Equal(t, 3, report.Replicas)
	require.NotEmpty(t, report.Leaders)
	require.True(t, report.Delivered > 500 && report.Timers > 0 && report.Tenures > 0 && report.ReceivedOverGRPC > 10, report.Summary())
	require.NotContains(t, string(leader.NameServer().Do(harness.Request(protocol.GetTopicList, nil, nil)).Body), "check")
	require.NotContains(t, string(leader.Broker(0).Do(harness.Request(protocol.GetConsumerGroups, nil, nil)).Body), "check")
}

// A lone node that is put back to an older copy of its data has really lost what it acknowledged.
func TestCheckCatchesANodeThatWasRolledBack(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 1})
	n := c.Nodes[0]
	check := harness.StartCheck(t, c.NameServers(), []string{"--skip", "timers"})
	n.Stop()
	output, err := harness.Run(t, "cp", "-R", n.Dir, n.Dir+".old")
	require.NoError(t, err, output)
	n.Start()
	check.AwaitMore(600)
	n.Stop()
	n.Dir += ".old"
	n.Start()
	check.AwaitMore(100)

	report, code := check.Finish()
	require.Equal(t, 6, code)
	var broken []history.Rule
	for _, v := range report.Violations {
		broken = append(broken, v.Rule)
	}
	require.Subset(t, broken, []history.Rule{history.Conflict, history.Reordered})
}
