//go:build heavy

package placement

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/cluster"
	"github.com/raftmq/raftmq/e2e/internal/goclient"
	"github.com/raftmq/raftmq/e2e/internal/harness"
)

func requireSendsEverywhere(t *testing.T, c *harness.Cluster) {
	for group := range c.Groups() {
		for _, n := range c.Live() {
			harness.Eventually(t, "a send through "+n.Name, func() error {
				if answer := n.Broker(group).Ask(harness.SendRequest(topic, 0, "", "probe")); answer.Code != 0 {
					return errors.New(answer.Remark)
				}
				return nil
			})
		}
	}
}

func TestADeadNodeIsReplacedAndASecondCanBeLost(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 5, Flags: small("--heal-after", "3s")})
	filled, load := fill(t, c, 1<<10), trickle(t, c)
	holders := c.Holders(0)
	holders[0].Kill()
	awaitSurvivable(c, holders[0])
	holders[1].Kill() // with the first, a majority of those that the group began with
	requireSendsEverywhere(t, c)
	awaitSurvivable(c, holders[:2]...)
	load.AwaitMore(50)
	load.Stop()
	load.RequireStored(c.Live()...)
	filled.RequireStored(c.Live()[0])

	c.Start() // with replicas that their groups no longer have
	c.AwaitHealthy()
	c.AwaitPlaced()
	for _, n := range c.AwaitHealthy().Nodes {
		require.Len(t, n.Holds, 3, n.Name)
	}
	filled.RequireStored(holders[0])
	c.RequireIdenticalReplicas()
}

func TestANodeThatKeepsCrashingIsReplaced(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 4, Groups: 1, Flags: small("--heal-after", "15s")})
	crashing := c.Holders(0)[0]
	c.Nodes = slices.DeleteFunc(c.Nodes, func(n *harness.Node) bool { return n == crashing })
	harness.Eventually(t, "its replica to be rebuilt", func() error {
		crashing.Kill()
		crashing.Launch()
		time.Sleep(500 * time.Millisecond) // for which it runs
		if slices.ContainsFunc(c.Nodes, func(n *harness.Node) bool { return !slices.Contains(c.Holders(0), n) }) {
			return errors.New("no move has begun")
		}
		return nil
	})
}

func TestAWholeZoneCanBeLost(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 6, PerZone: 2, Flags: small()})
	filled := fill(t, c, 256)
	c.AwaitPlaced()
	for _, g := range awaitSurvivable(c).AllGroups() {
		require.Empty(t, g.FatalZone, g.Name)
	}
	for zone := range slices.Chunk(c.Nodes, 2) {
		load := trickle(t, c)
		for _, n := range zone {
			n.Kill()
		}
		requireSendsEverywhere(t, c)
		ask(t, c.Live()[0], "topic", "create", "without-"+zone[0].Name)
		c.Start()
		c.AwaitHealthy()
		load.Stop()
		load.RequireStored(zone[0])
	}
	filled.RequireStored(c.Nodes[0])
}

func TestNothingMovesWhileManyNodesLookDead(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 7, Flags: small("--heal-after", "12s")})
	before := c.AwaitHealthy()
	var victims []*harness.Node
	held := 0
	for i, n := range c.Nodes { // the metadata keeps its majority
		if votes := before.Metadata.Replicas[i].Voter; len(victims) < 3 && (!votes || len(victims) == 0) {
			victims, held = append(victims, n), held+len(before.Nodes[i].Holds)
		}
	}
	for _, n := range victims {
		n.Pause()
	}
	harness.Eventually(t, "the plan to say why", func() error {
		plan, err := c.Live()[0].Plan()
		require.Empty(t, plan.Underway)
		if err == nil && len(plan.Obstacles) < held { // each of their replicas is one
			return fmt.Errorf("the obstacles are %q", plan.Obstacles)
		}
		return err
	})
	for _, n := range victims {
		n.Resume()
	}
	c.AwaitHealthy()
	c.AwaitPlaced()
	holds := func(s cluster.Status) (groups [][]string) {
		for _, n := range s.Nodes {
			groups = append(groups, n.Holds)
		}
		return groups
	}
	require.Equal(t, holds(before), holds(c.AwaitHealthy()))
}

func TestAGroupWithoutAMajorityStopsNoOther(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 7, Groups: 2, Flags: small()})
	fill(t, c, 64)
	status := c.AwaitHealthy()
	lost := slices.IndexFunc(status.Groups, func(g cluster.GroupStatus) bool { return len(votersOutside(c, status, g.Index)) >= 2 })
	holders := c.Holders(lost)
	for _, n := range holders {
		n.Kill()
	}
	harness.Eventually(t, "another node to report that the group has no leader", func() error {
		if !strings.Contains(c.Live()[0].Metrics(), fmt.Sprintf("raftmq_group_has_leader{group=%q} 0", status.Groups[lost].Name)) {
			return os.ErrNotExist
		}
		return nil
	})
	require.Contains(t, c.Live()[0].Metrics(), `raftmq_group_failed{group="_metadata"} 0`)
	holders[2].Start()
	holders[2].Broker(1-lost).Send(topic, 0, "", "relayed")
	goclient.Consume(t, []string{holders[2].NameServerAddr()}, goclient.Subscription{Group: "newcomers", Topic: topic}).Await("relayed")
	require.Len(t, brokersOf(t, holders[2], topic), 2)
	c.Start()
	requireSendsEverywhere(t, c)
}

func TestClientsGoOnWithoutAMajorityOfTheMetadata(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 7, Groups: 2, Flags: small()})
	fill(t, c, 64)
	status := c.AwaitHealthy()
	spared := slices.IndexFunc(status.Groups, func(g cluster.GroupStatus) bool { return len(votersOutside(c, status, g.Index)) >= 2 })
	conn := c.Leader(spared).Broker(spared)
	ask(t, c.Nodes[0], "group", "create", harness.Reader)
	conn.CommitOffset(harness.Reader, topic, 0, 1)
	before := len(conn.ReadQueue(topic, 0))
	for _, n := range votersOutside(c, status, spared)[:2] {
		n.Kill()
	}
	c.AwaitStatus("the metadata to lose its leader", func(s cluster.Status) error {
		if s.Metadata.Leader != "" {
			return os.ErrExist
		}
		return nil
	})
	conn.Send(topic, 0, "", "meanwhile")
	require.Len(t, conn.ReadQueue(topic, 0), before+1)
	conn.CommitOffset(harness.Reader, topic, 0, 2)
	require.Len(t, brokersOf(t, c.Leader(spared), topic), 2)
}

// votersOutside returns the metadata's voters that do not hold a group.
func votersOutside(c *harness.Cluster, status cluster.Status, group int) (nodes []*harness.Node) {
	for i, n := range c.Nodes {
		if status.Metadata.Replicas[i].Voter && !slices.Contains(c.Holders(group), n) {
			nodes = append(nodes, n)
		}
	}
	return nodes
}
