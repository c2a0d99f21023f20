package simulation

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/raftmq/raftmq/cluster"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/settings"
	"github.com/raftmq/raftmq/simulation/internal/simnet"
	"github.com/raftmq/raftmq/simulation/simdisk"
)

// fault is a kind of trouble that can come on top of any other.
type fault struct {
	name string
	// inflict says what it does to the victim, and how to undo that and nothing else.
	inflict func(w *world, d dice, victim *node) (what string, undo func())
	// local says that it harms the victim alone, so that the others must go on if it is the only one.
	local bool
}

var faults = []fault{
	{"kill", kill, true},
	{"power", cutPower, true},
	{"blackout", blackOut, false},
	{"restart", restart, true},
	{"isolate", isolate, true},
	{"one-way", cutOneWay, true},
	{"partition", partition, false},
	{"delay", delay, false},
	{"loss", lose, false},
	{"reset", reset, false},
	{"slow-disk", slowDisk, true},
	{"hang-disk", hangDisk, true},
	{"fill-disk", fillDisk, true},
	{"clock", shiftClock, true},
	{"transfer", transfer, false},
	{"drain", drain, false},
	{"replicas", changeReplicas, false},
	{"pause", pauseMoves, false},
}

func kill(_ *world, _ dice, n *node) (string, func()) {
	n.kill()
	return "kill " + n.name, n.release
}

func cutPower(_ *world, _ dice, n *node) (string, func()) {
	n.cutPower()
	return "cut the power of " + n.name, n.release
}

// blackOut cuts every node's power. Each comes back in its own time, so that a majority may form without the former leader.
func blackOut(w *world, d dice, _ *node) (string, func()) {
	nodes := w.shuffled(d)
	for _, n := range nodes {
		n.cutPower()
	}
	return "cut all power", func() {
		for _, n := range nodes {
			time.Sleep(d.span(10*time.Millisecond, 3*time.Second))
			n.release()
		}
	}
}

func restart(_ *world, _ dice, n *node) (string, func()) {
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		n.terminate()
	}()
	return "stop " + n.name, func() {
		<-stopped
		n.release()
	}
}

// between chooses the links from any of some nodes to any of the others.
func between(some, others []*node) func(from, to netip.Addr) bool {
	has := func(nodes []*node, ip netip.Addr) bool {
		return slices.ContainsFunc(nodes, func(n *node) bool { return n.ip == ip })
	}
	return func(from, to netip.Addr) bool { return has(some, from) && has(others, to) }
}

func bothWays(hits func(from, to netip.Addr) bool) func(from, to netip.Addr) bool {
	return func(from, to netip.Addr) bool { return hits(from, to) || hits(to, from) }
}

// around chooses a node's links, those to its clients too, or now and then every link.
func around(d dice, n *node) (string, func(from, to netip.Addr) bool) {
	if d.oneIn(3) {
		return "all links", func(_, _ netip.Addr) bool { return true }
	}
	return "the links of " + n.name, func(from, to netip.Addr) bool { return from == n.ip || to == n.ip }
}

// isolate leaves a node its clients, who may then be told what is no longer true.
func isolate(w *world, _ dice, n *node) (string, func()) {
	return "isolate " + n.name, w.net.Disturb(simnet.Fault{Hits: bothWays(between([]*node{n}, w.all())), Cut: true})
}

func cutOneWay(w *world, d dice, n *node) (string, func()) {
	if d.oneIn(2) {
		return "cut the links from " + n.name, w.net.Disturb(simnet.Fault{Hits: between([]*node{n}, w.all()), Cut: true})
	}
	return "cut the links to " + n.name, w.net.Disturb(simnet.Fault{Hits: between(w.all(), []*node{n}), Cut: true})
}

// partition parts two sets of nodes, perhaps in one direction only. A node in neither reaches both.
func partition(w *world, d dice, n *node) (string, func()) {
	rest := w.others(d, n)
	split := d.IntN(len(rest))
	some, others := append([]*node{n}, rest[:split/2]...), rest[split:]
	what, hits := "between %v and %v", bothWays(between(some, others))
	if d.oneIn(2) {
		if d.oneIn(2) {
			some, others = others, some
		}
		what, hits = "from %v to %v", between(some, others)
	}
	return fmt.Sprintf("cut the links "+what, some, others), w.net.Disturb(simnet.Fault{Hits: hits, Cut: true})
}

func delay(w *world, d dice, n *node) (string, func()) {
	which, hits := around(d, n)
	by, percent := d.span(5*time.Millisecond, 2*time.Second), pick(d, 20, 50, 100)
	return fmt.Sprintf("delay %d%% of the connections on %s by up to %v", percent, which, by),
		w.net.Disturb(simnet.Fault{Hits: hits, Delay: by, Spared: 1 - float64(percent)/100})
}

func lose(w *world, d dice, n *node) (string, func()) {
	which, hits := around(d, n)
	percent := pick(d, 2, 10, 30)
	return fmt.Sprintf("lose %d%% on %s", percent, which), w.net.Disturb(simnet.Fault{Hits: hits, Loss: float64(percent) / 100})
}

func reset(w *world, d dice, n *node) (string, func()) {
	which, hits := around(d, n)
	percent := pick(d, 20, 50, 100)
	w.net.Reset(hits, float64(percent)/100)
	return fmt.Sprintf("reset %d%% of the connections on %s", percent, which), func() {}
}

func slowDisk(_ *world, d dice, n *node) (string, func()) {
	by := d.span(20*time.Millisecond, time.Second)
	return fmt.Sprintf("slow the syncs of %s by up to %v", n.name, by), n.disk.Disturb(simdisk.Fault{Delay: by})
}

func hangDisk(_ *world, d dice, n *node) (string, func()) {
	if d.oneIn(2) {
		return "hang the syncs of " + n.name, n.disk.Disturb(simdisk.Fault{HangSyncs: true})
	}
	return "hang all writes of " + n.name, n.disk.Disturb(simdisk.Fault{HangWrites: true})
}

func fillDisk(_ *world, d dice, n *node) (string, func()) {
	n.wasFull.Store(true)
	spare := pick[int64](d, 0, 20<<10, reserveBytes/2)
	return fmt.Sprintf("fill the disk of %s but for %d bytes", n.name, spare), n.disk.Disturb(simdisk.Fault{Fill: true, Spare: spare})
}

// shiftClock always takes the same node, since wrong clocks on a majority are believed. It sets a clock
// back by more than a stop lasts: after less, two nodes that start alone cannot tell which of them is right.
func shiftClock(w *world, d dice, _ *node) (string, func()) {
	const year = 365 * 24 * time.Hour
	n, by := w.badClock, pick(d, d.span(5*time.Second, year), -d.span(3*time.Minute, year)).Round(time.Second)
	n.skew.Add(int64(by))
	return fmt.Sprintf("shift the clock of %s by %v", n.name, by), func() { n.skew.Add(-int64(by)) }
}

// transfer moves a leadership several times in quick succession, among two nodes or more, each time with
// requests on their way. Often a few connections between those nodes are slow meanwhile. Any move may be refused.
func transfer(w *world, d dice, n *node) (string, func()) {
	group, moves, others := brokerName(d.IntN(w.shape.Groups)), 1+d.IntN(8), w.others(d, n)
	among, percent := append(others[:pick(d, 1, len(others))], n), pick(d, 0, 10, 25)
	heal := w.net.Disturb(simnet.Fault{Hits: between(among, among), Delay: 500 * time.Millisecond, Spared: 1 - float64(percent)/100})
	var moving sync.WaitGroup
	moving.Go(func() {
		defer heal()
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		for move := 0; move < moves && ctx.Err() == nil; move++ {
			w.load.Burst()
			to := among[move%len(among)]
			err := w.operate(ctx, pick(d, w.all()...), func(admin *cluster.Admin) error {
				_, err := admin.TransferLeader(ctx, group, to.name)
				return err
			})
			w.log.Info("asked for a transfer", "to", to.name, "error", err)
			time.Sleep(d.span(time.Millisecond, 300*time.Millisecond))
		}
	})
	return fmt.Sprintf("transfer %s %d times among %v, %d%% of whose connections are slow", group, moves, among, percent), moving.Wait
}

// drain ends with a restart, which ends a drain that has taken effect.
func drain(w *world, d dice, n *node) (string, func()) {
	via := pick(d, w.all()...)
	giveUp := w.inBackground(func(ctx context.Context) {
		w.log.Info("asked for a drain", "error", w.operate(ctx, via, func(admin *cluster.Admin) error { return admin.Drain(ctx, n.name) }))
		if ctx.Err() != nil {
			n.mayDrain.Store(true)
		}
	})
	return "drain " + n.name, func() {
		giveUp()
		n.terminate()
		n.release()
	}
}

// changeReplicas is `raftmq config set replicas`, which may be refused, and is not undone.
func changeReplicas(_ *world, d dice, n *node) (string, func()) {
	to := pick(d, "3", "3", "5", "all")
	what := "set replicas to " + to
	member := n.running()
	if member == nil {
		return what, func() {}
	}
	go func() { // a disk that hangs may hold it up
		metadata := member.Directory().Metadata()
		table := metadata.FSM().Settings()
		next := table.Change(settings.Texts{"replicas": to}, member.Roster().Names())
		next.Version++
		metadata.Propose(fsm.Encode(&fsm.PutSettings{Replaces: table.Version, Table: next}), func([]byte, error) {})
	}()
	return what, func() {}
}

func pauseMoves(w *world, d dice, _ *node) (string, func()) {
	pause := func(ctx context.Context, paused bool) error {
		return w.operate(ctx, pick(d, w.all()...), func(admin *cluster.Admin) error { return admin.Pause(ctx, paused) })
	}
	giveUp := w.inBackground(func(ctx context.Context) { w.log.Info("asked for a pause", "error", pause(ctx, true)) })
	return "pause the moves", func() {
		giveUp()
		w.log.Info("asked to resume", "error", w.retry(stallLimit, func(ctx context.Context) error { return pause(ctx, false) }))
	}
}

func brokerName(group int) string { return fmt.Sprintf("broker-%c", 'a'+group) }
