//go:build heavy

package placement

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/internal/protocol"
)

func names(nodes []*harness.Node) string {
	var all []string
	for _, n := range nodes {
		all = append(all, n.Name)
	}
	return strings.Join(all, ",")
}

func TestABackupOfAllGroupsIsRestoredOntoSeveralNodes(t *testing.T) {
	t.Parallel()
	c, dir := harness.Start(t, harness.Options{Nodes: 5, Flags: small()}), filepath.Join(t.TempDir(), "backup")
	filled := fill(t, c, 512)
	ask(t, c.Nodes[0], "group", "create", "billing", "--max-retries", "7")
	for group := range 5 {
		c.Nodes[0].Broker(group).CommitOffset("billing", topic, 0, int64(group+1))
	}
	manage(t, c.Nodes[0], "backup", dir)
	more := trickle(t, c)
	more.Stop()
	manage(t, c.Nodes[4], "backup", dir)
	for _, n := range c.Nodes {
		n.Kill()
	}

	fresh := harness.New(t, harness.Options{Nodes: 4, Groups: 5, Flags: small()})
	for _, n := range fresh.Nodes {
		output, err := harness.CLI(t, "restore", dir, "--data", n.Dir, "--id", n.Name, "--nodes", names(fresh.Nodes))
		require.NoError(t, err, output)
	}
	copies, _ := filepath.Glob(filepath.Join(fresh.Dir, "*", "groups", "[0-9]"))
	require.Len(t, copies, 15)
	fresh.Start()
	fresh.AwaitHealthy()
	filled.RequireStored(fresh.Nodes...)
	more.RequireStored(fresh.Nodes[3])
	for group := range 5 {
		require.EqualValues(t, group+1, fresh.Nodes[1].Broker(group).Offset("billing", topic, 0))
	}
	require.Contains(t, ask(t, fresh.Nodes[2], "group", "describe", "billing", "--json"), `"maxRetries":7`)
	requireSendsEverywhere(t, fresh)
	manage(t, fresh.Nodes[0], "verify")
}

func TestSurvivorsRecoverWhatAnyOfThemHolds(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 6, Groups: 2, Flags: small()})
	filled := fill(t, c, 512)
	manage(t, c.Nodes[0], "verify") // after which every replica has it all
	survivors := []*harness.Node{c.Holders(0)[0], c.Holders(1)[0], c.Holders(1)[1]}
	for _, n := range c.Nodes {
		n.Kill()
	}
	output, _ := harness.CLI(t, "recover", "--data", survivors[0].Dir)
	require.Regexp(t, "broker-b .* EMPTY, unless --nodes lists one of", output)

	c.Nodes = slices.DeleteFunc(c.Nodes, func(n *harness.Node) bool { return !slices.Contains(survivors, n) })
	for _, n := range survivors {
		output, err := harness.CLI(t, "recover", "--data", n.Dir, "--nodes", names(survivors), "--yes")
		require.NoError(t, err, output)
		n.Expect = len(survivors)
	}
	c.Start()
	c.AwaitPlaced()
	awaitSurvivable(c)
	filled.RequireStored(survivors...)
	requireSendsEverywhere(t, c)
	c.RequireIdenticalReplicas()
}

func TestAGroupThatARecoveryLeavesEmptyDoubtsOldOffsets(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 4, Groups: 1, Flags: small()})
	bare := c.Without(0)[0]
	for _, n := range c.Nodes {
		n.Kill()
	}
	output, err := harness.CLI(t, "recover", "--data", bare.Dir, "--yes")
	require.NoError(t, err, output)
	c.Nodes, bare.Join, bare.Expect = []*harness.Node{bare}, nil, 0
	bare.Start()
	broker := bare.Broker(0)
	for range 3 {
		broker.Send(topic, 0, "", "new")
	}
	moved := broker.Ask(harness.PullRequest(topic, 0, 2, harness.Fields{"consumerGroup": "old"}))
	require.Equal(t, protocol.PullOffsetMoved, moved.Code, moved.Remark)
	require.Zero(t, broker.Int(moved, "nextBeginOffset"))
}
