package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/cluster"
	"github.com/raftmq/raftmq/server/config"
	"github.com/raftmq/raftmq/server/servertest"
)

// configFile writes the ports and directory of s, and more lines, as a file for --config.
func configFile(t *testing.T, s config.Settings, more string) string {
	file := filepath.Join(t.TempDir(), "raftmq.yaml")
	yaml := fmt.Sprintf("data: %q\nnamesrv-port: %d\nbroker-port: %d\npeer-port: %d\ngossip-port: %d\nhttp-port: %d\n%s",
		s.DataDir, s.NameServerPort, s.BrokerPort, s.PeerPort, s.GossipPort, s.HTTPPort, more)
	require.NoError(t, os.WriteFile(file, []byte(yaml), 0o600))
	return file
}

func TestServeSaysWhereItIsAndKeepsMessagesOverARestart(t *testing.T) {
	t.Parallel()
	s := servertest.Settings(t)
	secret := config.NewSecret()
	file := configFile(t, s, "cluster-name: Shop\nbroker-names: [east]\nlog-level: debug\nsecret: "+secret)
	nameServer := config.HostPort(s.Bind, s.NameServerPort)

	first := begin(t, "", "serve", "--config", file)
	first.stderr.await(t, "msg=ready namesrv="+nameServer)
	require.Contains(t, run(t, exitOK, "send", "orders", "kept", "-n", nameServer), "to east/")
	first.interrupt()
	first.expect(t, exitOK)
	require.Contains(t, first.stderr.String(), "msg=stopped")
	require.NotContains(t, first.stderr.String(), secret)

	second := begin(t, "", "serve", "--config", file, "--log-format", "json")
	require.Equal(t, "ready\n", run(t, exitOK, "probe", "--ready", "--config", file, "--wait", "1m"))
	second.stderr.await(t, `"msg":"ready"`)
	require.Equal(t, "kept\n", run(t, exitOK, "consume", "orders", "--raw", "-n", nameServer))
	require.Contains(t, run(t, exitOK, "status", "-n", nameServer, "--wait", "1m"), "Cluster Shop")
}

func TestNodeThatWaitsForPeersIsAliveNotReadyAndStopsCleanly(t *testing.T) {
	t.Parallel()
	s := servertest.ClusterSettings(t, 3)[0]
	file := configFile(t, s, "expect: 3\njoin: "+s.Join[1])
	node := begin(t, "", "serve", "--config", file)
	require.Equal(t, "ok\n", run(t, exitOK, "probe", "--wait", "1m", config.HostPort(s.Bind, s.HTTPPort)))
	require.Contains(t, run(t, exitFailed, "probe", "--ready", "--config", file), "503: starting")
	node.interrupt()
	node.expect(t, exitOK)
}

func TestStatusNamesTheNodeThatIsMissing(t *testing.T) {
	t.Parallel()
	nodes := servertest.StartAll(t, servertest.ClusterSettings(t, 3))
	both := nodes[0].NameServer + ";" + nodes[1].NameServer
	table := run(t, exitOK, "status", "-n", both, "--wait", "1m")
	require.Regexp(t, `(?m)^n3 +ready +127.0.0.1:\d+`, table)
	require.Regexp(t, `(?m)^broker-c +n\d +leader`, table)

	require.NoError(t, nodes[0].Stop())
	degraded := begin(t, "", "status", "-n", both, "--json")
	require.Contains(t, degraded.expect(t, exitUnhealthy), "n1: unreachable")
	var status cluster.Status
	require.NoError(t, json.Unmarshal([]byte(degraded.stdout.String()), &status))
	require.Equal(t, "n2", status.Node)
}
