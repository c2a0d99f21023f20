//go:build root && linux

package faults

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/harness"
)

// lan is three hosts and a hub, each a network namespace of the test's own. Clients run on the hub.
type lan struct {
	t      *testing.T
	prefix string
}

const (
	hub    = 0
	secret = "the secret of the namespaces"
)

func hostAddress(host int) string { return fmt.Sprint("10.77.0.", 10+host) }

func (l lan) name(host int) string { return fmt.Sprint(l.prefix, host) }

func (l lan) on(host int) []string { return []string{"ip", "netns", "exec", l.name(host)} }

func (l lan) try(host int, args ...string) (string, error) {
	return harness.Run(l.t, "ip", append(l.on(host)[1:], args...)...)
}

func (l lan) ip(format string, args ...any) {
	l.t.Helper()
	output, err := harness.Run(l.t, "ip", strings.Fields(fmt.Sprintf(format, args...))...)
	require.NoError(l.t, err, output)
}

func newLAN(t *testing.T) lan {
	l := lan{t, fmt.Sprintf("raftmq-%d-", os.Getpid())}
	for host := range 4 {
		name := l.name(host)
		l.ip("netns add %s", name)
		t.Cleanup(func() { l.ip("netns delete %s", name) })
		if host == hub {
			l.ip("-n %s link add lan type bridge", name)
		} else {
			l.ip("-n %s link add lan type veth peer name to%d netns %s", name, host, l.name(hub))
			l.ip("-n %s link set to%d master lan up", l.name(hub), host)
		}
		l.ip("-n %s address add %s/24 dev lan", name, hostAddress(host))
		l.ip("-n %s link set lan up", name)
		l.ip("-n %s link set lo up", name)
	}
	return l
}

// drop makes a host's firewall discard what arrives from others.
func (l lan) drop(host int, from ...int) {
	l.t.Helper()
	rules := "flush ruleset; add table ip cut; add chain ip cut input { type filter hook input priority 0; };"
	for _, other := range from {
		rules += " add rule ip cut input ip saddr " + hostAddress(other) + " drop;"
	}
	output, err := l.try(host, "nft", rules)
	require.NoError(l.t, err, output)
}

// awaitStatus waits until a host's `raftmq status` succeeds, or with a node named, finds it unreachable.
func (l lan) awaitStatus(host int, unreachable string) {
	l.t.Helper()
	harness.Eventually(l.t, "the status", func() error {
		output, err := l.try(hub, harness.Binary(l.t), "status", "-n", hostAddress(host))
		if unreachable == "" && err == nil || unreachable != "" && strings.Contains(strings.Join(strings.Fields(output), " "), unreachable+" unreachable") {
			return nil
		}
		return fmt.Errorf("%v: %s", err, output)
	})
}

func TestNamespacesPartitionedByAFirewall(t *testing.T) {
	l, dir := newLAN(t), t.TempDir()
	hosts := []string{hostAddress(1), hostAddress(2), hostAddress(3)}
	for host := 1; host <= 3; host++ {
		name := fmt.Sprint("n", host)
		node := harness.Command(t, "ip", append(l.on(host)[1:], harness.Binary(t), "serve", "--id", name, "--data", filepath.Join(dir, name),
			"--bind", hostAddress(host), "--join", strings.Join(hosts, ","), "--expect", "3", "--secret", secret, "--min-free-disk", "16MiB")...)
		var log strings.Builder
		node.Stderr = &log
		require.NoError(t, node.Start())
		t.Cleanup(func() {
			_ = node.Process.Kill()
			if _ = node.Wait(); t.Failed() {
				t.Logf("end of %s's log:\n%s", name, harness.Tail(log.String(), 40))
			}
		})
	}
	l.awaitStatus(1, "")
	check := harness.StartCheck(t, hosts, nil, l.on(hub)...)
	for _, partition := range []struct {
		drops   map[int][]int
		witness int
		victim  string
	}{
		{map[int][]int{1: {2, 3}, 2: {1}, 3: {1}}, 2, "n1"}, // isolated from its peers, but not from clients
		{map[int][]int{2: {1, 3}}, 3, "n2"},                 // deaf
		{map[int][]int{3: {1}, 1: {3}}, 1, "n3"},            // n2 reaches both
		{map[int][]int{3: {hub, 1, 2}}, 2, "n3"},            // a silent host
	} {
		for host, from := range partition.drops {
			l.drop(host, from...)
		}
		l.awaitStatus(partition.witness, partition.victim)
		check.AwaitMore(400)
		for host := range partition.drops {
			l.drop(host)
		}
		l.awaitStatus(partition.witness, "")
	}
	require.Equal(t, 3, check.RequirePass().Replicas)
	output, err := l.try(hub, harness.Binary(t), "verify", "--node", hostAddress(1), "--secret", secret)
	require.NoError(t, err, output)
}
