package simulation

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/raftmq/raftmq/broker"
	"github.com/raftmq/raftmq/cluster"
	"github.com/raftmq/raftmq/server"
	"github.com/raftmq/raftmq/simulation/internal/simnet"
	"github.com/raftmq/raftmq/simulation/simdisk"
)

const (
	nameServerPort = 9876
	brokerPort     = 10911
	volumeBytes    = 256 << 20
	reserveBytes   = 16 << 20
	// stopPatience is how long a service manager waits for a stop before it kills.
	stopPatience = 10 * time.Second
)

// node is one machine, with a service manager that keeps raftmq running on it.
type node struct {
	world     *world
	name      string
	ip        netip.Addr
	zone      string
	founder   bool
	disk      *simdisk.Disk
	skew      atomic.Int64 // how far its clock is ahead, as a time.Duration
	lostPower atomic.Bool  // ever
	wasFull   atomic.Bool  // ever
	mayDrain  atomic.Bool  // an operator has given up on a request to drain it, which may arrive at any later time

	mu      sync.Mutex
	holds   int      // the faults that keep it down
	process *process // nil while it is down
}

// process is one run of raftmq. Goroutines cannot be killed, so a killed one loses its network, its disk
// and its log, and is then closed as usual, unseen by the rest.
type process struct {
	net     *simnet.Process
	mount   *simdisk.Mount
	stop    context.CancelFunc
	killed  atomic.Bool
	ended   chan struct{}
	cluster atomic.Pointer[cluster.Node]
}

func (n *node) address(port int) string { return netip.AddrPortFrom(n.ip, uint16(port)).String() }

func (n *node) endpoint() broker.Endpoint {
	return broker.Endpoint{Host: n.ip.String(), NameServerPort: nameServerPort, BrokerPort: brokerPort}
}

// running returns the node's part in the cluster, or nil if it is down or still starting.
func (n *node) running() *cluster.Node {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.process == nil {
		return nil
	}
	return n.process.cluster.Load()
}

// release ends one hold, and starts the node if that was the last.
func (n *node) release() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.holds--; n.holds > 0 {
		return
	}
	ctx, stop := context.WithCancel(context.Background())
	p := &process{net: n.world.net.Start(n.ip), mount: n.disk.Mount(), stop: stop, ended: make(chan struct{})}
	n.process = p
	go func() {
		err := n.serve(ctx, p)
		if close(p.ended); ctx.Err() == nil {
			n.exited(err)
		} else if err != nil && !p.killed.Load() && !errors.Is(err, context.Canceled) {
			n.judgeExit(err)
		}
	}()
}

// kill is SIGKILL, which the page cache survives. The node stays down until release.
func (n *node) kill() { n.end((*simnet.Process).Kill, 1) }

// cutPower is kill, but peers hear nothing, and the disk loses some of what was not synced.
func (n *node) cutPower() {
	n.end((*simnet.Process).CutPower, 1)
	n.lostPower.Store(true)
	n.disk.CutPower()
}

// end takes the process away at once, and adds holds.
func (n *node) end(disconnect func(*simnet.Process), holds int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.holds += holds
	if p := n.process; p != nil {
		p.killed.Store(true)
		p.mount.Kill()
		disconnect(p.net)
		p.stop()
	}
	n.process = nil
}

// terminate is SIGTERM. Only its disk may keep the process from ending in time. The node stays down until release.
func (n *node) terminate() {
	n.mu.Lock()
	n.holds++
	p := n.process
	n.mu.Unlock()
	if p == nil {
		return
	}
	defer n.end((*simnet.Process).Kill, 0)
	p.stop()
	select {
	case <-p.ended:
	case <-time.After(stopPatience):
		if !p.killed.Load() && !n.disk.DisturbedSince(time.Now().Add(-stopPatience)) {
			n.world.violate(Crashed, fmt.Errorf("%s has not stopped in %v", n.name, stopPatience))
		}
	}
}

// exited starts a process again that has ended by itself, unless the node has left the cluster.
func (n *node) exited(err error) {
	n.kill()
	if n.judgeExit(err); !errors.Is(err, cluster.ErrRemoved) {
		time.Sleep(time.Second)
		n.release()
	}
}

func (n *node) judgeExit(err error) {
	n.world.log.Info("exits", "node", n.name, "error", err)
	if !errors.Is(err, syscall.ENOSPC) && !errors.Is(err, cluster.ErrRemoved) {
		n.world.violate(Crashed, fmt.Errorf("%s: %w", n.name, err))
	}
}

// serve is `raftmq serve` without its HTTP port.
func (n *node) serve(ctx context.Context, p *process) error {
	clusterConfig, brokerConfig, err := n.configure(p)
	if err != nil {
		return err
	}
	defer func() { _ = clusterConfig.Host.Gossip.Shutdown() }()
	var serving atomic.Bool
	clusterConfig.Serving = serving.Load
	member, err := cluster.Start(ctx, clusterConfig)
	if err != nil {
		return err
	}
	p.cluster.Store(member)
	b, err := server.StartBroker(ctx, member, brokerConfig)
	if err == nil {
		serving.Store(true)
		select {
		case <-member.Done():
		case <-ctx.Done():
		}
		_ = server.StopBroker(member, b) // clients take an unanswered request as unknown
	} else if ctx.Err() != nil || member.Err() != nil {
		err = nil
	}
	return errors.Join(err, member.Err(), member.Close())
}

func (n *node) configure(p *process) (cluster.Config, broker.Config, error) {
	w, booted := n.world, time.Now()
	noteFirstReading := sync.OnceFunc(func() {
		if time.Duration(n.skew.Load()).Abs() > w.shape.Drift {
			w.startedWrong.Store(true)
		}
	})
	log := slog.New(nodeLog{w.log.Handler(), n, p}).With("node", n.name)
	b := broker.Config{
		Listeners: []broker.Listener{{Bind: n.endpoint(), Advertise: n.endpoint()}},
		Values:    w.shape.settings(), Topics: []broker.Topic{{Name: probeTopic, Queues: 1}},
		Logger: log, Network: p.net,
	}
	gossip, err := p.net.Gossip(n.address(cluster.DefaultGossipPort))
	c := cluster.Config{
		Name: n.name, DataDir: "/data", Bind: n.ip.String(), Join: w.addresses(cluster.DefaultGossipPort),
		SegmentBytes: w.shape.SegmentBytes, CheckpointBytes: w.shape.CheckpointBytes, KeyIndex: w.shape.KeyIndex, MinFreeBytes: reserveBytes,
		Meta: b.Meta(), Logger: log, Zone: n.zone, Placement: cluster.Placement{Replicas: w.shape.Replicas, HealAfter: w.shape.HealAfter},
		Host: cluster.Host{Network: p.net, Disk: p.mount, Gossip: gossip, Clock: func() (time.Time, time.Duration) {
			noteFirstReading()
			now := time.Now()
			return now.Add(time.Duration(n.skew.Load())), now.Sub(booted)
		}},
	}
	if n.founder {
		c.Expect, c.Groups = w.shape.Nodes, w.shape.Groups
	}
	return c, b, err
}
