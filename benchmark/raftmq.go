package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

const raftmqBrokerPort = 10

// raftmqNodes is three nodes with default settings, or one.
type raftmqNodes struct {
	groups int
	alone  bool
	// release runs the last release in place of this source.
	release bool
	// overGRPC runs the workloads of gRPC, and no others.
	overGRPC bool
}

func (n raftmqNodes) start(ctx context.Context, f *fleet) (cluster, error) {
	nodes := map[bool]int{false: 3, true: 1}[n.alone]
	var c remoting
	for node := range nodes {
		port := basePort + 100*node
		flags := fmt.Sprintf("serve --id n%d --data n%[1]d --groups %d --gossip-port %d --namesrv-port %d --peer-port %d --http-port %d --broker-port %d",
			node, n.groups, port, port+nameServerPort, port+2, port+3, port+raftmqBrokerPort)
		program := "raftmq-release"
		if !n.release {
			program, flags = "raftmq", fmt.Sprint(flags, " --grpc-port ", port+grpcPort)
		}
		if !n.alone {
			flags += fmt.Sprintf(" --expect 3 --join %s,%s,%s", address(0), address(100), address(200))
		}
		if n.overGRPC {
			c.grpc = append(c.grpc, address(100*node+grpcPort))
		}
		if err := f.start(built(program), strings.Fields(flags)...); err != nil {
			return nil, err
		}
	}
	if n.groups == 1 {
		c.follower = raftmqFollower
	}
	_, err := raftmq(ctx, new(any), "status", "--json", "--wait", patience.String())
	return c, err
}

func raftmqFollower(ctx context.Context) (string, error) {
	var status struct{ Groups []struct{ Leader string } }
	if _, err := raftmq(ctx, &status, "status", "--json"); err != nil {
		return "", err
	}
	switch status.Groups[0].Leader {
	case "":
		return "", errors.New("the group has no leader")
	case "n0":
		return address(100 + raftmqBrokerPort), nil
	}
	return address(raftmqBrokerPort), nil
}
