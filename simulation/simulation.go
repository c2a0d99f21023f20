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
	"math/rand/v2"
	"net"
	"net/netip"
	"runtime/pprof"
	"slices"
	"strings"
	"time"

	"github.com/raftmq/raftmq/cluster"
	"github.com/raftmq/raftmq/simulation/internal/simnet"
	"github.com/raftmq/raftmq/tools/check"
	"github.com/raftmq/raftmq/tools/check/history"
	"github.com/raftmq/raftmq/tools/client"
)

// The rules that a run adds to those of its check.
const (
	Crashed  history.Rule = "a node ended by itself, or could not start or stop"
	Stalled  history.Rule = "one node's fault stopped a group"
	Stuck    history.Rule = "the cluster did not recover in time"
	Diverged history.Rule = "the replicas differ, or are damaged"
)

const (
	// faultTime is how long new faults are dealt.
	faultTime = time.Minute
	// stallLimit bounds the wait for a send while one node has a fault.
	stallLimit = 10 * time.Second
	// recoveryLimit bounds the wait for a healthy cluster once no fault is left. A disk that has hung stays suspect for up to 15 s.
	recoveryLimit = 30 * time.Second
	// pace is the mean time between the workload's bursts.
	pace = time.Second
)

// Run runs one seed, and writes the faults and the nodes' logs to trace. It must be called in a
// synctest bubble, after iosync.Simulate.
func Run(seed uint64, trace io.Writer, level slog.Level) *history.Report {
	d := dice{rand.New(rand.NewPCG(seed, 0))}
	w := &world{shape: drawShape(d), log: newTrace(trace, level)}
	w.log.Info("SEED", "seed", seed, "shape", fmt.Sprintf("%+v", w.shape))
	w.net = simnet.New(d.fork().Rand, w.shape.NetLatency)
	w.outside = w.net.Start(netip.MustParseAddr("198.51.100.1"))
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

func newTrace(to io.Writer, level slog.Level) *slog.Logger {
	began := time.Now()
	return slog.New(slog.NewTextHandler(to, &slog.HandlerOptions{Level: level, ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey && a.Value.Kind() == slog.KindTime {
			return slog.String("t", fmt.Sprintf("%.4f", a.Value.Time().Sub(began).Seconds()))
		}
		return a
	}}))
}

func (w *world) exercise(d dice, seed uint64) *history.Report {
	options := client.Options{
		NameServers: w.addresses(nameServerPort), Timeout: 3 * time.Second, // as the stock clients' sends
		Connect: func(ctx context.Context, _, address string) (net.Conn, error) { return w.outside.Dial(ctx, address) },
	}
	w.client = client.New(options)
	defer w.client.Close()
	if !w.awaitHealthy() {
		return new(history.Report)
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
	if !w.failed() {
		w.load.AwaitProgress(context.Background(), recoveryLimit)
	}
	healthy := !w.failed() && w.awaitHealthy()
	record := w.load.Finish(context.Background())
	if healthy {
		w.verify()
	}
	return history.Judge(record)
}

// verify has the nodes compare their messages, queues and tables, as `raftmq verify` does. Queue files
// are never synced, so one that a power cut has torn may be found now, and gets the time to be rebuilt.
func (w *world) verify() {
	var fatal error
	err := w.insist(w.all()[0], func(ctx context.Context, admin *cluster.Admin) error {
		outcome, err := admin.Verify(ctx)
		for _, g := range outcome.Groups {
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
		if !n.terminate() {
			w.violate(Crashed, fmt.Errorf("%s has not stopped in %v", n.name, stopPatience))
		}
	}
	w.compareSegments()
	// What ignores Close, such as a pending attempt to join, ends by a time-out.
	time.Sleep(time.Minute)
}

// compareSegments takes no node's word. One that stopped earlier may hold less of a segment, but nothing else.
func (w *world) compareSegments() {
	longest := map[string][]byte{}
	for _, n := range w.all() {
		for path, data := range n.disk.Files() {
			if !strings.Contains(path, "/groups/") || !strings.Contains(path, "/commitlog/") {
				continue
			}
			short, long := bytes.TrimRight(data, "\x00"), longest[path]
			if len(short) > len(long) {
				short, long = long, short
			}
			if longest[path] = long; !bytes.HasPrefix(long, short) {
				w.violate(Diverged, fmt.Errorf("%s on %s is not what another node has", path, n.name))
			}
		}
	}
	if len(longest) == 0 {
		w.violate(Diverged, errors.New("no node has a CommitLog"))
	}
}
