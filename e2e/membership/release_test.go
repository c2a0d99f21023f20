//go:build heavy

package membership

import (
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/goclient"
	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/fsm"
)

// mixed is a cluster whose nodes run either binary.
type mixed struct {
	*harness.Cluster
	t      *testing.T
	secret string
	load   *goclient.Load
	state  *state
}

// manage runs a command with the node's own binary, again while it is refused.
func (m *mixed) manage(n *harness.Node, args ...string) (output string) {
	m.t.Helper()
	harness.Eventually(m.t, fmt.Sprint(args), func() (err error) {
		if output, err = harness.Run(m.t, n.Binary, append(args, "--node", n.PeerAddr(), "--secret-file", m.secret)...); err != nil {
			require.NotRegexp(m.t, "differs|damaged", output)
			return fmt.Errorf("%w: %s", err, output)
		}
		return nil
	})
	return output
}

// swap restarts a node on a binary, and has it lead. With far, it stays down until it needs a snapshot.
func (m *mixed) swap(n *harness.Node, binary string, far bool) {
	other := m.Others(n)[0]
	m.state.renew(other)
	n.Stop()
	if m.AwaitLeaders(); far {
		m.outrun(other)
	}
	n.Binary = binary
	n.Start()
	m.AwaitHealthy()
	if far {
		require.Positive(m.t, n.Replica(0).SnapshotsInstalled)
	}
	m.manage(n, "leader", "transfer", m.Groups()[0], n.Name)
	m.state.requireRenewed(n)
	m.requireAll(n)
}

// outrun has the first group's live replicas checkpoint so often that they drop the log that they hold now.
func (m *mixed) outrun(n *harness.Node) {
	for range 4 {
		for _, live := range m.Live() {
			for last := live.Replica(0).LastIndex; live.Replica(0).CheckpointIndex <= last; {
				for range 8 {
					n.Broker(0).Ask(harness.SendRequest("brief", 0, "", strings.Repeat("x", 32<<10)))
				}
			}
		}
	}
}

func (m *mixed) requireAll(n *harness.Node) {
	m.load.AwaitMore(50)
	m.load.RequireStored(n)
	m.state.require(n)
	require.Len(m.t, regexp.MustCompile(`broker-. .*n1,n2,n3`).FindAllString(m.manage(n, "verify"), -1), 2)
}

// requireEveryTable fails if a checkpoint of the release has a table that is empty, or that no check covers.
func requireEveryTable(t *testing.T, n *harness.Node, covered []string) {
	dump, err := harness.Run(t, n.Binary, "dump", filepath.Join(n.GroupDir(0), "raft", "checkpoint"))
	require.NoError(t, err, dump)
	var tables []string
	for _, row := range regexp.MustCompile(`table name="(.*)" bytes=(\d+)`).FindAllStringSubmatch(dump, -1) {
		if name, size := row[1], row[2]; name != "level" {
			require.Greater(t, len(size), 1, "table %s has only %s bytes", name, size)
			tables = append(tables, name)
		}
	}
	require.Subset(t, covered, tables)
	require.NotEmpty(t, tables)
}

func TestReleaseIsUpgradedRolledBackAndRestored(t *testing.T) {
	t.Parallel()
	released, current, secret := harness.Release(t), harness.Binary(t), harness.NewKeys(t).Secret
	flags := strings.Fields("--segment-size 256KiB --checkpoint-size 1MiB --max-message-size 64KiB --transaction-timeout 1h --secret-file " + secret)
	m := &mixed{Cluster: harness.New(t, harness.Options{Groups: 1, Flags: flags}), t: t, secret: secret}
	n1, n2, n3 := m.Nodes[0], m.Nodes[1], m.Nodes[2]
	for _, n := range m.Nodes {
		n.Binary = released
	}
	m.Start()
	m.manage(n1, "cluster", "add-group")
	awaitLevel(m.Cluster, harness.ReleaseLevel)
	m.AwaitHealthy()
	m.CreateTopic("load", 2)
	m.state = fillState(t, n1, secret)
	m.load = goclient.StartLoad(t, m.NameServers(), goclient.LoadOptions{Topic: "load", Senders: 2})
	backedUp := goclient.StartLoad(t, m.NameServers(), goclient.LoadOptions{Topic: "load", Count: 300, Size: 2000})
	backedUp.Await(300)
	m.state.renew(n1)
	m.outrun(n1)
	requireEveryTable(t, n1, slices.AppendSeq([]string{"members", "locks", "roster"}, maps.Keys(m.state.checks)))
	m.requireAll(n1)
	backup, stageOfBackup := filepath.Join(t.TempDir(), "backup"), m.state.stage
	m.manage(n2, "backup", backup)

	t.Log("upgrading")
	m.swap(n1, current, true)
	m.swap(n2, current, false)
	refusal, err := n1.Admin("cluster", "upgrade", "--secret-file", secret)
	require.Error(t, err)
	require.Contains(t, refusal, fmt.Sprintf("but n3 only %d", harness.ReleaseLevel))
	m.swap(n3, current, true)

	t.Log("rolling back")
	m.swap(n1, released, true)
	m.swap(n3, released, false)
	m.swap(n2, released, false)
	awaitLevel(m.Cluster, harness.ReleaseLevel)

	t.Log("upgrading again")
	for _, n := range m.Nodes {
		m.swap(n, current, false)
	}
	m.state.renew(n1)
	require.Contains(t, m.manage(n2, "cluster", "upgrade"), fmt.Sprintf("from %d to %d", harness.ReleaseLevel, fsm.Level))
	awaitLevel(m.Cluster, fsm.Level)
	m.state.requireRenewed(n2)
	m.requireAll(n2)

	t.Log("trying the release once more")
	n3.Stop()
	n3.Binary = released
	requireNoStart(t, n3, "it has format version 2 and this raftmq reads 1")
	n3.Binary = current
	n3.Start()
	m.AwaitHealthy()
	m.requireAll(n3)
	m.load.Stop()
	m.load.RequireStored(m.Nodes...)
	m.RequireIdenticalReplicas()
	for _, n := range m.Nodes {
		require.NotRegexp(t, "damage|repaired|rebuilding", n.Log())
	}

	t.Log("restoring")
	fresh := harness.New(t, harness.Options{Nodes: 1, Flags: flags})
	n := fresh.Nodes[0]
	output, err := harness.CLI(t, "restore", backup, "--data", n.Dir, "--id", n.Name)
	require.NoError(t, err, output)
	n.Binary = current
	n.Start()
	awaitLevel(fresh, harness.ReleaseLevel)
	m.state.stage = stageOfBackup
	for _, step := range [][]string{{"verify"}, {"cluster", "upgrade"}, {"verify"}} {
		backedUp.RequireStored(n)
		m.state.require(n)
		m.manage(n, step...)
	}
	awaitLevel(fresh, fsm.Level)
}

func TestReleaseKeepsAllItsCopiesUntilReplicasIsLowered(t *testing.T) {
	t.Parallel()
	c := harness.New(t, harness.Options{Nodes: 4, Flags: []string{"--topics", "load"}})
	for _, n := range c.Nodes {
		n.Binary = harness.Release(t)
	}
	c.Start()
	load := goclient.StartLoad(t, c.NameServers(), goclient.LoadOptions{Topic: "load", Senders: 2})
	for _, n := range c.Nodes {
		load.AwaitMore(50)
		n.Stop()
		n.Binary = harness.Binary(t)
		n.Start()
		c.AwaitHealthy()
	}
	first, absent := c.Nodes[0], c.Nodes[3]
	output, _ := harness.CLI(t, "topic", "create", "early", "--broker", "broker-a", "-n", first.NameServerAddr())
	require.Contains(t, output, "cluster upgrade")
	failures := len(load.Failures())
	output, err := first.Admin("cluster", "upgrade")
	require.NoError(t, err, output)
	require.Equal(t, 4, c.AwaitPlaced().Replicas)
	for group := range 4 {
		require.Len(t, c.Holders(group), 4)
	}
	load.AwaitMore(50)
	require.Len(t, load.Failures(), failures, "sends go on while the metadata moves")

	absent.Stop()
	output, err = harness.CLI(t, "config", "set", "replicas", "3", "-n", first.NameServerAddr())
	require.NoError(t, err, output)
	c.AwaitPlaced()
	absent.Start()
	c.AwaitHealthy()
	c.AwaitPlaced()
	for _, n := range c.AwaitHealthy().Nodes {
		require.Len(t, n.Holds, 3)
	}
	load.Stop()
	load.RequireStored(c.Nodes...)
	c.RequireIdenticalReplicas()
}
