package simulation

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/raftmq/raftmq/cluster"
	"github.com/raftmq/raftmq/internal/loop"
	"github.com/raftmq/raftmq/simulation/internal/simnet"
	"github.com/raftmq/raftmq/simulation/simdisk"
	"github.com/raftmq/raftmq/tools/check"
	"github.com/raftmq/raftmq/tools/check/history"
	"github.com/raftmq/raftmq/tools/client"
)

// world is one run's machines, with the clients and the operator on one of their own.
type world struct {
	shape    shape
	log      *slog.Logger
	net      *simnet.Net
	outside  *simnet.Process
	client   *client.Client
	load     *check.Run
	badClock *node
	replicas int // of each group, once the faults are over
	// startedWrong says that badClock has started while its clock was shifted.
	startedWrong atomic.Bool
	// connections counts the load's while balancing.
	balancing   atomic.Bool
	connections atomic.Int64

	mu       sync.Mutex
	nodes    []*node // the members, and any that is being added
	machines int     // that there ever were
	findings history.Report
}

func (n *node) String() string { return n.name }

// addNode returns a new machine, which is down until it is released.
func (w *world) addNode(d dice, founder bool) *node {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.machines++
	n := &node{
		world: w, name: fmt.Sprintf("n%d", w.machines), ip: netip.AddrFrom4([4]byte{192, 0, 2, byte(w.machines)}), founder: founder,
		disk: simdisk.New(d.fork().Rand, volumeBytes, w.shape.DiskLatency), holds: 1,
	}
	if w.shape.Zones > 0 {
		n.zone = fmt.Sprint("z", w.machines%w.shape.Zones)
	}
	n.skew.Store(d.Int64N(int64(2*w.shape.Drift)+1) - int64(w.shape.Drift))
	w.nodes = append(w.nodes, n)
	return n
}

// retire takes a machine away for good.
func (w *world) retire(n *node) {
	n.kill()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.nodes = slices.DeleteFunc(w.nodes, func(other *node) bool { return other == n })
}

// redirect does what an operator's DNS would. Clients know only the founders' name servers, so once
// the last founder is retired those addresses lead to a successor.
func (w *world) redirect(address string) string {
	nodes := w.all()
	if netip.MustParseAddrPort(address).Port() == nameServerPort && !slices.ContainsFunc(nodes, func(n *node) bool { return n.founder }) {
		return nodes[0].address(nameServerPort)
	}
	return address
}

// balance does what a balancer that knows nothing of placement would, to every other connection to a group.
func (w *world) balance(address string) string {
	port := int(netip.MustParseAddrPort(address).Port())
	if !w.balancing.Load() || port == nameServerPort {
		return address
	}
	if nodes, turn := w.all(), int(w.connections.Add(1)); turn%2 == 0 {
		return nodes[turn/2%len(nodes)].address(port)
	}
	return address
}

func (w *world) all() []*node {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.nodes)
}

func (w *world) shuffled(d dice) []*node {
	nodes := w.all()
	d.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	return nodes
}

func (w *world) others(d dice, odd *node) []*node {
	return slices.DeleteFunc(w.shuffled(d), func(n *node) bool { return n == odd })
}

func (w *world) addresses(port int) (addresses []string) {
	for _, n := range w.all() {
		addresses = append(addresses, n.address(port))
	}
	return addresses
}

func (w *world) violate(rule history.Rule, err error) {
	w.log.Error("VIOLATION "+string(rule), "error", err)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.findings.Violate(rule, err)
}

func (w *world) failed() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.findings.Violations) > 0
}

// operate makes an operator's request at a node.
func (w *world) operate(ctx context.Context, via *node, request func(*cluster.Admin) error) error {
	admin, err := cluster.DialAdminOver(ctx, w.outside, via.address(cluster.DefaultPeerPort), "")
	if err != nil {
		return err
	}
	defer admin.Close()
	return request(admin)
}

// inBackground starts work, and returns how to interrupt it and wait for it.
func (w *world) inBackground(work func(context.Context)) (interrupt func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var working sync.WaitGroup
	working.Go(func() { work(ctx) })
	return func() {
		cancel()
		working.Wait()
	}
}

// retry repeats an attempt until it succeeds or the time is up, and then returns its last own error.
func (w *world) retry(limit time.Duration, attempt func(context.Context) error) (last error) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	for last = attempt(ctx); last != nil && loop.Sleep(ctx, 250*time.Millisecond) == nil; {
		if err := attempt(ctx); err == nil || ctx.Err() == nil {
			last = err
		}
	}
	return last
}

// insist repeats an operator's request at a node for as long as the cluster may take to recover.
func (w *world) insist(via *node, request func(context.Context, *cluster.Admin) error) error {
	return w.retry(recoveryLimit, func(ctx context.Context) error {
		return w.operate(ctx, via, func(admin *cluster.Admin) error { return request(ctx, admin) })
	})
}

// awaitHealthy waits until `raftmq status` finds every node ready, which it must soon be once no fault is left.
func (w *world) awaitHealthy() bool {
	nodes := w.all()
	err := w.insist(nodes[0], func(ctx context.Context, admin *cluster.Admin) error {
		status, err := admin.Status(ctx)
		w.cancelLateDrains(ctx, admin, status)
		notReady := func(n cluster.NodeStatus) bool { return n.State != cluster.StateReady }
		if err == nil && (len(status.Nodes) != len(nodes) || slices.ContainsFunc(status.Nodes, notReady)) {
			return fmt.Errorf("%+v", status)
		}
		return err
	})
	if err != nil {
		w.violate(Stuck, err)
	}
	return err == nil
}

// cancelLateDrains undoes those that may have reached a node after the restart that was to end them.
func (w *world) cancelLateDrains(ctx context.Context, admin *cluster.Admin, status cluster.Status) {
	for _, n := range w.all() {
		draining := func(s cluster.NodeStatus) bool { return s.Name == n.name && s.State == cluster.StateDraining }
		if n.mayDrain.Load() && slices.ContainsFunc(status.Nodes, draining) {
			w.log.Info("cancelled a late drain", "node", n.name, "error", admin.CancelDrain(ctx, n.name))
		}
	}
}

// awaitPlaced waits until nothing is left to move, and returns how many replicas each group then has.
func (w *world) awaitPlaced() (replicas int) {
	err := w.retry(placementLimit, func(ctx context.Context) error {
		return w.operate(ctx, w.all()[0], func(admin *cluster.Admin) error {
			if err := admin.Pause(ctx, false); err != nil { // a request to pause may have been on its way
				return err
			}
			plan, err := admin.Plan(ctx)
			if replicas = plan.Replicas; err == nil && !plan.Settled() {
				return fmt.Errorf("the plan is %+v", plan)
			}
			return err
		})
	})
	if err != nil {
		w.violate(Stuck, err)
	}
	return replicas
}
