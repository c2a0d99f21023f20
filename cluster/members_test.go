package cluster

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/cluster/internal/gossip"
	"github.com/raftmq/raftmq/fsm"
)

// awaitRefusal requires that change is refused, and repeats it until it gives the reason. On a busy
// machine a working node may answer too late to be counted.
func awaitRefusal(t *testing.T, reason string, change func() error) {
	t.Helper()
	eventually(t, "the refusal "+reason, func() error {
		err := change()
		require.Error(t, err)
		if strings.Contains(err.Error(), reason) {
			return nil
		}
		return err
	})
}

func (n *testNode) awaitRemoved() {
	select {
	case <-n.Done():
	case <-bounded(n.t).Done():
	}
	require.ErrorIs(n.t, n.Err(), ErrRemoved)
	n.stop()
}

func TestGrowToFiveAndShrinkToOne(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 1, func(c *Config) { c.Groups = 2 })
	facts := []string{"at 1"}
	nodes[0].write(facts[0])
	for len(nodes) < 5 {
		n := newNode(t, fmt.Sprintf("n%d", len(nodes)+1), nodes...)
		n.launch()
		require.NoError(t, nodes[len(nodes)-1].operator().AddNode(bounded(t), n.name()))
		awaitStarted(n)
		nodes, facts = append(nodes, n), append(facts, "added "+n.name())
		writeThrough(nodes, facts[len(facts)-1])
	}
	settle(nodes...)
	awaitLeaders(nodes, 0, 0, 0, 1, 1)

	for len(nodes) > 1 {
		// The oldest goes, asked through itself.
		require.NoError(t, nodes[0].operator().RemoveNode(bounded(t), nodes[0].name(), len(nodes)%2 == 0))
		nodes[0].awaitRemoved()
		nodes = nodes[1:]
		settle(nodes...)
	}
	require.ErrorContains(t, nodes[0].operator().RemoveNode(bounded(t), "n5", false), "n5 is the last node")
	nodes[0].stop()
	nodes[0].Join = nil
	start(nodes...)
	requireFacts(nodes, facts...)
}

func TestARemovedNodeStaysOutUntilItIsAddedAgain(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3, oneGroup)
	admin, ctx := nodes[0].operator(), bounded(t)
	nodes[2].stop()
	nodes[0].write("without n3")
	awaitRefusal(t, "without n2, broker-a would have 1 working voters of 2, and a majority is 2; n3 does not count",
		func() error { return admin.RemoveNode(ctx, "n2", false) })
	_, err := admin.AddGroup(ctx, "")
	require.ErrorContains(t, err, "n3 does not answer")
	require.NoError(t, admin.RemoveNode(ctx, "n3", false))
	require.NoError(t, admin.RemoveNode(ctx, "n3", false), "a repeat changes nothing")
	settle(nodes[:2]...)

	nodes[2].launch()
	eventually(t, "n3 to wait until it is added", func() error {
		if len(nodes[2].started) > 0 { // nobody answered in time, so it started on its old roster
			awaitStarted(nodes[2])
			nodes[2].awaitRemoved()
			nodes[2].launch()
		}
		if !strings.Contains(nodes[2].logText(), "n3 was removed from the cluster of n1, n2") {
			return errors.New("it has not said so")
		}
		return nil
	})
	require.NoError(t, admin.AddNode(ctx, "n3"))
	awaitStarted(nodes[2])
	settle(nodes...)
	requireFacts(nodes, "without n3")
}

func TestAnAddedGroupIsOnEveryNodeForGood(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3, oneGroup)
	admin, ctx := nodes[1].operator(), bounded(t)
	require.NoError(t, admin.Drain(ctx, "n3"), "which is then needed all the same")
	for _, names := range [][2]string{{"broker-c", "broker-c"}, {"", "broker-d"}} {
		name, err := admin.AddGroup(ctx, names[0])
		require.NoError(t, err)
		require.Equal(t, names[1], name)
	}
	require.NoError(t, admin.CancelDrain(ctx, "n3"))
	_, err := admin.AddGroup(ctx, "broker-a")
	require.ErrorContains(t, err, `already a group "broker-a"`)
	_, err = admin.AddGroup(ctx, "../x")
	require.ErrorContains(t, err, "is no broker name")
	awaitLeaders(nodes, 1, 1, 1)
	nodes[0].write("in three groups")

	stop(nodes...)
	nodes[2].wipe()
	start(nodes...)
	settle(nodes...)
	require.Len(t, nodes[2].groups.All(), 3)
	requireFacts(nodes, "in three groups")
	upgrade, err := nodes[2].operator().Upgrade(ctx)
	require.NoError(t, err)
	require.Equal(t, Upgrade{From: fsm.Level, To: fsm.Level}, upgrade)
}

func TestAdmissionNamesItsObstacle(t *testing.T) {
	running := func(string) ([]gossip.Member, error) { return []gossip.Member{{Info: gossip.Info{Level: 1}}}, nil }
	unseen := func(string) ([]gossip.Member, error) { return nil, errors.New("unseen") }
	require.ErrorContains(t, admitNode(&fsm.Roster{}, "n2", unseen), "first start it with --id n2")
	require.ErrorContains(t, admitNode(&fsm.Roster{Level: 2}, "n2", running), "run a newer raftmq there")
	current := func(string) ([]gossip.Member, error) { return []gossip.Member{{Info: gossip.Info{Level: 2}}}, nil }
	require.ErrorIs(t, admitNode(&fsm.Roster{Level: 2, Metadata: fsm.RosterGroup{Name: fsm.MetadataName}, Migrating: true}, "n2", current), fsm.ErrMetadataMoved)
	require.ErrorContains(t, admitNode(&fsm.Roster{Nodes: make([]fsm.RosterNode, MaxNodes)}, "n2", running), "at most 64 nodes")
	require.ErrorContains(t, admitNode(&fsm.Roster{Nodes: []fsm.RosterNode{{Name: "n2", Leaving: true}}}, "n2", running), "is being removed")
	require.ErrorContains(t, checkLimit(fsm.Roster{Level: 2, Metadata: fsm.RosterGroup{Name: fsm.MetadataName}}, MaxGroups, MaxGroups, "groups"), "at most 256 groups")
	require.ErrorContains(t, checkLimit(fsm.Roster{Level: 1}, 16, MaxGroups, "groups"), "16 groups")
}
