//go:build unix

package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/goclient"
	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/internal/freeport"
	"github.com/raftmq/raftmq/server/config"
)

// operatorScript is a running script from scripts/, which uses the binary under test.
type operatorScript struct {
	*exec.Cmd
	t       *testing.T
	logFile string
}

func startScript(t *testing.T, env []string, name string, args ...string) *operatorScript {
	s := &operatorScript{Cmd: harness.Command(t, filepath.Join(harness.Root(), "scripts", name), args...), t: t}
	s.logFile = filepath.Join(t.TempDir(), "output")
	log, err := os.Create(s.logFile)
	require.NoError(t, err)
	defer log.Close()
	s.Env = append(append(s.Env, env...), "RAFTMQ="+harness.Binary(t))
	s.Stdout, s.Stderr = log, log
	require.NoError(t, s.Start())
	return s
}

func (s *operatorScript) output() string {
	text, _ := os.ReadFile(s.logFile) // startScript made it
	return string(text)
}

// await returns the last group of the first match in the script's output.
func (s *operatorScript) await(pattern string) string {
	s.t.Helper()
	var match []string
	harness.Eventually(s.t, pattern, func() error {
		if match = regexp.MustCompile(pattern).FindStringSubmatch(s.output()); match == nil {
			return errors.New(s.output())
		}
		return nil
	})
	return match[len(match)-1]
}

func TestLocalClusterScriptKeepsItsDataAndStopsItsNodes(t *testing.T) {
	t.Parallel()
	first := freeport.Block(t, 240)
	env := []string{"DATA=" + t.TempDir(), fmt.Sprint("NAMESRV_PORT=", first+6), fmt.Sprint("GRPC_PORT=", first+50), fmt.Sprint("BROKER_PORT=", first+16)}
	for _, want := range []string{"hello\n", "hello\nhello\n"} {
		script := startScript(t, env, "local-cluster.sh", "--topics", "orders")
		nameServers := script.await(`NAMESRV_ADDR='(.*)'`)
		out, err := harness.CLI(t, "send", "orders", "hello", "-n", nameServers)
		require.NoError(t, err, out)
		out, _ = harness.CLI(t, "consume", "orders", "--raw", "-n", nameServers)
		require.Equal(t, want, out)

		require.NoError(t, script.Process.Signal(syscall.SIGTERM))
		require.NoError(t, script.Wait(), script.output())
		out, _ = harness.CLI(t, "status", "-n", nameServers)
		require.Equal(t, 3, strings.Count(out, "cannot connect"), out)
	}
}

// rollingRestart runs the script, and restarts each node when its command asks for that.
func rollingRestart(t *testing.T, c *harness.Cluster, env ...string) {
	env = append(env, "NAMESRV_ADDR="+strings.Join(c.NameServers(), ";"))
	script := startScript(t, env, "rolling-restart.sh", "echo", "please restart {}")
	for _, n := range c.Nodes {
		script.await("please restart " + n.Name)
		n.Stop()
		n.Start()
	}
	require.NoError(t, script.Wait(), script.output())
	require.Equal(t, len(c.Nodes), strings.Count(script.output(), "has caught up"))
}

// requireNoSendFails runs plain and keyed sends, and a consumer, across a disturbance.
func requireNoSendFails(t *testing.T, c *harness.Cluster, nameServers []string, options goclient.LoadOptions, disturb func()) {
	consumer := goclient.Consume(t, nameServers, goclient.Subscription{Group: "readers", Topic: "orders"})
	var loads []*goclient.Load
	options.Topic, options.Senders, options.Pause = "orders", 2, 20*time.Millisecond
	for _, options.Keyed = range []bool{false, true} {
		load := goclient.StartLoad(t, nameServers, options)
		load.Await(100)
		loads = append(loads, load)
	}
	disturb()
	for _, load := range loads {
		load.AwaitMore(100)
		load.Stop()
		require.Empty(t, load.Failures())
	}
	for _, load := range loads {
		load.RequireStored(c.Nodes...)
		consumer.Await(load.Bodies()...)
	}
}

// Each drain of a node that has clients waits out their routes. With one group, only two nodes have any.
func TestRollingRestartFailsNoSend(t *testing.T) {
	t.Parallel()
	secret := config.NewSecret()
	c := harness.Start(t, harness.Options{Groups: 1, Flags: []string{"--topics", "orders", "--secret", secret}})
	requireNoSendFails(t, c, c.NameServers(), goclient.LoadOptions{NoRetry: true}, func() { rollingRestart(t, c, "RAFTMQ_SECRET="+secret) })
}

func TestRollingRestartStopsAtTheFirstTrouble(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Groups: 1})
	env := []string{"NAMESRV_ADDR=" + strings.Join(c.NameServers(), ";"), "WAIT=1s"}

	idle := startScript(t, env, "rolling-restart.sh", "echo", "not restarting {}")
	require.Error(t, idle.Wait())
	require.Contains(t, idle.output(), "Stopped at n1")
	require.NotContains(t, idle.output(), "not restarting n2")

	c.Nodes[0].Kill()
	degraded := startScript(t, env, "rolling-restart.sh", "echo", "restarting {}")
	require.Error(t, degraded.Wait())
	require.Contains(t, degraded.output(), "n1: unreachable")
	require.NotContains(t, degraded.output(), "Draining")
}
