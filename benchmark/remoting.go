package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"time"
)

const nameServerPort, grpcPort = 1, 4

// remoting is a cluster that `raftmq bench` drives.
type remoting struct {
	// follower, if set, finds the broker address of a node that does not lead.
	follower func(context.Context) (string, error)
	// grpc, if set, are the addresses that take the messages.
	grpc []string
	// noPops is for RocketMQ 4.
	noPops bool
}

// awaitSends returns once the cluster takes messages.
func (c remoting) awaitSends(ctx context.Context) error {
	return eventually(ctx, func() error {
		_, err := c.run(ctx, workload{inFlight: 1, overGRPC: c.grpc != nil, duration: 100 * time.Millisecond})
		return err
	})
}

func (c remoting) run(ctx context.Context, w workload) (figures, error) {
	if w.overGRPC != (c.grpc != nil) || w.pop > 0 && c.noPops {
		return figures{}, errors.ErrUnsupported
	}
	if w.java {
		return runJava(ctx, w)
	}
	args := []string{"bench", "--json", "--duration", w.duration.String()}
	if w.overGRPC {
		args = append(args, "--grpc", strings.Join(c.grpc, ";"), "--topic", "orders") // the proxy refuses the cluster's name
	}
	switch {
	case w.pop > 0:
		args = append(args, "--pop", strconv.Itoa(w.pop), "--in-flight", strconv.Itoa(w.inFlight))
	case w.read && w.overGRPC:
		args = append(args, "--read")
	case w.read:
		args = append(args, "--read", "--warmup", leadIn.String(), "--connections", "4")
	default:
		args = append(args, "--warmup", w.leadIn().String(), "--size", strconv.Itoa(messageBytes), "--in-flight", strconv.Itoa(w.inFlight),
			"--rate", strconv.Itoa(w.rate), fmt.Sprint("--consume=", w.rate > 0))
	}
	if w.follower {
		if c.follower == nil {
			return figures{}, errors.ErrUnsupported
		}
		follower, err := c.follower(ctx)
		if err != nil {
			return figures{}, err
		}
		args = append(args, map[bool]string{false: "--broker", true: "--consume-at"}[w.rate > 0], follower)
	}
	var result benchResult
	cpu, err := raftmq(ctx, &result, args...)
	if w.rate > 0 {
		result.LatencyMs = result.DeliveryMs
	}
	if w.read && result.Acknowledged == 0 { // pulls are not counted during the warm-up
		result.Acknowledged = result.MessagesPerSecond * (leadIn + w.duration).Seconds()
	}
	return result.figures(cpu), err
}

// benchResult is what `raftmq bench` prints.
type benchResult struct {
	MessagesPerSecond, Acknowledged float64
	LatencyMs, DeliveryMs           struct{ P50, P99 float64 }
}

func (r benchResult) figures(cpu time.Duration) figures {
	return figures{
		rate: r.MessagesPerSecond, p50: r.LatencyMs.P50, p99: r.LatencyMs.P99,
		messages: r.Acknowledged, generatorCPU: float64(cpu.Microseconds()) / r.Acknowledged,
	}
}

// raftmq is runForJSON for a command against the cluster.
func raftmq(ctx context.Context, into any, args ...string) (cpu time.Duration, _ error) {
	return runForJSON(exec.CommandContext(ctx, built("raftmq"), append(args, "--namesrv", address(nameServerPort))...), into)
}

// runForJSON decodes what a command prints, and returns its CPU time.
func runForJSON(command *exec.Cmd, into any) (cpu time.Duration, _ error) {
	var complaints strings.Builder
	command.Stderr = &complaints
	output, err := command.Output()
	if err != nil {
		text := complaints.String()
		return 0, fmt.Errorf("%s %s: %w\n%s%s", command.Args[0], command.Args[1], err, output, text[max(0, len(text)-1000):])
	}
	return command.ProcessState.UserTime() + command.ProcessState.SystemTime(), json.Unmarshal(output, into)
}
