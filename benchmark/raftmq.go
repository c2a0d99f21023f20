package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

const raftmqBrokerPort = 10

// raftmqNodes is three nodes with default settings.
type raftmqNodes struct{ groups int }

func (n raftmqNodes) start(ctx context.Context, f *fleet) (cluster, error) {
	for node := range 3 {
		port := basePort + 100*node
		flags := fmt.Sprintf("serve --id n%d --data n%[1]d --expect 3 --groups %d --join %s,%s,%s "+
			"--gossip-port %d --namesrv-port %d --peer-port %d --http-port %d --broker-port %d",
			node, n.groups, address(0), address(100), address(200), port, port+nameServerPort, port+2, port+3, port+raftmqBrokerPort)
		if err := f.start(built("raftmq"), strings.Fields(flags)...); err != nil {
			return nil, err
		}
	}
	var c remoting
	if n.groups == 1 {
		c.follower = raftmqFollower
	}
	return c, raftmq(ctx, new(any), "status", "--json", "--wait", patience.String())
}

func raftmqFollower(ctx context.Context) (string, error) {
	var status struct{ Groups []struct{ Leader string } }
	if err := raftmq(ctx, &status, "status", "--json"); err != nil {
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
