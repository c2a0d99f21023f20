package cluster

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/raftmq/raftmq/cluster/internal/peer"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/freeport"
	"github.com/raftmq/raftmq/internal/nodeinfo"
)

func TestMain(m *testing.M) {
	// These tests mostly wait. The command line is parsed later, so it can still say otherwise.
	_ = flag.Set("test.parallel", "8")
	goleak.VerifyTestMain(m,
		// memberlist does not wait for a probe or a join in flight, which end within two seconds.
		goleak.IgnoreAnyFunction("github.com/hashicorp/memberlist.(*Memberlist).probeNode"),
		goleak.IgnoreAnyFunction("github.com/hashicorp/memberlist.(*Memberlist).Join"),
		// Raft leaves some futures unanswered at its shutdown.
		goleak.IgnoreTopFunction("github.com/hashicorp/raft.(*deferError).Error"))
}

const patience = time.Minute

func eventually(t *testing.T, what string, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		require.True(t, time.Now().Before(deadline), "waited for %s: %v", what, err)
	}
}

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// testNode is a Node that can be started again and again on one directory.
type testNode struct {
	*Node
	Config
	t       *testing.T
	started chan error
	abort   context.CancelFunc

	mu     sync.Mutex
	logged strings.Builder
}

func (n *testNode) Write(line []byte) (int, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.logged.Write(line)
}

func (n *testNode) logText() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.logged.String()
}

func (n *testNode) name() string { return n.Config.Name }

func newNode(t *testing.T, name string, join ...*testNode) *testNode {
	n := &testNode{t: t}
	n.Config = Config{
		Name: name, DataDir: filepath.Join(t.TempDir(), name), SegmentBytes: 1 << 20, Meta: []byte("meta of " + name),
		Logger: slog.New(slog.NewTextHandler(n, nil)), Join: gossipAddresses(join),
	}
	n.move()
	t.Cleanup(func() {
		n.stop()
		if t.Failed() {
			t.Logf("log of %s:\n%s", name, n.logText())
		}
	})
	return n
}

// move gives the node new ports, which is all that a new IP means to the others.
func (n *testNode) move() {
	n.PeerPort = freeport.Block(n.t, 2)
	n.GossipPort = n.PeerPort + 1
}

func gossipAddresses(nodes []*testNode) (addresses []string) {
	for _, n := range nodes {
		addresses = append(addresses, fmt.Sprintf("127.0.0.1:%d", n.GossipPort))
	}
	return addresses
}

// newFounders prepares n1, n2, ... without starting them.
func newFounders(t *testing.T, count int, configure ...func(*Config)) []*testNode {
	nodes := make([]*testNode, count)
	for i := range nodes {
		nodes[i] = newNode(t, fmt.Sprintf("n%d", i+1))
	}
	for _, n := range nodes {
		if count > 1 {
			n.Join, n.Expect = gossipAddresses(nodes), count
		}
		for _, change := range configure {
			change(&n.Config)
		}
	}
	return nodes
}

func oneGroup(c *Config) { c.Groups = 1 }

func startCluster(t *testing.T, count int, configure ...func(*Config)) []*testNode {
	nodes := newFounders(t, count, configure...)
	start(nodes...)
	settle(nodes...)
	return nodes
}

func (n *testNode) launch() {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	started, config := make(chan error, 1), n.Config
	n.started, n.abort = started, cancel
	go func() {
		var err error
		n.Node, err = Start(ctx, config)
		started <- err
	}()
}

// outcome waits for the launch to end.
func (n *testNode) outcome() error {
	err := <-n.started
	n.abort()
	n.started = nil
	return err
}

func (n *testNode) refusal() error {
	n.launch()
	return n.outcome()
}

func start(nodes ...*testNode) {
	for _, n := range nodes {
		n.launch()
	}
	awaitStarted(nodes...)
}

func awaitStarted(nodes ...*testNode) {
	for _, n := range nodes {
		require.NoError(n.t, n.outcome(), n.name())
	}
}

func (n *testNode) stop() {
	if n.started != nil {
		n.abort()
		_ = n.outcome()
	}
	if n.Node != nil {
		require.NoError(n.t, n.Close())
		n.Node = nil
	}
}

func stop(nodes ...*testNode) {
	for _, n := range nodes {
		n.stop()
	}
}

func (n *testNode) wipe() {
	n.stop()
	require.NoError(n.t, os.RemoveAll(n.DataDir))
}

func (n *testNode) awaitLog(text string) {
	n.t.Helper()
	eventually(n.t, n.name()+" to log "+text, func() error {
		if !strings.Contains(n.logText(), text) {
			return errors.New("it has not")
		}
		return nil
	})
}

func (n *testNode) operator() *Admin {
	admin, err := DialAdmin(bounded(n.t), fmt.Sprintf("127.0.0.1:%d", n.PeerPort), n.Secret)
	require.NoError(n.t, err)
	n.t.Cleanup(admin.Close)
	return admin
}

// settle waits until the nodes are the members, see each other, and are the only servers of the groups that they are to hold.
func settle(nodes ...*testNode) {
	t := nodes[0].t
	t.Helper()
	eventually(t, "the cluster to settle", func() error {
		if plan, err := nodes[0].surveyor.plan(t.Context(), peer.None{}); nodes[0].Roster().Level >= fsm.PlacementLevel && (err != nil || len(plan.Moves) > 0) {
			return fmt.Errorf("the plan is %+v: %w", plan, err)
		}
		for _, n := range nodes {
			status := n.Status(t.Context())
			if len(status.Nodes) != len(nodes) || !every(status.Nodes, func(s NodeStatus) bool { return s.State == StateReady }) {
				return fmt.Errorf("%s sees %+v", n.name(), status)
			}
			if !every(n.members.Peers(), func(p nodeinfo.Peer) bool { return p.Alive && !p.Draining }) {
				return fmt.Errorf("%s has peers %+v", n.name(), n.members.Peers())
			}
			for _, g := range n.groups.replicas() {
				wanted := len(g.placement().Holders)
				if g.isMetadata() {
					wanted = len(nodes)
				}
				if servers := g.replica().Servers(); len(servers) != wanted || !g.hasLeader() || g.placement().Moving() {
					return fmt.Errorf("%s has servers %v in %s, or no leader", n.name(), servers, g.name)
				}
			}
		}
		return nil
	})
}

// awaitLeaders waits until the nodes agree on who leads, and lead these numbers of groups, in some order.
func awaitLeaders(nodes []*testNode, want ...int) {
	nodes[0].t.Helper()
	eventually(nodes[0].t, "leaders to spread", func() error {
		var counts []int
		leaders := nodes[0].groups.leaders()
		for _, n := range nodes {
			if own := n.groups.leaders(); !slices.Equal(own, leaders) {
				return fmt.Errorf("%s has the leaders %q, and %s %q", nodes[0].name(), leaders, n.name(), own)
			}
			counts = append(counts, groupsLed(leaders, n.name()))
		}
		if slices.Sort(counts); !slices.Equal(counts, want) {
			return fmt.Errorf("the nodes lead %v groups", counts)
		}
		return nil
	})
}

// write stores a fact in every group, repeating it if an election interferes.
func (n *testNode) write(fact string) {
	n.t.Helper()
	for _, g := range n.groups.All() {
		eventually(n.t, "a commit in "+g.name, func() error {
			return g.commit(n.t.Context(), &fsm.PutConsumerGroup{ConsumerGroup: fsm.ConsumerGroup{Name: fact}})
		})
	}
}

// writeThrough stores a fact in every group, each by way of one of the nodes that holds it then.
func writeThrough(nodes []*testNode, fact string) {
	t := nodes[0].t
	t.Helper()
	for _, index := range nodes[0].Roster().Active() {
		eventually(t, fmt.Sprint("a commit in group ", index), func() error {
			err := errors.New("none of the nodes serves it")
			for _, n := range nodes {
				if g := n.groups.held(index); g != nil && slices.Contains(n.groups.Served(), g) {
					if err = g.commit(t.Context(), &fsm.PutConsumerGroup{ConsumerGroup: fsm.ConsumerGroup{Name: fact}}); err == nil {
						break
					}
				}
			}
			return err
		})
	}
}

func requireFacts(nodes []*testNode, facts ...string) {
	for _, n := range nodes {
		n.t.Helper()
		for _, g := range n.groups.All() {
			eventually(n.t, "a barrier in "+g.name, func() error { return g.Barrier(n.t.Context()) })
			for _, fact := range facts {
				_, ok := g.FSM().ConsumerGroup(fact)
				require.True(n.t, ok, "%s lacks %q in %s", n.name(), fact, g.name)
			}
		}
	}
}
