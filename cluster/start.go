package cluster

import (
	"context"
	"errors"
	"strings"
	"sync"

	"golang.org/x/time/rate"

	"github.com/raftmq/raftmq/cluster/internal/clock"
	"github.com/raftmq/raftmq/cluster/internal/datadir"
	"github.com/raftmq/raftmq/cluster/internal/founding"
	"github.com/raftmq/raftmq/cluster/internal/gossip"
	"github.com/raftmq/raftmq/cluster/internal/membership"
	"github.com/raftmq/raftmq/cluster/internal/mesh"
	"github.com/raftmq/raftmq/cluster/internal/peer"
	"github.com/raftmq/raftmq/cluster/internal/replica"
	"github.com/raftmq/raftmq/cluster/internal/secret"
	"github.com/raftmq/raftmq/cluster/internal/space"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/loop"
	"github.com/raftmq/raftmq/internal/passwords"
)

// Start returns once the node has founded or joined its cluster and has opened its groups, which
// need not have leaders yet. Until then it logs what it waits for. ctx bounds only the start.
func Start(ctx context.Context, config Config) (*Node, error) {
	c, err := config.complete()
	if err != nil {
		return nil, err
	}
	keys, err := secret.Derive(c.Secret, c.OldSecret)
	if err != nil {
		return nil, err
	}
	dir, err := datadir.Open(c.Host.Disk, c.DataDir, c.Name, string(replica.NewID(c.Name)))
	if err != nil {
		return nil, err
	}
	sizes := space.Sizes{MinFree: c.MinFreeBytes, Checkpoint: c.CheckpointBytes, Segment: c.SegmentBytes, MaxFittedSegment: c.MaxFittedSegmentBytes}
	n := &Node{base: &base{
		config: c, log: c.Logger, loops: loop.NewRunner(), dir: dir, space: space.NewMonitor(dir, sizes, c.Logger), clock: clock.New(c.Host.Clock),
		keyring: passwords.NewKeyring(c.Secret, c.OldSecret),
	}}
	n.failed, n.fail = context.WithCancelCause(context.Background())
	n.close = sync.OnceValue(n.shutDown)
	if err = n.join(ctx, keys); err == nil {
		err = n.run()
	}
	if err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

// join opens the ports, and returns once the node is a member of a cluster.
func (n *Node) join(ctx context.Context, keys secret.Keys) error {
	c := n.config
	network := mesh.Config{
		Name: c.Name, Bind: c.Bind, PeerPort: c.PeerPort, GossipPort: c.GossipPort,
		AdvertisePeer: c.AdvertisePeer, AdvertiseGossip: c.AdvertiseGossip, Join: c.Join,
		Keys: keys, Network: c.Host.Network, Transport: c.Host.Gossip, Logger: c.Logger,
		ClusterID: func() string { return n.dir.State().Roster.ClusterID }, OnChange: n.loops.Wake,
	}
	roster := n.dir.State().Roster
	addresses, err := membership.Prepare(ctx, n.loops, roster, network)
	if err != nil {
		return err
	}
	started, _ := c.Host.Clock()
	n.mesh, err = mesh.Open(network, addresses, gossip.Info{
		Cluster: roster.ClusterID, RosterVersion: roster.Version,
		Started: started.UnixNano(), Level: fsm.Level, Founder: c.Expect > 0, Meta: c.Meta,
	})
	if err != nil {
		return err
	}
	n.assemble()
	joiner := membership.NewJoiner(n.roster, founding.Settings{
		Expect: c.Expect, ClusterName: c.ClusterName, BrokerNames: c.BrokerNames,
		SegmentBytes: n.space.SegmentBytes(c.groupsPerFounder()), Fitted: c.SegmentBytes == 0,
		Replicas: c.Placement.Replicas, Zone: c.Zone, VolumeBytes: n.space.Size(),
	}, c.DataDir)
	n.mesh.Serve(n.groups.replica, func() bool { return n.groups.followed.Load() > 0 })
	if err := joiner.Join(ctx); err != nil {
		return err
	}
	roster = n.Roster()
	c.Logger.Info("member of a cluster", "cluster", roster.ClusterName, "id", roster.ClusterID, "nodes", strings.Join(roster.Names(), ","),
		"groups", len(roster.Active()), "peer", addresses.AdvertisedPeer, "gossip", addresses.AdvertisedGossip)
	if c.Expect > 0 && (c.ClusterName != roster.ClusterName || c.SegmentBytes != 0 && c.SegmentBytes != roster.SegmentBytes) {
		c.Logger.Warn("--cluster-name and --segment-size were fixed at founding, and stay as they were",
			"cluster-name", roster.ClusterName, "segment-size", roster.SegmentBytes)
	}
	n.space.LogSizes(roster.SegmentBytes, groupsPerNode(roster, c.Name))
	return n.inherit()
}

// assemble makes the parts above the mesh, and offers their services to the other members.
func (n *Node) assemble() {
	b, m := n.base, n.mesh
	b.roster = membership.NewRoster(n.dir, m, n.loops, n.log)
	n.health = &Health{base: b}
	n.groups = &Directory{base: b, health: n.health, arrivals: rate.NewLimiter(rate.Inf, arrivalBurst)}
	n.groups.metadata.groups = n.groups
	n.members = &Members{base: b, groups: n.groups}
	n.members.latest.Store(new(view))
	n.capacity = &Capacity{base: b, groups: n.groups, members: n.members}
	n.reporter = &reporter{base: b, health: n.health, groups: n.groups}
	n.verifier = &verifier{base: b, groups: n.groups}
	n.readiness = &readiness{base: b, health: n.health, groups: n.groups}
	n.leaders = &balancer{base: b, groups: n.groups, members: n.members, readiness: n.readiness}
	n.drainer = &Drainer{base: b, health: n.health, groups: n.groups, readiness: n.readiness}
	n.surveyor = &surveyor{base: b, groups: n.groups, members: n.members}
	n.changes = &rosterEditor{base: b, groups: n.groups, readiness: n.readiness, surveyor: n.surveyor}

	m.Handle(spaceService, peer.JSON(n.capacity.report))
	m.Handle(reportService, peer.Getter(n.reporter.report))
	m.Handle(holdersService, peer.JSON(n.reporter.spaces))
	m.Handle(verifyService, peer.JSON(n.verifier.verifyHere))
	m.Handle(retireService, peer.Action(n.changes.retireHere))
	(&captures{base: b, groups: n.groups}).serve()
	m.Handle(digestService, peer.JSON(n.verifier.digest))
	m.Handle(readinessService, peer.Action(n.readiness.prove))
	m.Handle(transferService, peer.Action(n.leaders.transferHere))
	m.Handle(drainService, peer.Action(n.drainer.drainHere))
}

// run opens the groups, starts the parts' goroutines, and offers the operator's commands.
func (n *Node) run() error {
	n.space.Start(n.loops, n.groups.unapplied, n.health.announceFull)
	if err := n.groups.follow(n.runGroup); err != nil {
		return err
	}
	clockSyncer{n.base, n.groups}.start()
	n.members.observe(n.loops.Context())
	n.loops.Repeat(n.members.observe)
	n.loops.Repeat(n.health.observe)
	n.loops.Repeat(n.capacity.followWhileFull)
	n.loops.Go(n.groups.scrub)
	n.loops.Repeat(n.leaders.spread)
	n.loops.Repeat(func(ctx context.Context) { n.drainer.linger(ctx, n.changes) })
	n.loops.Repeat((&mover{rosterEditor: n.changes}).step)
	n.loops.Repeat((&sealer{base: n.base, groups: n.groups}).step)
	n.loops.Go(func(ctx context.Context) {
		var err error
		_ = n.loops.Await(ctx, func() bool { err = n.followRoster(ctx); return err != nil })
		if ctx.Err() == nil {
			n.fail(err)
		}
	})

	backups := &backupServer{base: n.base, groups: n.groups}
	n.adminServices = map[string]peer.Handler{
		adminStatus:     peer.JSON(func(ctx context.Context, _ peer.None) (Status, error) { return n.Status(ctx), nil }),
		adminVerify:     peer.JSON(n.verifier.verify),
		adminPlan:       peer.JSON(n.surveyor.plan),
		adminBackupRead: backups.read,
	}
	for service, read := range n.adminServices {
		n.mesh.Admin.Handle(service, read)
	}
	for service, change := range map[string]peer.Handler{
		adminAdd:         n.changes.everywhere(peer.Action(n.changes.addNode)),
		adminRemove:      n.changes.everywhere(peer.Action(n.changes.removeNode)),
		adminAddGroup:    n.changes.everywhere(peer.JSON(n.changes.addGroup)),
		adminRetireGroup: n.changes.everywhere(peer.Action(n.changes.retireGroup)),
		adminPause:       n.changes.everywhere(peer.Action(n.changes.pause)),
		adminUpgrade:     n.changes.everywhere(peer.JSON(n.changes.upgrade)),
		adminDrain:       peer.Action(n.drainer.drain),
		adminTransfer:    peer.JSON(n.leaders.transferLeader),
		adminBackupBegin: peer.JSON(backups.begin),
	} {
		n.adminServices[service] = change
		n.mesh.Admin.Handle(service, audited(n.config, service, change))
	}
	return nil
}
