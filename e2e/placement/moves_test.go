//go:build heavy

package placement

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/cluster"
	"github.com/raftmq/raftmq/e2e/internal/goclient"
	"github.com/raftmq/raftmq/e2e/internal/harness"
)

// requireLevel goes by the nodes' files. It returns the most that one holds.
func requireLevel(t *testing.T, c *harness.Cluster) int64 {
	c.AwaitPlaced()
	var sizes []int64
	harness.Eventually(t, "level disks", func() error { // a node deletes a replica a moment after its move has ended
		sizes = make([]int64, len(c.Nodes))
		for i, n := range c.Nodes {
			segments, _ := filepath.Glob(filepath.Join(n.Dir, "groups", "[0-9]*", "commitlog", "0*[0-9]"))
			sizes[i] = int64(len(segments))
		}
		if 100*slices.Max(sizes) > 115*slices.Min(sizes) {
			return fmt.Errorf("the nodes have %v segments", sizes)
		}
		return nil
	})
	c.AwaitStatus("level leaders", func(s cluster.Status) error {
		var leads []int
		for _, n := range s.Nodes {
			leads = append(leads, len(n.Leads))
		}
		if slices.Max(leads)-slices.Min(leads) > 1 {
			return fmt.Errorf("the nodes lead %v groups", leads)
		}
		return nil
	})
	t.Logf("%d nodes have %v segments", len(sizes), sizes)
	return slices.Max(sizes)
}

func TestGrowToNineAndShrinkToFourUnderLoad(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Groups: 12, Flags: small()})
	filled := fill(t, c, 4<<10)
	consumer := goclient.Consume(t, c.NameServers(), goclient.Subscription{Group: "readers", Topic: topic})
	loads := []*goclient.Load{
		trickle(t, c),
		goclient.StartLoad(t, c.NameServers(), goclient.LoadOptions{Topic: topic, Senders: 2, Pause: 20 * time.Millisecond, NoRetry: true}),
	}
	check := harness.StartCheck(t, c.NameServers(), []string{"--rate", "100"})
	check.AwaitMore(100)
	three := requireLevel(t, c)

	c.Grow(6)
	require.Less(t, 10*requireLevel(t, c), 4*three)
	c.Shrink(slices.Clone(c.Nodes[1:6])...) // the clients still know one name server
	requireLevel(t, c)

	for _, load := range loads {
		load.AwaitMore(100)
		load.Stop()
		require.Empty(t, load.Failures())
		t.Logf("the slowest of %d sends took %v", len(load.Acks()), load.Slowest())
	}
	check.RequirePass()
	for _, load := range append(loads, filled) {
		load.RequireStored(c.Nodes[0], c.Nodes[3])
		consumer.Await(load.Bodies()...)
	}
	require.NoError(t, consumer.Shutdown())
	manage(t, c.Nodes[1], "verify")
	c.RequireIdenticalReplicas()
}

func TestAMoveIsPlannedPausedAndResumedAcrossCrashes(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Groups: 2, Flags: small("--move-rate", "1MiB")})
	filled, operator := fill(t, c, 8<<10), c.Nodes[0]
	manage(t, operator, "cluster", "pause")
	joiner := c.Grow(1)[0]
	require.Regexp(t, `(?s)n4 +- +0 +0 B +1 +8\.\d MiB.*broker-. +n. to n4 +due, 8\.\d MiB +\S+ .*Moves are paused.*Advice: 6 replicas`, manage(t, operator, "cluster", "plan"))
	require.Contains(t, manage(t, operator, "node", "add", joiner.Name), "Advice: 6 replicas cannot be shared evenly by 4 nodes")
	require.Regexp(t, `broker-a +n1,n2,n3 +1 failure`, ask(t, operator, "status"))
	require.Subset(t, strings.Split(operator.Metrics(), "\n"), []string{"raftmq_moves_paused 1", "raftmq_groups_moving 0", "raftmq_metadata_has_leader 1"})
	plan, err := operator.Plan()
	require.NoError(t, err)
	require.Empty(t, plan.Underway)
	group := slices.Index(c.Groups(), plan.Moves[0].Group)
	require.NoDirExists(t, joiner.GroupDir(group))

	awaitCopied := func(least int64) (done int64) {
		c.AwaitStatus("the copy to go on", func(s cluster.Status) error {
			if move := s.Groups[group].Move; move != nil {
				done = move.DoneBytes
			}
			if done < least {
				return fmt.Errorf("%+v", s.Groups[group])
			}
			return nil
		})
		return done
	}
	began := time.Now()
	manage(t, operator, "cluster", "resume")
	done := awaitCopied(2 << 20)
	require.Greater(t, time.Since(began), time.Second, "move-rate")
	manage(t, operator, "cluster", "pause")
	for _, n := range c.Nodes {
		n.Kill()
	}
	c.Start()
	require.Regexp(t, `n. to n4 +paused`, manage(t, joiner, "cluster", "plan"))
	require.Len(t, c.Holders(group), 4)
	require.Contains(t, joiner.Metrics(), "\nraftmq_groups_moving 1\n")

	manage(t, operator, "cluster", "resume")
	awaitCopied(done + 1<<20)
	c.Leader(group).Kill()
	joiner.Kill()
	c.Start()
	c.AwaitPlaced()
	require.Contains(t, c.Holders(group), joiner)
	require.Len(t, c.Holders(group), 3)
	harness.Eventually(t, "the old replica to go", func() error {
		left, _ := fs.Glob(os.DirFS(c.Dir), fmt.Sprintf("*/*/%d", group))
		if len(left) != 3 {
			return errors.New(fmt.Sprint(left))
		}
		return nil
	})
	filled.RequireStored(c.Nodes...)
	c.RequireIdenticalReplicas()
}

func TestAGroupThatCanSurviveNoFailureIsCopiedAtFullSpeed(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 1, Groups: 1, Flags: small("--move-rate", "1MiB")})
	filled := fill(t, c, 64<<10) // two copies of which at that rate would outlast the harness's patience
	filled.RequireStored(c.Grow(2)...)
	require.Len(t, c.Holders(0), 3)
}

func TestANodeCanBeRemovedWhileAReplicaMovesToIt(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Groups: 2, Flags: small("--move-rate", "1MiB")})
	filled, operator := fill(t, c, 16<<10), c.Nodes[0]
	manage(t, operator, "cluster", "pause")
	joiner := c.Grow(1)[0]
	manage(t, operator, "cluster", "resume")
	joiner.AwaitLog("broker-")
	joiner.Kill()
	manage(t, operator, "node", "remove", joiner.Name)
	c.Nodes = c.Nodes[:3]
	c.AwaitPlaced()
	filled.RequireStored(operator)
}

func TestTheNumberOfReplicasFollowsItsSetting(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 6, Groups: 2, Flags: small()})
	filled, load := fill(t, c, 1<<10), trickle(t, c)
	for _, want := range []struct {
		setting            string
		replicas, survives int
	}{{"auto", 3, 1}, {"5", 5, 2}, {"all", 6, 2}, {"3", 3, 1}} {
		ask(t, c.Nodes[0], "config", "set", "replicas", want.setting)
		c.AwaitStatus("the replicas", func(s cluster.Status) error {
			for _, g := range s.Groups {
				if len(g.Replicas) != want.replicas || g.Survives != want.survives || g.Move != nil {
					return fmt.Errorf("with %s: %+v", want.setting, g)
				}
			}
			return nil
		})
	}
	load.Stop()
	require.Empty(t, load.Failures())
	load.RequireStored(c.Nodes[0])
	filled.RequireStored(c.Nodes[5])
}
