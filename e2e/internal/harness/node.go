package harness

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/freeport"
	"github.com/raftmq/raftmq/tools/faultclock"
)

// A node's ports, counted from the start of its block.
const (
	nameServerPort = iota
	peerPort
	gossipPort
	httpPort
	peerProxyPort
	gossipProxyPort
	grpcPort
	brokerPort  = 10
	spareGroups = 4 // for which a node has ports, beside those that its cluster begins with
)

// Node is one `raftmq serve` process, with the same ports at every start.
// Changes to the exported fields take effect at the next start.
type Node struct {
	Name   string
	Dir    string   // --data
	Join   []string // --join, unless empty
	Expect int      // --expect, unless 0
	Flags  []string // these come last, so they override the harness's own
	Env    []string // more environment variables, as NAME=value
	Binary string   // to run another build than the one under test
	// Skew, unless nil, gives the process a wall clock of its own, this far from the machine's.
	Skew *time.Duration

	cluster  *Cluster
	t        testing.TB
	host     string
	ports    int
	logPath  string
	run      *run // the latest start; nil before the first
	paused   bool
	isolated bool
	conns    map[string]*Conn
}

// run is one life of a node's process.
type run struct {
	process  *os.Process
	clock    *faultclock.Clock // nil without a Skew
	logStart int               // where its output begins in the node's log
	exited   chan struct{}
	err      error // valid once exited is closed
	awaited  bool  // the test caused its end, or asked about it
}

func portsFor(groups int) int { return brokerPort + 10*(max(groups, 3)+spareGroups) }

func (n *Node) reservePorts() {
	n.ports = freeport.Block(n.t, portsFor(cmp.Or(n.cluster.options.Groups, n.cluster.options.Nodes)))
}

func (n *Node) port(which int) string { return strconv.Itoa(n.ports + which) }
func (n *Node) addr(which int) string { return net.JoinHostPort(n.host, n.port(which)) }

// NameServerAddr returns the address that clients are given.
func (n *Node) NameServerAddr() string { return n.addr(nameServerPort) }

// BrokerAddr returns the address at which the node serves a group.
func (n *Node) BrokerAddr(group int) string { return n.addr(brokerPort + 10*group) }

// GRPCAddr returns the address that gRPC clients are given.
func (n *Node) GRPCAddr() string { return net.JoinHostPort(n.host, n.grpcPort()) }

func (n *Node) grpcPort() string {
	if n.cluster.options.OneGRPCPort {
		return n.cluster.Nodes[0].port(grpcPort)
	}
	return n.port(grpcPort)
}

// HTTPAddr returns the address of /healthz and /readyz.
func (n *Node) HTTPAddr() string { return n.addr(httpPort) }

// PeerAddr returns the address at which the node listens for peers, past any proxy.
func (n *Node) PeerAddr() string { return n.addr(peerPort) }

// GossipAddr returns the address that other nodes join.
func (n *Node) GossipAddr() string {
	if n.cluster.network != nil {
		return n.addr(gossipProxyPort)
	}
	return n.addr(gossipPort)
}

// Args returns the node's command line, without the binary.
func (n *Node) Args() []string {
	args := []string{
		"serve", "--id", n.Name, "--data", n.Dir, "--bind", n.host,
		"--namesrv-port", n.port(nameServerPort), "--broker-port", n.port(brokerPort),
		"--peer-port", n.port(peerPort), "--gossip-port", n.port(gossipPort), "--http-port", n.port(httpPort),
		"--min-free-disk", "16MiB", // for a small ballast, and to run on a crowded disk
	}
	if len(n.Join) > 0 {
		args = append(args, "--join", strings.Join(n.Join, ","))
	}
	if n.Expect > 0 {
		args = append(args, "--expect", strconv.Itoa(n.Expect))
	}
	if n.cluster.network != nil {
		args = append(args, "--advertise-peer", n.addr(peerProxyPort), "--advertise-gossip", n.addr(gossipProxyPort))
	}
	return append(args, n.Flags...)
}

// Start starts the node and waits until it is ready.
func (n *Node) Start() {
	n.t.Helper()
	n.Launch()
	n.AwaitReady()
}

// Launch starts the node without waiting.
func (n *Node) Launch() {
	n.t.Helper()
	require.False(n.t, n.Running(), "%s is running already", n.Name)
	n.reportCrash()
	log, err := os.OpenFile(n.logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	require.NoError(n.t, err)
	defer log.Close()

	binary := n.Binary
	if binary == "" {
		binary = Binary(n.t)
	}
	r := &run{logStart: len(n.Log()), exited: make(chan struct{})}
	cmd := command(n.t, binary, n.Args()...)
	cmd.Env = append(append(cmd.Env, "RAFTMQ_GRPC_PORT="+n.grpcPort()), n.Env...) // as a flag it would stop the first release
	cmd.Stdout, cmd.Stderr = log, log
	if n.Skew == nil {
		err = cmd.Start()
	} else {
		r.clock, err = faultclock.Start(cmd, *n.Skew)
		n.t.Cleanup(r.clock.Close)
	}
	require.NoError(n.t, err)
	r.process = cmd.Process
	go func() {
		r.err = cmd.Wait()
		close(r.exited)
	}()
	n.run, n.paused, n.conns = r, false, map[string]*Conn{}
}

// Jump changes the Skew of a running node that was started with one.
func (n *Node) Jump(skew time.Duration) {
	n.Skew = &skew
	require.NoError(n.t, n.run.clock.Shift(skew))
}

var probe = &http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

// Ready returns nil if the node's /readyz says so.
func (n *Node) Ready() error {
	response, err := probe.Get("http://" + n.HTTPAddr() + "/readyz")
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(response.Body)
		return fmt.Errorf("%s: %s", response.Status, reason)
	}
	return nil
}

// AwaitReady waits until the node serves clients.
func (n *Node) AwaitReady() {
	n.t.Helper()
	Eventually(n.t, n.Name+" to be ready", func() error {
		require.True(n.t, n.Running(), "%s ended before it was ready", n.Name)
		return n.Ready()
	})
}

// Running reports whether the node's process exists, paused or not.
func (n *Node) Running() bool {
	if n.run == nil {
		return false
	}
	select {
	case <-n.run.exited:
		return false
	default:
		return true
	}
}

// PID returns the process id of the node's latest start.
func (n *Node) PID() int { return n.run.process.Pid }

// Signal sends a signal to the node's process.
func (n *Node) Signal(signal os.Signal) {
	n.t.Helper()
	require.NoError(n.t, n.run.process.Signal(signal), "sending %v to %s", signal, n.Name)
}

// Wait waits for the process to end, and returns nil if its status was 0.
// A node that ends without a Wait, Stop or Kill fails the test.
func (n *Node) Wait() error {
	n.t.Helper()
	select {
	case <-n.run.exited:
	case <-time.After(Patience):
		n.Signal(syscall.SIGQUIT) // leaves its goroutines in the log
		time.Sleep(time.Second)
		n.t.Fatalf("%s is still running after %v", n.Name, Patience)
	}
	n.run.awaited = true
	return n.run.err
}

// Kill ends the node with SIGKILL.
func (n *Node) Kill() {
	n.t.Helper()
	n.Signal(syscall.SIGKILL)
	_ = n.Wait()
}

// Stop ends the node with SIGTERM, and requires a clean exit.
func (n *Node) Stop() {
	n.t.Helper()
	n.Signal(syscall.SIGTERM)
	require.NoError(n.t, n.Wait(), "%s after SIGTERM", n.Name)
}

// Pause freezes the node with SIGSTOP.
func (n *Node) Pause() {
	n.t.Helper()
	n.Signal(pauseSignal)
	n.paused = true
}

// Resume undoes Pause.
func (n *Node) Resume() {
	n.t.Helper()
	n.Signal(resumeSignal)
	n.paused = false
}

// Wipe deletes the data directory of a node that is not running.
func (n *Node) Wipe() {
	n.t.Helper()
	require.False(n.t, n.Running(), "stop %s before wiping it", n.Name)
	require.NoError(n.t, os.RemoveAll(n.Dir))
}

// Log returns all that the node has printed, over all its starts.
func (n *Node) Log() string {
	text, _ := os.ReadFile(n.logPath) // absent before the first start
	return string(text)
}

// AwaitLog waits until the output of the latest start matches a regular
// expression, and returns the match.
func (n *Node) AwaitLog(pattern string) (match string) {
	n.t.Helper()
	re := regexp.MustCompile(pattern)
	Eventually(n.t, n.Name+"'s log", func() error {
		if match = re.FindString(n.Log()[n.run.logStart:]); match == "" {
			return fmt.Errorf("nothing matches %s", pattern)
		}
		return nil
	})
	return match
}

func (n *Node) reportCrash() {
	if n.run != nil && !n.Running() && !n.run.awaited {
		n.run.awaited = true
		n.t.Errorf("%s ended by itself: %v", n.Name, n.run.err)
	}
}

// trouble finds the start of a Go runtime report in a log.
var trouble = regexp.MustCompile(`(?m)^(panic: |fatal error: |WARNING: DATA RACE|SIGQUIT).*(\n.*){0,60}`)

func (n *Node) cleanup() {
	n.reportCrash()
	if n.Running() {
		n.Kill()
	}
	log := n.Log()
	if report := trouble.FindString(log); report != "" {
		n.t.Errorf("%s printed:\n%s", n.Name, report)
	}
	if n.t.Failed() {
		n.t.Logf("end of %s's log:\n%s", n.Name, Tail(log, 40))
	}
}
