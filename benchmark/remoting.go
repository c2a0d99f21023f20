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
}

// awaitSends returns once the cluster takes messages.
func (c remoting) awaitSends(ctx context.Context) error {
	return eventually(ctx, func() error {
		_, err := c.run(ctx, workload{inFlight: 1, overGRPC: c.grpc != nil, duration: 100 * time.Millisecond})
		return err
	})
}

func (c remoting) run(ctx context.Context, w workload) (figures, error) {
	if w.overGRPC != (c.grpc != nil) {
		return figures{}, errors.ErrUnsupported
	}
	args := []string{"bench", "--json", "--duration", w.duration.String(), fmt.Sprint("--read=", w.read)}
	if w.overGRPC {
		args = append(args, "--grpc", strings.Join(c.grpc, ";"), "--topic", "orders") // the proxy refuses the cluster's name
	}
	if !w.overGRPC || !w.read {
		args = append(args, "--warmup", leadIn.String())
	}
	if !w.read {
		args = append(args, "--size", strconv.Itoa(messageBytes), "--in-flight", strconv.Itoa(w.inFlight), "--rate", strconv.Itoa(w.rate), fmt.Sprint("--consume=", w.delivery))
	}
	if w.follower {
		if c.follower == nil {
			return figures{}, errors.ErrUnsupported
		}
		follower, err := c.follower(ctx)
		if err != nil {
			return figures{}, err
		}
		args = append(args, map[bool]string{false: "--broker", true: "--consume-at"}[w.delivery], follower)
	}
	var result struct {
		MessagesPerSecond     float64
		LatencyMs, DeliveryMs struct{ P50, P99 float64 }
	}
	err := raftmq(ctx, &result, args...)
	if w.delivery {
		result.LatencyMs = result.DeliveryMs
	}
	return figures{result.MessagesPerSecond, result.LatencyMs.P50, result.LatencyMs.P99}, err
}

// raftmq runs a command against the cluster, and decodes the JSON that it prints.
func raftmq(ctx context.Context, into any, args ...string) error {
	var complaints strings.Builder
	command := exec.CommandContext(ctx, built("raftmq"), append(args, "--namesrv", address(nameServerPort))...)
	command.Stderr = &complaints
	output, err := command.Output()
	if err != nil {
		text := complaints.String()
		return fmt.Errorf("raftmq %s: %w\n%s%s", args[0], err, output, text[max(0, len(text)-500):])
	}
	return json.Unmarshal(output, into)
}
