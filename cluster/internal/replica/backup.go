package replica

import (
	"context"
	"errors"
	"log/slog"

	"github.com/raftmq/raftmq/cluster/internal/raftstore"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/store"
)

// Capture returns the state with all that was acknowledged anywhere before the call.
func (r *Replica) Capture(ctx context.Context) ([]byte, error) {
	if err := r.Barrier(ctx); err != nil {
		return nil, err
	}
	r.machine.mu.Lock()
	captured, err := r.FSM().Checkpoint()
	r.machine.mu.Unlock()
	if err != nil {
		return nil, err
	}
	return captured.Persist()
}

// Restore creates a replica that is its group's only voter, at a state from Capture. stage must
// give the store all the CommitLog that the state covers.
func Restore(config Config, self ID, state []byte, stage func(*store.Store) error) error {
	config = config.withDefaults()
	config.Logger = slog.New(slog.DiscardHandler)
	if err := Create(config.Volume, config.Dir, self, nil); err != nil {
		return err
	}
	machine, err := fsm.Open(store.Options{FS: config.Volume, Dir: config.Dir, SegmentBytes: config.SegmentBytes, Logger: config.Logger}, nil)
	if err != nil {
		return err
	}
	if err = stage(machine.Store()); err == nil {
		err = machine.Store().SyncStaged()
	}
	if err := errors.Join(err, machine.Close()); err != nil {
		return err
	}
	files, _, err := raftstore.Open(config.storeOptions(func(error) {}))
	if err != nil {
		return err
	}
	if err := errors.Join(files.Votes.SetTerm(1), files.Close()); err != nil {
		return err
	}
	// The log begins beyond entry 1, so that a new follower is sent the checkpoint.
	at := raftstore.Position{Index: 2, Term: 1, Servers: []raftstore.Server{{ID: string(self), Voter: true}}, ConfigurationIndex: 1}
	return raftstore.WriteCheckpoint(config.Volume, config.raftDir(), raftstore.Checkpoint{Position: at, Received: true, State: state})
}
