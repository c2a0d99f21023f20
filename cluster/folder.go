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
	return replica.Config{
		Volume: g.config.Host.Disk, Dir: g.dir.Group(g.index), Group: g.name, Logger: g.config.Logger, KeyIndex: g.config.KeyIndex,
		OnChange: g.loops.AnnounceChange, MayLead: g.health.checkMayLead, Disk: g.space, Watchdog: &g.space.Watchdog, Now: g.stamp,
		SegmentBytes: roster.SegmentBytes, CheckpointBytes: g.space.CheckpointBytes(len(roster.Groups)),
		MaxLogFileBytes: g.space.MaxLogFileBytes(len(roster.Groups)),
		OnSync:          func(took time.Duration) { g.config.OnSync(g.name, took) },
		Dial: func(ctx context.Context, target replica.ID) (net.Conn, error) {
			return g.mesh.DialReplica(ctx, g.index, target)
		},
	}
}

// ensureFolder creates the folder if there is none. A founder does so as a voter only once: having voted
// or acknowledged anything, it could not remember it.
func (g *Group) ensureFolder() error {
	state, path := g.dir.State(), g.dir.Group(g.index)
	founders := state.Roster.Groups[g.index].Founders
	exists, err := g.dir.HasGroup(g.index)
	switch {
	case err != nil || exists:
	case g.index < state.Built:
		if err = g.checkCopyExists(fmt.Errorf("%s is missing", path)); err == nil {
			g.log.Warn("the group's folder is missing; copying it from the other nodes", "folder", path)
			err = g.createEmpty()
		}
	case slices.Contains(founders, state.Seed):
		err = replica.Create(g.config.Host.Disk, path, replica.ID(state.Seed), firstVoters(founders, g.index))
	default:
		err = g.createEmpty()
	}
	if err != nil || g.index < state.Built {
		return err
	}
	return g.dir.Update(func(s *datadir.State) error {
		s.Built = g.index + 1
		return nil
	})
}

// firstVoters rotates the founders by group, because the first of them stands for election first.
func firstVoters(founders []string, group int) []replica.ID {
	voters := make([]replica.ID, len(founders))
	for i := range voters {
		voters[i] = replica.ID(founders[(group+i)%len(founders)])
	}
	return voters
}

func (g *Group) createEmpty() error {
	return replica.Create(g.config.Host.Disk, g.dir.Group(g.index), replica.NewID(g.dir.State().Name), nil)
}

func (g *Group) checkCopyExists(loss error) error {
	if len(g.dir.State().Roster.Nodes) == 1 {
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
