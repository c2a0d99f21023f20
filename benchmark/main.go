// Command benchmark compares three raftmq nodes with three replicas of RocketMQ and of NATS
// JetStream, on loopback. It is a module of its own, so that raftmq does not depend on its peers.
// scripts/bench.sh runs it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"syscall"
	"time"
)

const (
	messageBytes = 1 << 10
	// leadIn precedes each measurement.
	leadIn   = time.Second
	patience = 2 * time.Minute
)

var (
	binaries  = flag.String("binaries", "", "folder that holds raftmq, nats-server and RocketMQ's class paths")
	only      = flag.String("systems", "", "run only the systems whose names match this `regexp`")
	rounds    = flag.Int("rounds", 3, "fresh clusters of each system")
	repeats   = flag.Int("repeats", 1, "runs of each workload on a cluster")
	duration  = flag.Duration("duration", 4*time.Second, "length of a run")
	jvmWarmup = flag.Duration("jvm-warmup", 2*time.Minute, "full load on a Java broker before it is measured")
	plotFile  = flag.String("plot", "", "draw latency against throughput in this SVG or PNG `file`")
)

// figures are those of one run. Latencies are in milliseconds.
type figures struct{ rate, p50, p99 float64 }

// A cluster runs workloads, and checks after each that it holds what it acknowledged.
type cluster interface {
	// run gives errors.ErrUnsupported for a workload that does not apply.
	run(ctx context.Context, w workload) (figures, error)
}

type system struct {
	name   string
	fsync  string // before an acknowledgement
	start  func(context.Context, *fleet) (cluster, error)
	isJava bool
	// overGRPC says which workloads it runs.
	overGRPC bool
}

const dledger = "RocketMQ DLedger"

// DLedger is first, because its peak sets the rate at which deliveries are timed.
var systems = []system{
	{name: dledger, fsync: "none", start: startDLedger, isJava: true},
	{name: "raftmq, 1 group", fsync: "majority", start: raftmqNodes{groups: 1}.start},
	{name: "NATS, sync always", fsync: "majority", start: natsServers{syncAlways: true}.start},
	{name: "NATS, default", fsync: "none", start: natsServers{}.start},
	{name: "raftmq, 3 groups", fsync: "majority", start: raftmqNodes{groups: 3}.start},
	{name: "RocketMQ Controller", fsync: "master only", start: startController, isJava: true},
	{name: "gRPC: RocketMQ proxy, 1 node", fsync: "none", start: startProxy, isJava: true, overGRPC: true},
	{name: "gRPC: raftmq, 1 node", fsync: "its only replica", start: raftmqNodes{groups: 1, alone: true, overGRPC: true}.start, overGRPC: true},
	{name: "gRPC: raftmq, 3 nodes", fsync: "majority", start: raftmqNodes{groups: 3, overGRPC: true}.start, overGRPC: true},
}

func main() {
	flag.Parse()
	log.SetFlags(log.Ltime)
	chosen, err := regexp.Compile(*only)
	if err != nil || *binaries == "" || *rounds < 1 || *repeats < 1 || *duration <= 0 {
		log.Fatal("run this through scripts/bench.sh, with positive numbers and a valid regular expression")
	}
	systems = slices.DeleteFunc(systems, func(s system) bool { return !chosen.MatchString(s.name) })
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	all := newResults()
	err = alternate(ctx, all)
	stop()
	if err := errors.Join(err, all.print(os.Stdout), all.plot(*plotFile)); err != nil {
		log.Fatal(err)
	}
}

// alternate takes the systems in turn, so that a slow spell of the machine falls on all of them.
// One that fails does not stop the others.
func alternate(ctx context.Context, all *results) (failures error) {
	for round := range *rounds {
		for _, s := range systems {
			processes, err := newFleet()
			if err != nil || ctx.Err() != nil {
				return errors.Join(failures, err, ctx.Err(), processes.close())
			}
			if err = measure(ctx, s, processes, all); err != nil {
				log.Printf("%s failed: %v\n%s", s.name, err, processes.output())
				failures = errors.Join(failures, fmt.Errorf("round %d, %s: %w", round+1, s.name, err))
			}
			failures = errors.Join(failures, processes.close())
		}
	}
	return failures
}

// warmUp runs the peak load. Receives take each message once, so over gRPC it sends first.
func warmUp(ctx context.Context, s system, c cluster) {
	length := 15 * time.Second
	if s.isJava {
		length = *jvmWarmup
	}
	loads := []workload{{inFlight: peakInFlight, duration: length}}
	if s.overGRPC {
		loads = []workload{{inFlight: peakInFlight, overGRPC: true, duration: length * 2 / 3}, {read: true, overGRPC: true, duration: length / 3}}
	}
	for _, w := range loads {
		if _, err := c.run(ctx, w); err != nil {
			log.Printf("%s, while warming up: %v", s.name, err) // a cold JVM sheds load
		}
	}
}

func measure(ctx context.Context, s system, processes *fleet, all *results) error {
	c, err := s.start(ctx, processes)
	if err != nil {
		return err
	}
	warmUp(ctx, s, c)
	all.memory[s.name] = append(all.memory[s.name], processes.mostAnonymousMiB())
	for range *repeats {
		for _, w := range workloads {
			if w.duration = *duration; w.delivery {
				w.rate = all.deliveryRate()
			}
			switch run, err := c.run(ctx, w); {
			case errors.Is(err, errors.ErrUnsupported):
			case err != nil:
				return fmt.Errorf("%s: %w", w.name, err)
			default:
				log.Printf("%s, %s: %.0f messages/s, p99 %.1f ms", s.name, w.name, run.rate, run.p99)
				all.add(w.name, s.name, run)
			}
		}
	}
	return nil
}
