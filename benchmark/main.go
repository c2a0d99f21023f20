// Command benchmark compares sends to three raftmq nodes with sends to three NATS JetStream
// replicas, on loopback. It is a module of its own, so that raftmq does not depend on its peers.
// scripts/bench.sh runs it.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"text/tabwriter"
	"time"
)

const (
	messageBytes = 1 << 10
	warmup       = time.Second
	patience     = time.Minute
)

var (
	binaries = flag.String("binaries", "", "folder that holds raftmq and nats-server")
	rounds   = flag.Int("rounds", 5, "runs of each system")
	duration = flag.Duration("duration", 5*time.Second, "length of a run, after a second of warm-up")
	inFlight = flag.Int("in-flight", 512, "sends awaiting an answer at any time")
)

// figures are those of one run. Latencies are in milliseconds.
type figures struct{ rate, p50, p99 float64 }

// A system starts a cluster with the fleet, measures it, and checks that it holds what it acknowledged.
type system struct {
	name    string
	fsync   bool
	measure func(context.Context, *fleet) (figures, error)
}

// The first is the one that the others are compared with.
var systems = []system{
	{"NATS, sync_interval always", true, natsCluster{syncAlways: true}.measure},
	{"NATS, default", false, natsCluster{}.measure},
	{"raftmq, 1 group", true, raftmqCluster{groups: 1}.measure},
	{"raftmq, 3 groups", true, raftmqCluster{groups: 3}.measure},
}

func main() {
	flag.Parse()
	log.SetFlags(0)
	if *binaries == "" || *rounds < 1 || *inFlight < 1 || *duration <= 0 {
		log.Fatal("run this through scripts/bench.sh, with positive numbers")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	runs, err := alternate(ctx)
	stop()
	if err == nil {
		err = report(runs)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// alternate takes the systems in turn, so that a slow minute of the machine falls on all of them.
func alternate(ctx context.Context) ([][]figures, error) {
	runs := make([][]figures, len(systems))
	for round := range *rounds {
		for i, s := range systems {
			processes, err := newFleet()
			if err != nil {
				return nil, err
			}
			run, err := s.measure(ctx, processes)
			if err = errors.Join(err, ctx.Err(), processes.close()); err != nil {
				return nil, fmt.Errorf("%s: %w", s.name, err)
			}
			log.Printf("round %d, %s: %.0f messages/s", round+1, s.name, run.rate)
			runs[i] = append(runs[i], run)
		}
	}
	return runs, nil
}

func report(runs [][]figures) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%d IN FLIGHT\tFSYNC\tMESSAGES/S\tRANGE\tRATIO\tP50 MS\tP99 MS\n", *inFlight)
	base := 0.0
	for i, s := range systems {
		rates := sorted(runs[i], func(f figures) float64 { return f.rate })
		base = cmp.Or(base, median(rates))
		fmt.Fprintf(table, "%s\t%t\t%.0f\t%.0f to %.0f\t%.2f\t%.2f\t%.2f\n", s.name, s.fsync,
			median(rates), rates[0], rates[len(rates)-1], median(rates)/base,
			median(sorted(runs[i], func(f figures) float64 { return f.p50 })),
			median(sorted(runs[i], func(f figures) float64 { return f.p99 })))
	}
	return table.Flush()
}

func sorted(runs []figures, of func(figures) float64) (values []float64) {
	for _, run := range runs {
		values = append(values, of(run))
	}
	slices.Sort(values)
	return values
}

func median(sorted []float64) float64 { return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2 }
