package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/raftmq/raftmq/cluster/internal/clock"
	"github.com/raftmq/raftmq/cluster/internal/gossip"
	"github.com/raftmq/raftmq/cluster/internal/peer"
	"github.com/raftmq/raftmq/cluster/internal/replica"
	"github.com/raftmq/raftmq/fsm"
)

// The services that nodes offer each other for the cluster's own purposes.
const (
	rosterService   = "cluster/roster"
	reportService   = "cluster/report"
	fitnessService  = "cluster/fitness"
	transferService = "cluster/transfer"
	drainService    = "cluster/drain"
)

// probeTimeout bounds a call that its handler answers from memory.
const probeTimeout = time.Second

// none is an empty request or response.
type none struct{}

func (n *Node) offerServices() {
	n.lobby.Handle(rosterService, peer.JSON(func(context.Context, none) (fsm.Roster, error) { return n.roster(), nil }))
	n.relay.Handle(reportService, peer.JSON(func(context.Context, none) (report, error) { return n.report(), nil }))
	n.relay.Handle(clockService, peer.JSON(func(context.Context, none) (clock.Reading, error) { return n.clock.Read(), nil }))
	n.relay.Handle(fitnessService, action(n.proveFitness))
	n.relay.Handle(transferService, action(n.transferHere))
	n.relay.Handle(digestService, peer.JSON(n.digestAtMark))
	n.relay.Handle(drainService, action(n.drainHere))
	n.relay.Handle(roomService, peer.JSON(n.reportRoom))
}

// action adapts a handler that answers only whether it succeeded.
func action[Request any](do func(context.Context, Request) error) peer.Handler {
	return peer.JSON(func(ctx context.Context, request Request) (none, error) { return none{}, do(ctx, request) })
}

// order calls an action.
func order(ctx context.Context, call peer.Caller, service string, request any) error {
	_, err := peer.Ask[none](ctx, call, service, request)
	return err
}

func (n *Node) servePort(listener net.Listener) {
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	n.stopPort = func() {
		stop()
		<-stopped
	}
	go func() {
		defer close(stopped)
		(&peer.Server{Secured: n.keys.TLS, Admit: n.admit, Logger: n.log}).Serve(ctx, listener)
	}()
}

// admit refuses every connection that was meant for another cluster, another run of this node, or another server.
func (n *Node) admit(hello peer.Hello) (peer.Taker, error) {
	cluster := n.roster().ClusterID
	switch hello.Purpose {
	case peer.Admin:
		if len(n.Groups()) == 0 {
			return nil, fmt.Errorf("%s is in no cluster yet; its log says what it waits for", n.Name())
		}
		return func(ctx context.Context, conn net.Conn) { n.admin.Taker(conn.RemoteAddr().String())(ctx, conn) }, nil
	case peer.Lobby:
		return n.lobby.Taker(hello.From), n.checkInstance(hello)
	}
	if cluster == "" || hello.Cluster != cluster {
		return nil, fmt.Errorf("%s is not in cluster %q", n.Name(), hello.Cluster)
	}
	switch hello.Purpose {
	case peer.Relay:
		return n.relay.Taker(hello.From), n.checkInstance(hello)
	case peer.Replica:
		return n.admitToReplica(hello)
	}
	return nil, fmt.Errorf("%s knows no purpose %d for a connection", n.Name(), hello.Purpose)
}

func (n *Node) checkInstance(hello peer.Hello) error {
	if instance := n.gossip.Instance(); hello.Target != instance {
		return fmt.Errorf("this is %s, not %q", instance, hello.Target)
	}
	return nil
}

func (n *Node) admitToReplica(hello peer.Hello) (peer.Taker, error) {
	g, err := n.group(hello.Group)
	if err != nil {
		return nil, err
	}
	r := g.replica()
	if string(r.ID()) != hello.Target {
		return nil, fmt.Errorf("this is server %s, not %q", r.ID(), hello.Target)
	}
	return func(_ context.Context, conn net.Conn) { r.Accept(conn) }, nil
}

func (n *Node) group(index int) (*Group, error) {
	if groups := n.Groups(); index >= 0 && index < len(groups) {
		return groups[index], nil
	}
	return nil, fmt.Errorf("%s has not opened group %d", n.Name(), index)
}

func (n *Node) isSelf(m gossip.Member) bool { return m.Instance == n.gossip.Instance() }

// instances returns where the named node may be, likeliest first. The handshake settles it.
func (n *Node) instances(name string) []gossip.Member {
	own := n.roster().ClusterID
	var known, newcomers []gossip.Member
	for _, m := range n.gossip.Members() {
		switch {
		case m.Name != name:
		case m.Cluster == own:
			known = append(known, m)
		case m.Cluster == "":
			newcomers = append(newcomers, m) // word of its entry may be on its way
		}
	}
	return slices.Concat(known, newcomers)
}

func errUnseen(name string) error { return fmt.Errorf("gossip shows no running node named %q", name) }

func (n *Node) dialer() peer.Dialer {
	return peer.Dialer{Network: n.config.Host.Network, Secured: n.keys.TLS}
}

func (n *Node) dialServer(ctx context.Context, group int, target replica.ID) (net.Conn, error) {
	hello := peer.Hello{Purpose: peer.Replica, Cluster: n.roster().ClusterID, From: n.Name(), Group: group, Target: string(target)}
	instances := n.instances(target.Node())
	if len(instances) == 0 {
		return nil, errUnseen(target.Node())
	}
	var errs []error
	for _, m := range instances {
		conn, err := n.dialer().Dial(ctx, m.PeerAddress, hello)
		if err == nil {
			return conn, nil
		}
		errs = append(errs, err)
	}
	return nil, errors.Join(errs...)
}

func (n *Node) local(services *peer.Services) peer.Caller {
	return func(ctx context.Context, service string, request []byte) ([]byte, error) {
		return services.Call(ctx, n.Name(), service, request)
	}
}

func (n *Node) lobbyOf(m gossip.Member) peer.Caller {
	if n.isSelf(m) {
		return n.local(&n.lobby)
	}
	return n.pool.Caller(m.PeerAddress, peer.Hello{Purpose: peer.Lobby, From: n.Name(), Target: m.Instance})
}

func (n *Node) relayOf(name string) peer.Caller {
	if name == n.Name() {
		return n.local(&n.relay)
	}
	instances := n.instances(name)
	if len(instances) == 0 {
		return func(context.Context, string, []byte) ([]byte, error) { return nil, errUnseen(name) }
	}
	m := instances[0]
	return n.pool.Caller(m.PeerAddress, peer.Hello{Purpose: peer.Relay, Cluster: n.roster().ClusterID, From: n.Name(), Target: m.Instance})
}

// Handle offers a service to the Call of every node. Handlers run concurrently, and must return when ctx ends.
func (n *Node) Handle(service string, h func(ctx context.Context, from string, request []byte) ([]byte, error)) {
	n.relay.Handle(service, h)
}

// Call runs a service on the named node, which may be this one. It is never repeated, and after an
// error it may or may not have run. Another node's error arrives as text. Bodies hold up to 64 MiB.
func (n *Node) Call(ctx context.Context, node, service string, request []byte) ([]byte, error) {
	return n.relayOf(node)(ctx, service, request)
}
