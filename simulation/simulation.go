// Package simulation runs whole clusters in one process, under testing/synctest: the real cluster, fsm,
// store and broker at their production time-outs, on a network and disks in memory. A seed deals faults
// while the workload of `raftmq check` runs, and that check's judge decides. docs/testing.md says more.
package simulation

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net"
	"net/netip"
	"path"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/raftmq/raftmq/cluster"
	"github.com/raftmq/raftmq/simulation/internal/simnet"
	"github.com/raftmq/raftmq/tools/check"
	"github.com/raftmq/raftmq/tools/check/history"
	"github.com/raftmq/raftmq/tools/client"
)

// The rules that a run adds to those of its check.
const (
	Crashed    history.Rule = "a node ended by itself, or could not start or stop"
	Complained history.Rule = "a node logged an error that no fault explains"
	Stalled    history.Rule = "one node's fault stopped a group"
	Stuck      history.Rule = "the cluster did not recover in time"
	Diverged   history.Rule = "the replicas differ, or are damaged"
)

const (
	// faultTime is how long new faults are dealt.
	faultTime = time.Minute
	// stallLimit bounds the wait for a send while one node has a fault.
	stallLimit = 10 * time.Second
	// recoveryLimit bounds the wait for a healthy cluster once no fault is left. A disk that has hung stays suspect for up to 15 s.
	recoveryLimit = 30 * time.Second
	// placementLimit bounds the wait for the moves that are then due. A node that has been impaired takes none for a while.
	placementLimit = time.Minute
	// pace is the mean time between the workload's bursts.
	pace = time.Second
)

var outsideIP = netip.MustParseAddr("198.51.100.1")

// Run runs one seed, and writes the faults and the nodes' logs to trace. It must be called in a
// synctest bubble, after iosync.Simulate.
func Run(seed uint64, trace io.Writer, level slog.Level) *history.Report {
	d := dice{rand.New(rand.NewPCG(seed, 0))}
	w := &world{shape: drawShape(d), log: newTrace(trace, level)}
	w.log.Info("SEED", "seed", seed, "shape", fmt.Sprintf("%+v", w.shape))
	w.net = simnet.New(d.fork().Rand, w.shape.NetLatency)
	w.outside = w.net.Start(outsideIP)
	for range w.shape.Nodes {
		w.addNode(d, true)
	}
	w.badClock = pick(d, w.all()...)
	for _, n := range w.all() {
		n.release()
	}

	report := w.exercise(d, seed)
	if w.failed() || len(report.Violations) > 0 {
		_ = pprof.Lookup("goroutine").WriteTo(trace, 1)
	}
	w.shutDown()
	report.Violations = append(report.Violations, w.findings.Violations...)
	return report
}

func (w *world) exercise(d dice, seed uint64) *history.Report {
	options := client.Options{
		NameServers: w.addresses(nameServerPort), Timeout: 3 * time.Second, // as the stock clients' sends
		Connect: func(ctx context.Context, _, address string) (net.Conn, error) {
			return w.outside.Dial(ctx, w.redirect(address))
		},
	}
	w.client = client.New(options)
	defer w.client.Close()
	if !w.awaitHealthy() {
		return new(history.Report)
	}
	w.balancing.Store(w.shape.Balanced)
	options.Connect = func(ctx context.Context, _, address string) (net.Conn, error) {
		return w.outside.Dial(ctx, w.balance(w.redirect(address)))
	}
	var err error
	w.load, err = check.Start(context.Background(), check.Options{
		Client: options, Seed: seed + 1, Pace: pace, AnyNode: true, Expiring: w.shape.RetentionBytes > 0, Settle: recoveryLimit,
		Extra: w.shape.Extra, ClockSlack: 2 * w.shape.Drift, // every shift of a clock is large enough to be noticed
	})
	if err != nil {
		w.violate(Stuck, err)
		return new(history.Report)
	}
	w.log.Info("LOAD begins, and its history counts from now")
	w.dealFaults(d)
	if w.balancing.Swap(false) { // the last reading must reach each replica
		w.net.Reset(func(from, _ netip.Addr) bool { return from == outsideIP }, 1)
	}
	if !w.failed() {
		var recovering sync.WaitGroup
		recovering.Go(func() { w.load.AwaitProgress(context.Background(), recoveryLimit) })
		w.awaitHealthy()
		w.replicas = w.awaitPlaced()
		recovering.Wait()
	}
	healthy := !w.failed() && w.requireRecovery(d) && w.awaitHealthy()
	record := w.load.Finish(context.Background(), w.replicas)
	if w.startedWrong.Load() {
		record.ClockSlack += 500 * time.Millisecond // half of the longest round trip that docs/clocks.md allows
	}
	if healthy {
		w.verify()
		// A node that has only just returned would be replaced as soon as shutDown stops it.
		if err := w.insist(w.all()[0], func(ctx context.Context, admin *cluster.Admin) error { return admin.Pause(ctx, true) }); err != nil {
			w.violate(Stuck, err)
		}
	}
	return history.Judge(record)
}

// verify has the nodes compare their messages, queues and tables, as `raftmq verify` does. Queue files
// are never synced, so one that a power cut has torn may be found now, and gets the time to be rebuilt.
func (w *world) verify() {
	var fatal error
	err := w.insist(w.all()[0], func(ctx context.Context, admin *cluster.Admin) error {
		outcome, err := admin.Verify(ctx)
		for _, g := range outcome.All() {
			if slices.ContainsFunc(g.Problems, func(p cluster.Problem) bool { return !w.tornByPowerCut(p) }) {
				fatal = outcome.Err()
				return nil
			}
		}
		return errors.Join(err, outcome.Err())
	})
	if err = cmp.Or(fatal, err); err != nil {
		w.violate(Diverged, err)
	}
}

func (w *world) tornByPowerCut(p cluster.Problem) bool {
	lostPower := func(n *node) bool { return n.name == p.Node && n.lostPower.Load() }
	return p.Kind == cluster.ProblemDamaged && strings.HasPrefix(p.Detail, "queue ") && slices.ContainsFunc(w.all(), lostPower)
}

// shutDown stops the nodes one by one, and compares their disks.
func (w *world) shutDown() {
	for _, n := range w.all() {
		n.terminate()
	}
	w.compareSegments()
	// What ignores Close, such as a pending attempt to join, ends by a time-out.
	time.Sleep(time.Minute)
}

// compareSegments takes no node's word. One that stopped earlier may hold less of a group's last segment,
// and may have yet to delete the first ones.
func (w *world) compareSegments() {
	type copyOfSegment struct {
		data []byte
		full bool
	}
	seen, copies := map[string][]copyOfSegment{}, map[string]int{}
	for _, n := range w.all() {
		files := n.disk.Files()
		maps.DeleteFunc(files, func(name string, _ []byte) bool {
			return !strings.Contains(name, "/groups/") || path.Base(path.Dir(name)) != "commitlog"
		})
		names := slices.Sorted(maps.Keys(files))
		for i, name := range names {
			own := copyOfSegment{bytes.TrimRight(files[name], "\x00"), i+1 < len(names) && path.Dir(names[i+1]) == path.Dir(name)}
			if !own.full {
				copies[path.Dir(name)]++
			}
			for _, other := range seen[name] {
				begins := func(short, long copyOfSegment) bool { return !short.full && bytes.HasPrefix(long.data, short.data) }
				if !bytes.Equal(own.data, other.data) && !begins(own, other) && !begins(other, own) {
					w.violate(Diverged, fmt.Errorf("%s on %s is not what another node has", name, n.name))
				}
			}
			seen[name] = append(seen[name], own)
		}
	}
	for group := range w.shape.Groups {
		if n := copies[fmt.Sprintf("/data/groups/%d/commitlog", group)]; n != w.replicas && !w.failed() {
			w.violate(Diverged, fmt.Errorf("%d nodes have the CommitLog of %s, and not %d", n, brokerName(group), w.replicas))
		}
	}
}
