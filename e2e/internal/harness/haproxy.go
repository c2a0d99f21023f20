package harness

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/freeport"
)

// StartBehindHAProxy starts three groups on nodes that advertise a balancer, and returns its name-server
// address. The balancer runs deploy/haproxy.cfg, with its addresses changed and a line for each further node.
func StartBehindHAProxy(t testing.TB, nodes int, flags ...string) (c *Cluster, nameServers []string) {
	t.Helper()
	c = New(t, Options{Nodes: nodes, Groups: 3, Flags: flags})
	shipped, err := os.ReadFile(filepath.Join(Root(), "deploy", "haproxy.cfg"))
	require.NoError(t, err)
	for i := 4; i <= nodes; i++ {
		shipped = fmt.Appendf(shipped, "    server n%d 10.0.0.%d port 9880\n", i, 10+i)
	}
	front := freeport.Block(t, portsFor(3))
	nameServer, broker := fmt.Sprint("127.0.0.1:", front+nameServerPort), front+brokerPort
	c.balancer = fmt.Sprint("127.0.0.1:", front+grpcPort)
	moves := []string{
		"bind 10.0.0.10:9876", "bind " + nameServer, "bind 10.0.0.10:8081", "bind " + c.balancer,
		"bind 10.0.0.10:10909-10931", fmt.Sprintf("bind 127.0.0.1:%d-%d", broker-2, broker+20),
	}
	for i, n := range c.Nodes {
		n.Flags = append(n.Flags, "--advertise", fmt.Sprintf("%s:%d", nameServer, broker))
		moves = append(moves, fmt.Sprintf("10.0.0.%d port 9880", 11+i),
			fmt.Sprintf("127.0.0.1:%+d port %s", n.ports-front, n.port(httpPort)))
	}
	moved := strings.NewReplacer(moves...).Replace(string(shipped))
	require.NotRegexp(t, `(?m)^[^#\n]*10\.0\.0\.`, moved, "an address was not moved to loopback")
	file := filepath.Join(c.Dir, "haproxy.cfg")
	require.NoError(t, os.WriteFile(file, []byte(moved), 0o600))

	c.Start()
	var log strings.Builder
	haproxy := command(t, "haproxy", "-db", "-f", file)
	haproxy.Stdout, haproxy.Stderr = &log, &log
	require.NoError(t, haproxy.Start())
	t.Cleanup(func() {
		_ = haproxy.Process.Kill()
		_ = haproxy.Wait()
		if t.Failed() {
			t.Logf("end of haproxy's log:\n%s", Tail(log.String(), 40))
		}
	})
	Eventually(t, "haproxy to listen", func() error {
		conn, err := net.Dial("tcp", nameServer)
		if err == nil {
			err = conn.Close()
		}
		return err
	})
	return c, []string{nameServer}
}
