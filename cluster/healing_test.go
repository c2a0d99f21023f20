package cluster

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/cluster/internal/replica"
	"github.com/raftmq/raftmq/fsm"
)

func (n *testNode) serverID(group int) string { return string(n.groups.All()[group].replica().ID()) }

// ruinRaftFiles overwrites the start of everything that a group keeps for Raft.
func (n *testNode) ruinRaftFiles(group int) {
	root := filepath.Join(n.DataDir, "groups", fmt.Sprint(group), "raft")
	require.NoError(n.t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		return os.WriteFile(path, []byte("this is not what was written here"), 0o600)
	}))
}

func TestAnEmptiedNodeReturnsAsANewServer(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3)
	nodes[0].write("before")
	former := nodes[0].serverID(0)
	nodes[0].wipe()
	nodes[1].write("meanwhile")
	start(nodes[0])
	settle(nodes...)
	require.NotEqual(t, former, nodes[0].serverID(0))
	requireFacts(nodes, "before", "meanwhile")
	awaitLeaders(nodes, 1, 1, 1)

	nodes[1].stop()
	nodes[0].write("its vote counts")
}

func TestEmptiedNodesNeitherFoundAgainNorOutvoteTheSurvivor(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3, oneGroup)
	nodes[0].write("before")
	id := nodes[0].Roster().ClusterID
	stop(nodes...)
	nodes[0].wipe()
	nodes[1].wipe()
	nodes[0].launch()
	nodes[1].launch()
	nodes[0].awaitLog("2 of 3 founders are here")
	nodes[2].launch()
	awaitStarted(nodes...)
	for _, n := range nodes {
		require.Equal(t, id, n.Roster().ClusterID)
		n.awaitLog("cut off")
	}
	require.ErrorIs(t, nodes[2].groups.All()[0].Barrier(t.Context()), replica.ErrUnavailable)
}

func TestALostOrDamagedGroupIsCopiedAgain(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3)
	nodes[0].write("before")
	n := nodes[1]
	former := []string{n.serverID(0), n.serverID(1), n.serverID(2)}
	n.stop()
	n.ruinRaftFiles(0)
	require.NoError(t, os.RemoveAll(filepath.Join(n.DataDir, "groups", "1")))
	start(n)
	settle(nodes...)
	requireFacts(nodes, "before")
	require.DirExists(t, filepath.Join(n.DataDir, "damaged", "0", "raft"))
	require.NotEqual(t, former[0], n.serverID(0))
	require.NotEqual(t, former[1], n.serverID(1))
	require.Equal(t, former[2], n.serverID(2))
}

func TestRecoveryStartsAGroupEmptyIfItsReplicaIsDamaged(t *testing.T) {
	t.Parallel()
	n := startCluster(t, 1, func(c *Config) { c.Groups = 2 })[0]
	n.write("before")
	n.stop()
	n.ruinRaftFiles(1)
	recovery, err := Recover(RecoveryTarget{DataDir: n.DataDir})
	require.NoError(t, err)
	require.Equal(t, []string{fsm.MetadataName, "", ""}, []string{recovery.Groups[0].Name, recovery.Groups[0].Note, recovery.Groups[1].Note})
	require.Contains(t, recovery.Groups[2].Note, "would start EMPTY")
	require.DirExists(t, filepath.Join(n.DataDir, "damaged", "1", "commitlog"))
	start(n)
	n.write("after")
	require.Equal(t, []int{2, 1}, []int{n.groups.All()[0].FSM().ConsumerGroupCount(), n.groups.All()[1].FSM().ConsumerGroupCount()})
}

func TestANodeAloneKeepsItsDamagedGroupAndRefusesToStart(t *testing.T) {
	t.Parallel()
	n := startCluster(t, 1)[0]
	n.stop()
	n.ruinRaftFiles(0)
	require.ErrorContains(t, n.refusal(), "no other node has a copy")
	require.NoDirExists(t, filepath.Join(n.DataDir, "damaged"))
}

func TestANodeWithoutAMajorityIsCutOffUntilItReturns(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3, oneGroup)
	awaitCutOff := func(want bool) {
		ctx := bounded(t)
		for changed := nodes[0].Changed(); nodes[0].members.CutOff() != want; changed = nodes[0].Changed() {
			select {
			case <-changed:
			case <-ctx.Done():
				t.Fatalf("CutOff never became %v", want)
			}
		}
	}
	stop(nodes[1:]...)
	awaitCutOff(true)
	status := nodes[0].Status(t.Context())
	require.Equal(t, StateUnreachable, status.Nodes[1].State)
	require.Empty(t, status.Groups[0].Leader)
	require.ErrorContains(t, nodes[0].operator().AddNode(t.Context(), "n1"), "cannot reach a majority")

	start(nodes[1])
	awaitCutOff(false)
	eventually(t, "n3 to be missed", func() error {
		if nodes[0].members.Peers()[2].Alive {
			return errors.New("it is alive")
		}
		return nil
	})
}

func TestRecoveryMakesANewClusterOfTheSurvivor(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3, func(c *Config) { c.Groups = 2 })
	nodes[0].write("before")
	requireFacts(nodes, "before")
	survivor, other := nodes[2], nodes[1]
	_, err := Recover(RecoveryTarget{DataDir: survivor.DataDir})
	require.ErrorContains(t, err, "in use by another raftmq process")
	stop(nodes...)

	plan, err := PlanRecovery(RecoveryTarget{DataDir: survivor.DataDir})
	require.NoError(t, err)
	require.Empty(t, plan.NewID)
	require.Equal(t, []string{"n1", "n2"}, plan.Abandoned)
	done, err := Recover(RecoveryTarget{DataDir: survivor.DataDir})
	require.NoError(t, err)
	require.Equal(t, plan.FormerID, done.FormerID)
	require.Positive(t, plan.Groups[1].LastIndex)

	start(survivor)
	settle(survivor)
	require.Equal(t, done.NewID, survivor.Roster().ClusterID)
	require.ErrorContains(t, other.refusal(), "it belongs to another cluster")
	other.wipe()
	other.launch()
	require.NoError(t, survivor.operator().AddNode(bounded(t), "n2"))
	awaitStarted(other)
	requireFacts([]*testNode{survivor, other}, "before")
}
