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
	binaries  = flag.String("binaries", "", "folder that holds raftmq, its last release, nats-server and RocketMQ's class paths")
	only      = flag.String("systems", "", "run only the systems whose names match this `regexp`")
	onlyLoads = flag.String("workloads", "", "run only the workloads whose names match this `regexp`")
	rounds    = flag.Int("rounds", 3, "fresh clusters of each system")
	repeats   = flag.Int("repeats", 1, "runs of each workload on a cluster")
	duration  = flag.Duration("duration", 4*time.Second, "length of a run")
	jvmWarmup = flag.Duration("jvm-warmup", 2*time.Minute, "full load on a Java broker before it is measured")
	warmup    = flag.Duration("warmup", 15*time.Second, "the same for any other system")
	plotFile  = flag.String("plot", "", "draw latency against throughput in this SVG or PNG `file`")
)

// figures are those of one run, and 0 where it has none.
type figures struct {
	rate     float64
	p50, p99 float64 // in milliseconds
	messages float64 // with those of the lead-in
	// These are in microseconds for a message. With one group, the busiest server is the leader.
	busiestCPU, serversCPU, generatorCPU float64
}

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
	// inMemory keeps its data on tmpfs, where there is room only for a few runs of sends.
	inMemory bool
}

// The systems that the others are compared with.
const (
	oneGroup, threeGroups = "raftmq, 1 group", "raftmq, 3 groups"
	oneNode, threeNodes   = "gRPC: raftmq, 1 node", "gRPC: raftmq, 3 nodes"
)

var systems = []system{
	{name: oneGroup, fsync: "majority", start: raftmqNodes{groups: 1}.start},
	{name: "last release, 1 group", fsync: "majority", start: raftmqNodes{groups: 1, release: true}.start},
	{name: "NATS, sync always", fsync: "majority", start: natsServers{syncAlways: true}.start},
	{name: threeGroups, fsync: "majority", start: raftmqNodes{groups: 3}.start},
	{name: "last release, 3 groups", fsync: "majority", start: raftmqNodes{groups: 3, release: true}.start},
	{name: "the disk's limit", fsync: "every write", start: startDiskAlone},
	{name: "on tmpfs: raftmq, 1 group", fsync: "no disk", start: raftmqNodes{groups: 1}.start, inMemory: true},
	{name: "on tmpfs: raftmq, 3 groups", fsync: "no disk", start: raftmqNodes{groups: 3}.start, inMemory: true},
	{name: "NATS, default", fsync: "none", start: natsServers{}.start},
	{name: "RocketMQ DLedger", fsync: "none", start: startDLedger, isJava: true},
	{name: "RocketMQ Controller", fsync: "master only", start: startController, isJava: true},
	{name: "RocketMQ, one broker", fsync: "none", start: startOneBroker, isJava: true},
	{name: "gRPC: RocketMQ proxy, 1 node", fsync: "none", start: startProxy, isJava: true, overGRPC: true},
	{name: oneNode, fsync: "its only replica", start: raftmqNodes{groups: 1, alone: true, overGRPC: true}.start, overGRPC: true},
	{name: threeNodes, fsync: "majority", start: raftmqNodes{groups: 3, overGRPC: true}.start, overGRPC: true},
}

func main() {
	flag.Parse()
	log.SetFlags(log.Ltime)
	chosen, err := regexp.Compile(*only)
	loads, badLoads := regexp.Compile(*onlyLoads)
	if err != nil || badLoads != nil || *binaries == "" || *rounds < 1 || *repeats < 1 || *duration <= 0 {
		log.Fatal("run this through scripts/bench.sh, with positive numbers and valid regular expressions")
	}
	systems = slices.DeleteFunc(systems, func(s system) bool { return !chosen.MatchString(s.name) })
	workloads = slices.DeleteFunc(workloads, func(w workload) bool { return !loads.MatchString(w.name) })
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
			processes, err := newFleet(map[bool]string{true: "/dev/shm"}[s.inMemory])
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
	length := *warmup
	if s.isJava {
		length = *jvmWarmup
	} else if s.inMemory {
		length = time.Second
	}
	loads := []workload{{inFlight: peakInFlight, duration: length}}
	if s.overGRPC {
		loads = []workload{{inFlight: peakInFlight, overGRPC: true, duration: length * 2 / 3}, {read: true, overGRPC: true, duration: length / 3}}
	} else if s.isJava {
		loads = append(loads, workload{inFlight: peakInFlight, read: true, pop: 32, duration: length / 6})
	}
	for _, w := range loads {
		if _, err := c.run(ctx, w); err != nil && !errors.Is(err, errors.ErrUnsupported) {
			log.Printf("%s, while warming up: %v", s.name, err) // a cold JVM sheds load
		}
	}
}

// measure goes on after a workload that fails.
func measure(ctx context.Context, s system, processes *fleet, all *results) (failures error) {
	c, err := s.start(ctx, processes)
	if err != nil {
		return err
	}
	runAll := func(fresh bool) {
		for _, w := range workloads {
			if w.duration = *duration; w.fresh != fresh || !s.takes(w) || ctx.Err() != nil {
				continue
			}
			switch run, err := runTimingCPU(ctx, c, processes, w); {
			case errors.Is(err, errors.ErrUnsupported):
			case err != nil:
				failures = errors.Join(failures, fmt.Errorf("%s: %w", w.name, err))
			default:
				log.Printf("%s, %s: %.0f messages/s, p99 %.1f ms", s.name, w.name, run.rate, run.p99)
				all.add(w.name, s.name, run)
			}
		}
	}
	runAll(true)
	warmUp(ctx, s, c)
	if len(processes.processes) > 0 {
		all.memory[s.name] = append(all.memory[s.name], processes.mostAnonymousMiB())
	}
	for i := 0; i < *repeats && (i == 0 || !s.inMemory); i++ {
		runAll(false)
	}
	return failures
}

// takes is false for what would say nothing of the system.
func (s system) takes(w workload) bool {
	switch {
	case s.inMemory:
		return w.plainSends() && w.inFlight >= 64 && !w.fresh
	case s.isJava:
		return !w.fresh
	}
	return true
}

func runTimingCPU(ctx context.Context, c cluster, processes *fleet, w workload) (figures, error) {
	before := processes.cpuTimes()
	run, err := c.run(ctx, w)
	for i, after := range processes.cpuTimes() {
		each := (after - before[i]) / run.messages
		run.busiestCPU, run.serversCPU = max(run.busiestCPU, each), run.serversCPU+each
	}
	return run, err
}
