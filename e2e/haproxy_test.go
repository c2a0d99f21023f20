//go:build haproxy && unix

package e2e

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/goclient"
	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/internal/freeport"
	"github.com/raftmq/raftmq/internal/protocol"
)

// balancedQueues is two in each of three groups.
const balancedQueues = 6

func portOf(address string) int { return int(netip.MustParseAddrPort(address).Port()) }

// behindHAProxy starts three nodes that advertise a balancer, and returns its name-server address.
// The balancer runs deploy/haproxy.cfg, with nothing changed but its addresses.
func behindHAProxy(t *testing.T) (*harness.Cluster, []string) {
	c := harness.New(t, harness.Options{})
	gap := portOf(c.Nodes[0].BrokerAddr(0)) - portOf(c.Nodes[0].NameServerAddr())
	front := freeport.Block(t, gap+21)
	nameServer := fmt.Sprint("127.0.0.1:", front)
	moves := []string{
		"bind 10.0.0.10:9876", "bind " + nameServer,
		"bind 10.0.0.10:10909-10931", fmt.Sprintf("bind 127.0.0.1:%d-%d", front+gap-2, front+gap+20),
	}
	for i, n := range c.Nodes {
		n.Flags = append(n.Flags, "--advertise", fmt.Sprintf("%s:%d", nameServer, front+gap), "--topics", "orders:2")
		moves = append(moves, fmt.Sprintf("10.0.0.%d port 9880", 11+i),
			fmt.Sprintf("127.0.0.1:%+d port %d", portOf(n.NameServerAddr())-front, portOf(n.HTTPAddr())))
	}
	shipped, err := os.ReadFile(filepath.Join(harness.Root(), "deploy", "haproxy.cfg"))
	require.NoError(t, err)
	moved := strings.NewReplacer(moves...).Replace(string(shipped))
	require.NotRegexp(t, `(?m)^[^#\n]*10\.0\.0\.`, moved, "an address was not moved to loopback")
	file := filepath.Join(t.TempDir(), "haproxy.cfg")
	require.NoError(t, os.WriteFile(file, []byte(moved), 0o600))

	c.Start()
	haproxy := harness.Command(t, "haproxy", "-db", "-f", file)
	haproxy.Stderr = t.Output()
	require.NoError(t, haproxy.Start())
	t.Cleanup(func() {
		_ = haproxy.Process.Kill()
		_ = haproxy.Wait()
	})
	harness.Eventually(t, "haproxy to listen", func() error {
		conn, err := net.Dial("tcp", nameServer)
		if err == nil {
			err = conn.Close()
		}
		return err
	})
	return c, []string{nameServer}
}

// awaitEveryQueue waits until each of the topic's queues has acknowledged some sends since a
// moment, and returns the longest time for which one of them acknowledged none.
func awaitEveryQueue(t *testing.T, load *goclient.Load, since time.Time) (longestGap time.Duration) {
	harness.Eventually(t, "sends to every queue", func() error {
		acks, last := map[protocol.Queue]int{}, map[protocol.Queue]time.Time{}
		for _, ack := range load.Acks() {
			if ack.At.After(since) {
				longestGap = max(longestGap, ack.At.Sub(cmp.Or(last[ack.Queue], since)))
				acks[ack.Queue], last[ack.Queue] = acks[ack.Queue]+1, ack.At
			}
		}
		if len(acks) < balancedQueues || slices.Min(slices.Collect(maps.Values(acks))) < 20 {
			return fmt.Errorf("so far: %v", acks)
		}
		return nil
	})
	return longestGap
}

// Every route names the balancer, so no refresh can be what lets these sends go on.
// Each node takes its turn, since the balancer decides which of them have the client's connections.
func TestKeyedSendsResumeBehindHAProxy(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]struct{ inflict, undo func(*harness.Node) }{
		"killed": {(*harness.Node).Kill, (*harness.Node).Start},
		"silent": {(*harness.Node).Pause, (*harness.Node).Resume},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, nameServers := behindHAProxy(t)
			load := goclient.StartLoad(t, nameServers, goclient.LoadOptions{Topic: "orders", Keyed: true})
			for _, n := range c.Nodes {
				awaitEveryQueue(t, load, time.Now())
				began, failed := time.Now(), len(load.Failures())
				fault.inflict(n)
				gap := awaitEveryQueue(t, load, began)
				t.Logf("%s %s: a queue waited %v at most, and %d sends failed",
					n.Name, name, gap.Round(10*time.Millisecond), len(load.Failures())-failed)
				fault.undo(n)
				out, err := harness.CLI(t, "status", "-n", n.NameServerAddr(), "--wait", "100s")
				require.NoError(t, err, out)
			}
			load.Stop()
			load.RequireStored(c.Nodes...)
			load.RequireConsumed(nameServers)
		})
	}
}

func TestRollingRestartFailsNoSendBehindHAProxy(t *testing.T) {
	t.Parallel()
	c, nameServers := behindHAProxy(t)
	requireNoSendFails(t, c, nameServers, func() { rollingRestart(t, c) })
}
