package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
)

// raftmqCluster is three nodes with default settings, driven by `raftmq bench`.
type raftmqCluster struct{ groups int }

func (c raftmqCluster) measure(ctx context.Context, f *fleet) (figures, error) {
	for node := range 3 {
		port := basePort + 100*node
		flags := fmt.Sprintf("serve --id n%d --data n%[1]d --expect 3 --groups %d --join %s,%s,%s "+
			"--gossip-port %d --namesrv-port %d --peer-port %d --http-port %d --broker-port %d",
			node, c.groups, address(0), address(100), address(200), port, port+1, port+2, port+3, port+10)
		if err := f.start("raftmq", strings.Fields(flags)...); err != nil {
			return figures{}, err
		}
	}
	if _, err := raftmq(ctx, "status", "--wait", patience.String()); err != nil {
		return figures{}, err
	}
	output, err := raftmq(ctx, "bench", "--json", "--size", fmt.Sprint(messageBytes), "--in-flight", fmt.Sprint(*inFlight),
		"--warmup", warmup.String(), "--duration", duration.String())
	if err != nil {
		return figures{}, err
	}
	var result struct {
		MessagesPerSecond float64
		LatencyMs         struct{ P50, P99 float64 }
	}
	err = json.Unmarshal(output, &result)
	return figures{result.MessagesPerSecond, result.LatencyMs.P50, result.LatencyMs.P99}, err
}

func raftmq(ctx context.Context, args ...string) ([]byte, error) {
	var complaints strings.Builder
	command := exec.CommandContext(ctx, filepath.Join(*binaries, "raftmq"), append(args, "--namesrv", address(1))...)
	command.Stderr = &complaints
	output, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("raftmq %s: %w\n%s", args[0], err, &complaints)
	}
	return output, nil
}
