package raftadapter

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/hashicorp/raft"

	"github.com/raftmq/raftmq/cluster/internal/raftstore"
)

// logStore is the log as the library sees it.
type logStore struct {
	*raftstore.Log
	r *Raft
}

func (l logStore) StoreLogs(entries []*raft.Log) error {
	err := l.Log.StoreLogs(entries)
	if err == nil {
		l.r.noteTaken(entries)
	}
	return err
}

var errNoSnapshots = errors.New("checkpoints are taken and installed by the replica, not through Raft")

// snapshotStore holds positions only. The library starts at the one that List gives [StartAtSnapshot],
// and takes a follower to be at the one that Open gives [MissingEntrySendsSnapshot].
type snapshotStore struct {
	start   raftstore.Position
	machine Machine
}

func (s snapshotStore) List() ([]*raft.SnapshotMeta, error) {
	return []*raft.SnapshotMeta{snapshotMeta(&s.start)}, nil
}

func (s snapshotStore) Open(string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	return snapshotMeta(s.machine.Checkpointed()), io.NopCloser(strings.NewReader("")), nil
}

func (snapshotStore) Create(raft.SnapshotVersion, uint64, uint64, raft.Configuration, uint64, raft.Transport) (raft.SnapshotSink, error) {
	return nil, errNoSnapshots
}

func snapshotMeta(at *raftstore.Position) *raft.SnapshotMeta {
	return &raft.SnapshotMeta{
		Version: raft.SnapshotVersionMax, Index: at.Index, Term: at.Term,
		Configuration: at.Configuration, ConfigurationIndex: at.ConfigurationIndex,
	}
}

// Apply implements raft.FSM. Once it has skipped an entry it skips all, and the next instance begins there.
func (in *instance) Apply(entry *raft.Log) any {
	if in.config.Log.AwaitStored(entry.Index) != nil || in.ctx.Err() != nil { // gate 1 of the parallel sync
		return nil
	}
	data, err := entry.Data, error(nil)
	if data == nil {
		data, err = in.config.Log.Data(entry.Index, entry.Term)
	}
	if err == nil {
		err = in.config.Machine.Apply(entry.Index, entry.Term, data)
	}
	if err != nil {
		in.config.Fail(fmt.Errorf("apply Raft entry %d: %w", entry.Index, err)) // [ApplyCannotFail]
	}
	return nil
}

// StoreConfiguration implements raft.ConfigurationStore [OwnEntries].
func (in *instance) StoreConfiguration(index uint64, c raft.Configuration) {
	if in.ctx.Err() == nil {
		in.config.Machine.Configure(raftstore.Position{Index: index, Term: in.config.Log.Term(index), Configuration: c, ConfigurationIndex: index})
		in.config.OnChange()
	}
}

func (*instance) Snapshot() (raft.FSMSnapshot, error) { return nil, errNoSnapshots }
func (*instance) Restore(io.ReadCloser) error         { return errNoSnapshots }
