package cluster

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/raftmq/raftmq/cluster/internal/datadir"
	"github.com/raftmq/raftmq/cluster/internal/replica"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/disk"
)

// folder is where a group's replica lies in the data directory.
type folder struct {
	disk   disk.Volume
	dir    *datadir.Dir
	index  int
	log    *slog.Logger
	config func() replica.Config
}

// open opens the replica. In place of one that is missing or damaged it opens an empty one.
func (f folder) open() (*replica.Replica, error) {
	if err := f.ensure(); err != nil {
		return nil, err
	}
	r, err := replica.Open(f.config())
	if errors.Is(err, replica.ErrDamaged) {
		if err = f.replaceDamaged(err); err == nil {
			r, err = replica.Open(f.config())
		}
	}
	if err != nil {
		return nil, err
	}
	if err := fsm.CheckLevel(r.FSM().Level()); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

// ensure creates the folder if there is none. A founder does so as a voter only once: having voted
// or acknowledged anything, it could not remember it.
func (f folder) ensure() error {
	state, path := f.dir.State(), f.dir.Group(f.index)
	founders := state.Roster.Groups[f.index].Founders
	exists, err := f.dir.HasGroup(f.index)
	switch {
	case err != nil || exists:
	case f.index < state.Built:
		if err = f.checkCopyExists(fmt.Errorf("%s is missing", path)); err == nil {
			f.log.Warn("the group's folder is missing; copying it from the other nodes", "folder", path)
			err = f.createEmpty()
		}
	case slices.Contains(founders, state.Seed):
		err = replica.Create(f.disk, path, replica.ID(state.Seed), firstVoters(founders, f.index))
	default:
		err = f.createEmpty()
	}
	if err != nil || f.index < state.Built {
		return err
	}
	return f.dir.Update(func(s *datadir.State) error {
		s.Built = f.index + 1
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

func (f folder) createEmpty() error {
	return replica.Create(f.disk, f.dir.Group(f.index), replica.NewID(f.dir.State().Name), nil)
}

func (f folder) checkCopyExists(loss error) error {
	if len(f.dir.State().Roster.Nodes) == 1 {
		return fmt.Errorf("%w; no other node has a copy, so see `raftmq restore --help`", loss)
	}
	return nil
}

// replaceDamaged puts an empty replica in place of a damaged one. The leader then treats it as a new server.
func (f folder) replaceDamaged(damage error) error {
	if err := f.checkCopyExists(damage); err != nil {
		return err
	}
	aside, err := f.dir.SetAside(f.index)
	if err != nil {
		return errors.Join(damage, err)
	}
	f.log.Error("the replica is damaged; copying it again from the other nodes", "damage", damage, "kept", aside)
	return f.createEmpty()
}
