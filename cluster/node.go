// Package cluster runs one node's replicas of the Raft groups, and keeps the cluster in shape:
// it founds or joins it, moves replicas, replaces servers that lost their data, spreads leaders, and carries
// out the operator's changes. docs/membership.md and docs/placement.md explain how.
//
// A Node is made of parts. Each holds the base, and only parts that come before it in the Node's fields.
package cluster

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/raftmq/raftmq/cluster/internal/clock"
	"github.com/raftmq/raftmq/cluster/internal/datadir"
	"github.com/raftmq/raftmq/cluster/internal/membership"
	"github.com/raftmq/raftmq/cluster/internal/mesh"
	"github.com/raftmq/raftmq/cluster/internal/peer"
	"github.com/raftmq/raftmq/cluster/internal/space"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/loop"
	"github.com/raftmq/raftmq/internal/passwords"
)

// ErrRemoved is a Node's Err after an operator has removed it from its cluster.
var ErrRemoved = errors.New("this node was removed from the cluster")

// removalGrace lets a removed node's last answers leave before it stops.
const removalGrace = 500 * time.Millisecond

// base is what all parts of a node share.
type base struct {
	config Config
	log    *slog.Logger
	loops  *loop.Runner
	dir    *datadir.Dir
	space  *space.Monitor
	clock  *clock.Clock
	mesh   *mesh.Mesh
	roster *membership.Roster
	// keyring seals and opens users' passwords.
	keyring passwords.Keyring
}

// Node is this process's part in a cluster. It and its parts are safe for concurrent use.
type Node struct {
	*base
	adminServices map[string]peer.Handler
	health        *Health
	groups        *Directory
	members       *Members
	capacity      *Capacity
	reporter      *reporter
	verifier      *verifier
	readiness     *readiness
	leaders       *balancer
	drainer       *Drainer
	surveyor      *surveyor
	changes       *rosterEditor

	failed context.Context // ends, with the cause, when the node cannot go on
	fail   context.CancelCauseFunc
	close  func() error
}

// Name returns the node's name.
func (n *Node) Name() string { return n.mesh.Self() }

// Roster returns the newest roster that the node knows. It must not be changed.
func (n *Node) Roster() fsm.Roster { return n.roster.Current() }

// Directory returns the groups.
func (n *Node) Directory() *Directory { return n.groups }

// Clock tells the cluster's time.
func (n *Node) Clock() *clock.Clock { return n.clock }

// Network reaches the other nodes.
func (n *Node) Network() *mesh.Mesh { return n.mesh }

// Members says how the cluster's nodes are doing.
func (n *Node) Members() *Members { return n.members }

// Health says whether this node should lead and serve clients.
func (n *Node) Health() *Health { return n.health }

// Volume describes this node's disk.
func (n *Node) Volume() *space.Monitor { return n.space }

// Capacity says whether the cluster's disks can take more.
func (n *Node) Capacity() *Capacity { return n.capacity }

// Drainer readies a node to be stopped.
func (n *Node) Drainer() *Drainer { return n.drainer }

// Status asks every member, for up to a second, and says which did not answer. It writes to no log.
func (n *Node) Status(ctx context.Context) Status { return n.reporter.status(ctx) }

// HandOver has the node drain, so that it gives up every leadership now and later. It returns when
// others lead, when there is nobody to take over, or when ctx ends.
func (n *Node) HandOver(ctx context.Context) {
	n.health.setDraining(true)
	_ = n.loops.Await(ctx, func() bool {
		// Any candidate is worth waiting for: a leader that was just elected has heard from none yet.
		return every(n.groups.replicas(), func(g *Group) bool { return !g.IsLeader() || len(n.leaders.candidates(g)) == 0 })
	})
}

// Changed returns a channel that is closed at the next change of leaders, peers, groups or CutOff.
func (n *Node) Changed() <-chan struct{} { return n.loops.Changed() }

// Done is closed when the node cannot go on and should be closed. Err then says why.
func (n *Node) Done() <-chan struct{} { return n.failed.Done() }

// Err returns nil until Done is closed, and then the reason, such as ErrRemoved.
func (n *Node) Err() error { return context.Cause(n.failed) }

// Close checkpoints the groups and releases everything. HandOver first spares the others an election.
func (n *Node) Close() error { return n.close() }

func (n *Node) shutDown() (err error) {
	n.loops.Cancel()
	if n.mesh != nil {
		err = n.groups.close() // this also ends any change to a replica that a loop is waiting for
		n.loops.Wait()
		err = errors.Join(err, n.groups.close(), n.mesh.Close()) // a loop may have opened one more
	}
	return errors.Join(err, n.dir.Close())
}

// followRoster learns of a newer roster and does what it asks of this node.
func (n *Node) followRoster(ctx context.Context) error {
	if err := n.roster.Adopt(n.groups.Metadata().FSM().Roster()); err != nil {
		return err
	}
	if roster, fetched := n.roster.Fetch(ctx, n.mesh.Gossip.Members()); fetched {
		if err := n.roster.Adopt(roster); err != nil {
			return err
		}
	}
	roster := n.Roster()
	if roster.Node(n.Name()) == nil {
		n.readiness.awaitMembers(ctx) // as does the command, if it came through this node
		_ = loop.Sleep(ctx, removalGrace)
		return ErrRemoved
	}
	if err := fsm.CheckLevel(roster.Level); err != nil {
		return err
	}
	return n.groups.follow(n.runGroup)
}

// runGroup starts the background work for a group that has just been opened.
func (n *Node) runGroup(g *Group) {
	n.verifier.watch(g)
	r := &reconciler{Group: g, members: n.members, readiness: n.readiness, leaders: n.leaders, changes: n.changes, fail: n.fail}
	n.loops.Go(func(context.Context) { _ = n.loops.Await(g.ctx, func() bool { r.reconcile(g.ctx); return false }) })
	if !g.isMetadata() {
		n.loops.Go(newLister(g).run)
	}
}

func every[T any](all []T, holds func(T) bool) bool {
	return !slices.ContainsFunc(all, func(one T) bool { return !holds(one) })
}
