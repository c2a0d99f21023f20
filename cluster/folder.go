package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/raftmq/raftmq/cluster/internal/datadir"
	"github.com/raftmq/raftmq/cluster/internal/replica"
	"github.com/raftmq/raftmq/fsm"
)

// open opens the replica in the group's folder. In place of one that is missing or damaged it opens an empty one.
func (g *Group) open() error {
	if err := g.ensureFolder(); err != nil {
		return err
	}
	r, err := replica.Open(g.replicaConfig())
	if errors.Is(err, replica.ErrDamaged) {
		if err = g.replaceDamaged(err); err == nil {
			r, err = replica.Open(g.replicaConfig())
		}
	}
	if err != nil {
		return err
	}
	if err := fsm.CheckLevel(r.FSM().Level()); err != nil {
		return errors.Join(err, r.Close())
	}
	g.current.Store(r)
	return nil
}

func (g *Group) replicaConfig() replica.Config {
	roster := g.roster.Current()
	share := groupsPerNode(roster, g.config.Name)
	config := replica.Config{
		Volume: g.config.Host.Disk, Dir: g.dir.Group(g.index), Group: g.name, Logger: g.config.Logger, KeyIndex: g.config.KeyIndex,
		OnChange: g.loops.AnnounceChange, MayLead: g.checkMayLead, Disk: groupDisk{g.space, g}, Watchdog: &g.space.Watchdog, Now: g.stamp,
		SegmentBytes: roster.SegmentBytes, CheckpointBytes: g.space.CheckpointBytes(share), MaxLogFileBytes: g.space.MaxLogFileBytes(share),
		OnSync: func(took time.Duration) { g.config.OnSync(g.name, took) }, Pace: g.paceArrival,
		Dial: func(ctx context.Context, target replica.ID) (net.Conn, error) {
			return g.mesh.DialReplica(ctx, g.index, target)
		},
	}
	if g.isMetadata() {
		config.CheckpointBytes, config.KeyIndex = min(config.CheckpointBytes, metadataCheckpointBytes), false
	}
	return config
}

// metadataCheckpointBytes keeps the Raft log of the metadata group small, since its commands are.
const metadataCheckpointBytes = 16 << 20

// groupsPerNode returns how many groups with messages share a node's disk: those that it holds, or its share of all.
func groupsPerNode(roster fsm.Roster, node string) int {
	replicas, held := 0, 0
	for _, index := range roster.Active() {
		if replicas += len(roster.PlacementOf(index).Holders); roster.Keeps(node, index) {
			held++
		}
	}
	return max(held, replicas/max(len(roster.Nodes), 1), 1)
}

// createFounded creates the replicas that this node founds. It does so only once: having voted or
// acknowledged anything, a replica that is created again could not remember it.
func (d *Directory) createFounded(roster fsm.Roster) error {
	state := d.dir.State()
	if state.Built == len(roster.Groups) && state.MetadataBuilt == roster.Placed() {
		return nil
	}
	for _, index := range indexes(roster) {
		if state.HasBuilt(index) || !roster.Keeps(state.Name, index) {
			continue
		}
		self, voters := replica.NewID(state.Name), []replica.ID(nil)
		if founders := roster.Group(index).Founders; slices.Contains(founders, state.Seed) {
			self, voters = replica.ID(state.Seed), firstVoters(founders, index)
		}
		exists, err := d.dir.HasGroup(index)
		if err == nil && !exists {
			err = replica.Create(d.config.Host.Disk, d.dir.Group(index), self, voters)
		}
		if err != nil {
			return fmt.Errorf("create %s: %w", roster.Group(index).Name, err)
		}
	}
	return d.dir.Update(func(s *datadir.State) error {
		s.NoteBuilt(roster)
		return nil
	})
}

// ensureFolder creates an empty replica if there is none.
func (g *Group) ensureFolder() error {
	if exists, err := g.dir.HasGroup(g.index); err != nil || exists {
		return err
	}
	if path := g.dir.Group(g.index); g.isMetadata() || g.placement().Serves(g.config.Name) {
		if err := g.checkCopyExists(fmt.Errorf("%s is missing", path)); err != nil {
			return err
		}
		g.log.Warn("the group's folder is missing; copying it from the other nodes", "folder", path)
	}
	return g.createEmpty()
}

// firstVoters rotates the founders by group, because the first of them stands for election first.
func firstVoters(founders []string, group int) []replica.ID {
	voters := make([]replica.ID, len(founders))
	for i := range voters {
		voters[i] = replica.ID(founders[(len(founders)+group+i)%len(founders)])
	}
	return voters
}

func (g *Group) createEmpty() error {
	return replica.Create(g.config.Host.Disk, g.dir.Group(g.index), replica.NewID(g.dir.State().Name), nil)
}

func (g *Group) checkCopyExists(loss error) error {
	if slices.Equal(g.placement().Holders, []string{g.config.Name}) {
		return fmt.Errorf("%w; no other node has a copy, so see `raftmq restore --help`", loss)
	}
	return nil
}

// replaceDamaged puts an empty replica in place of a damaged one. The leader then treats it as a new server.
func (g *Group) replaceDamaged(damage error) error {
	if err := g.checkCopyExists(damage); err != nil {
		return err
	}
	aside, err := g.dir.SetAside(g.index)
	if err != nil {
		return errors.Join(damage, err)
	}
	g.log.Error("the replica is damaged; copying it again from the other nodes", "damage", damage, "kept", aside)
	return g.createEmpty()
}
