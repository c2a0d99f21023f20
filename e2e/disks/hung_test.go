//go:build root && linux

package disks

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/cluster"
	"github.com/raftmq/raftmq/e2e/internal/goclient"
	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/internal/protocol"
)

// freeze makes every write to the image wait, until thaw is called or the test ends.
func (i *image) freeze() (thaw func()) {
	var mounted, holder syscall.Stat_t
	require.NoError(i.t, syscall.Stat(i.mount, &mounted))
	require.NoError(i.t, syscall.Stat(i.file, &holder))
	require.NotEqual(i.t, holder.Dev, mounted.Dev, "the image is not mounted, and fsfreeze would take the machine's disk")
	i.run("fsfreeze", "--freeze", i.mount)
	thaw = sync.OnceFunc(func() { i.run("fsfreeze", "--unfreeze", i.mount) })
	i.t.Cleanup(thaw)
	return thaw
}

func get(t *testing.T, n *harness.Node, path string) (code int, body string) {
	response, err := (&http.Client{Timeout: harness.Patience}).Get("http://" + n.HTTPAddr() + path)
	require.NoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(text)
}

// awaitReplaced waits until a node is reported as hung, and others lead every group.
func awaitReplaced(t *testing.T, c *harness.Cluster, hung *harness.Node) {
	t.Helper()
	harness.Eventually(t, "new leaders", func() error {
		status, err := c.Others(hung)[0].Status()
		if err != nil {
			return err
		}
		node := status.Nodes[slices.Index(c.Nodes, hung)]
		if node.State != cluster.StateImpaired || slices.ContainsFunc(status.Groups, func(g cluster.GroupStatus) bool {
			return g.Leader == "" || g.Leader == hung.Name
		}) {
			return fmt.Errorf("%+v", status.Nodes)
		}
		return nil
	})
}

// awaitSend opens a new connection for each attempt, since a node closes them when its disk begins to hang.
func awaitSend(t *testing.T, n *harness.Node, group int) {
	t.Helper()
	harness.Eventually(t, "a send through "+n.Name, func() error {
		response, err := harness.Dial(t, n.BrokerAddr(group)).Try(harness.SendRequest("t", 0, "", "probe"))
		if err == nil && response.Code != protocol.Success {
			err = fmt.Errorf("code %d: %s", response.Code, response.Remark)
		}
		return err
	})
}

func TestImageThatHangsUnderALeaderStopsNothing(t *testing.T) {
	t.Parallel()
	c := harness.New(t, harness.Options{Groups: 3, Flags: []string{"--topics", "t:1,load:2", "--min-free-disk", "16MiB"}})
	disk, hung, others := newImage(t, "512M"), c.Nodes[0], c.Nodes[1:]
	hung.Dir = filepath.Join(disk.mount, "data")
	c.Start()
	c.MakeLeader(0, hung)
	// Its routes name the hung node, and a keyed send cannot be retried in another group.
	load := goclient.StartLoad(t, c.NameServers(), goclient.LoadOptions{Topic: "load", Keyed: true})
	load.Await(200)

	thaw := disk.freeze()
	frozen := time.Now()
	awaitReplaced(t, c, hung)
	t.Logf("new leaders after %v", time.Since(frozen))
	t.Logf("the longest gap between a queue's acknowledgements was %v", load.AwaitQueues(6, time.Now()))
	code, body := get(t, hung, "/readyz")
	require.Equal(t, http.StatusServiceUnavailable, code)
	require.Contains(t, body, "its disk hangs")
	for _, n := range c.Nodes {
		output, err := harness.CLI(t, "status", "-n", n.NameServerAddr())
		require.Error(t, err)
		require.Contains(t, output, "n1: impaired (its disk hangs")
	}
	harness.Eventually(t, "gossip to take the node out of routes", func() error {
		if route, ok := others[0].NameServer().Route("t"); !ok || strings.Contains(fmt.Sprint(route), hung.BrokerAddr(0)) {
			return fmt.Errorf("the route is %v", route)
		}
		return nil
	})
	refusal := harness.Dial(t, hung.BrokerAddr(0)).Ask(harness.PullRequest("t", 0, 0, nil))
	require.Contains(t, refusal.Remark, "the disk of node n1 hangs")

	for _, n := range others {
		output, err := hung.Admin("leader", "transfer", "broker-a", n.Name)
		require.NoError(t, err, output)
	}
	output, _ := others[0].Admin("leader", "transfer", "broker-a", hung.Name)
	require.Contains(t, output, "its disk hangs")
	output, _ = harness.CLI(t, "topic", "create", "made", "-n", hung.NameServerAddr())
	require.Contains(t, output, "nothing was changed: the disk of node n1 hangs")
	output, err := harness.CLI(t, "topic", "create", "made", "-n", hung.NameServerAddr()+";"+others[0].NameServerAddr())
	require.NoError(t, err, "the next name server is asked: %s", output)
	for _, step := range [][]string{{"node", "drain", hung.Name}, {"node", "drain", hung.Name, "--cancel"}} {
		output, err := hung.Admin(step...)
		require.NoError(t, err, output)
	}
	load.AwaitQueues(6, time.Now())

	thaw()
	hung.AwaitReady()
	c.AwaitHealthy()
	load.Stop()
	t.Logf("%d sends were acknowledged, and %d failed", len(load.Acks()), len(load.Failures()))
	load.RequireStored(c.Nodes...)
	c.RequireIdenticalReplicas()
}

// The CommitLog has an image of its own here, so that the hang surely catches an entry that is being applied.
func TestImageThatHangsInTheMiddleOfAnEntryBlocksNoReport(t *testing.T) {
	c := prepare(t, "--min-free-disk", "16MiB")
	disk, messages, hung := newImage(t, "128M"), newImage(t, "64M"), c.Nodes[0]
	hung.Dir = filepath.Join(disk.mount, "data")
	c.Start()
	awaitSend(t, hung, 0)
	hung.Stop()
	commitLog, moved := filepath.Join(hung.GroupDir(0), "commitlog"), filepath.Join(messages.mount, "commitlog")
	disk.run("mv", commitLog, moved)
	require.NoError(t, os.Symlink(moved, commitLog))
	hung.Start()
	c.MakeLeader(0, hung)
	awaitSend(t, hung, 0)

	thawMessages := messages.freeze()
	awaitSend(t, c.Nodes[1], 0)
	thaw := disk.freeze()
	awaitReplaced(t, c, hung)
	awaitSend(t, hung, 0)
	output, _ := harness.CLI(t, "status", "-n", hung.NameServerAddr())
	require.Contains(t, output, "n1: impaired (its disk hangs")
	_, body := get(t, hung, "/metrics")
	require.Contains(t, body, "raftmq_node_impaired 1")
	_, body = get(t, hung, "/api/v1/topics")
	require.Contains(t, body, "hangs")
	output, err := hung.Admin("node", "drain", hung.Name)
	require.NoError(t, err, output)

	thawMessages()
	thaw()
	output, err = hung.Admin("node", "drain", hung.Name, "--cancel")
	require.NoError(t, err, output)
	c.AwaitHealthy()
	awaitVerified(t, c)
}
