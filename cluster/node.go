// Package cluster runs one node's replicas of the Raft groups, and keeps the cluster in shape:
// it founds or joins it, replaces servers that lost their data, spreads leaders, and carries out
// the operator's changes. docs/membership.md explains how.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/raftmq/raftmq/cluster/internal/clock"
	"github.com/raftmq/raftmq/cluster/internal/datadir"
	"github.com/raftmq/raftmq/cluster/internal/gossip"
	"github.com/raftmq/raftmq/cluster/internal/peer"
	"github.com/raftmq/raftmq/cluster/internal/replica"
	"github.com/raftmq/raftmq/cluster/internal/secret"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/metronome"
)

// ErrRemoved is a Node's Err after an operator has removed it from its cluster.
var ErrRemoved = errors.New("this node was removed from the cluster")

// tick is how often a loop looks again without having been woken.
const tick = 200 * time.Millisecond

// Node is this process's part in a cluster. Its methods are safe for concurrent use.
type Node struct {
	config Config
	log    *slog.Logger
	keys   secret.Keys
	dir    *datadir.Dir
	gossip *gossip.Gossip
	pool   *peer.Pool
	clock  *clock.Clock

	lobby, relay, admin peer.Services

	groups    atomic.Pointer[[]*Group]
	view      atomic.Pointer[view]
	space     space
	watchdog  replica.Watchdog
	backups   backupSources
	draining  atomic.Bool
	dissents  atomic.Value // []Dissent
	drainHook atomic.Pointer[func(context.Context) error]
	changed   signal // what Changed reports
	stirred   signal // anything that a loop may have to act on

	life     context.Context // ends at Close
	end      context.CancelFunc
	verdict  context.Context // ends, with the cause, when the node cannot go on
	condemn  context.CancelCauseFunc
	loops    sync.WaitGroup
	stopPort func()
	close    func() error
}

// Start returns once the node has founded or joined its cluster and has opened its groups, which
// need not have leaders yet. Until then it logs what it waits for. ctx bounds only the start.
func Start(ctx context.Context, config Config) (*Node, error) {
	config, err := config.complete()
	if err != nil {
		return nil, err
	}
	n := &Node{config: config, log: config.Logger, clock: clock.New(config.Host.Clock)}
	n.groups.Store(new([]*Group))
	n.view.Store(new(view))
	n.life, n.end = context.WithCancel(context.Background())
	n.verdict, n.condemn = context.WithCancelCause(context.Background())
	n.close = sync.OnceValue(n.shutDown)
	if err := n.start(ctx); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

func (n *Node) start(ctx context.Context) (err error) {
	if n.keys, err = secret.Derive(n.config.Secret); err != nil {
		return err
	}
	if n.dir, err = datadir.Open(n.config.Host.Disk, n.config.DataDir, n.Name(), string(replica.NewID(n.Name()))); err != nil {
		return err
	}
	n.sizeUpDisk()
	if err := n.checkDirectory(); err != nil {
		return err
	}
	if err := n.enter(ctx); err != nil {
		return err
	}
	n.logSizes()
	n.checkSpace()
	if err := n.openGroups(); err != nil {
		return err
	}
	n.startClock()
	n.offerAdmin()
	n.observe(time.Now())
	n.loops.Go(n.watchSpace)
	n.loop(n.keepPace)
	n.loop(func() { n.observe(time.Now()) })
	n.loop(n.followRoster)
	n.loops.Go(n.scrub)
	return nil
}

// listen opens the peer port and starts to gossip. The port answers once serve is called.
func (n *Node) listen(a addresses) (serve func(), err error) {
	listener, err := n.config.Host.Network.Listen(a.peer.String())
	if err != nil {
		return nil, fmt.Errorf("cannot open the peer port (see --bind and --peer-port): %w", err)
	}
	roster := n.roster()
	n.gossip, err = gossip.Start(gossip.Config{
		Name: n.Name(), Bind: a.gossip, Advertise: a.advertisedGossip, Join: n.config.Join, Key: n.keys.Gossip,
		Transport: n.config.Host.Gossip, Logger: n.log, OnChange: n.stirred.fire,
		Card: gossip.Card{
			Cluster: roster.ClusterID, RosterVersion: roster.Version, PeerAddress: a.advertisedPeer,
			Started: time.Now().UnixNano(), Level: fsm.Level, Founder: n.config.Expect > 0, Meta: n.config.Meta,
		},
	})
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	n.pool = peer.NewPool(n.dialer())
	return func() { n.servePort(listener) }, nil
}

// loop runs step whenever something stirs, and at least every tick, until Close.
func (n *Node) loop(step func()) {
	n.loops.Go(func() {
		_ = n.await(n.life, func() bool { step(); return false })
	})
}

// await returns once done does, which it asks whenever something stirs and at least every tick.
func (n *Node) await(ctx context.Context, done func() bool) error {
	for ctx.Err() == nil {
		stirred := n.stirred.next()
		if done() {
			return nil
		}
		select {
		case <-stirred:
		case <-metronome.Next(tick):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// Name returns the node's name.
func (n *Node) Name() string { return n.config.Name }

// ClusterName returns the name that the cluster was founded with.
func (n *Node) ClusterName() string { return n.roster().ClusterName }

// Level returns the cluster's feature level.
func (n *Node) Level() int { return n.roster().Level }

// Groups returns the groups in order. Every node hosts all of them. The list may grow, and must not be changed.
func (n *Node) Groups() []*Group { return *n.groups.Load() }

// Changed returns a channel that is closed at the next change of leaders, peers, groups or CutOff.
func (n *Node) Changed() <-chan struct{} { return n.changed.next() }

// Done is closed when the node cannot go on and should be closed. Err then says why.
func (n *Node) Done() <-chan struct{} { return n.verdict.Done() }

// Err returns nil until Done is closed, and then the reason, such as ErrRemoved.
func (n *Node) Err() error { return context.Cause(n.verdict) }

// Close checkpoints the groups and releases everything. HandOver first spares the others an election.
func (n *Node) Close() error { return n.close() }

func (n *Node) shutDown() error {
	n.end()
	groups := n.Groups()
	outcomes := make([]error, len(groups))
	var closing sync.WaitGroup
	for i, g := range groups {
		// Closing a replica also ends any change to it that a loop is waiting for.
		closing.Go(func() { outcomes[i] = g.close() })
	}
	closing.Wait()
	n.loops.Wait()
	errs := slices.Clone(outcomes)
	for _, g := range n.Groups()[len(groups):] {
		errs = append(errs, g.close())
	}
	if n.gossip != nil {
		n.pool.Close()
		n.stopPort()
		errs = append(errs, n.gossip.Close())
	}
	if n.dir != nil {
		errs = append(errs, n.dir.Close())
	}
	return errors.Join(errs...)
}
