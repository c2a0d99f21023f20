package raftadapter

import (
	"fmt"
	"io"

	"github.com/hashicorp/raft"

	"github.com/raftmq/raftmq/cluster/internal/raftstore"
)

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
		in.config.Machine.Configure(raftstore.Position{Index: index, Term: in.config.Log.Term(index), Servers: serversOf(c), ConfigurationIndex: index})
		in.config.OnChange()
	}
}

func (*instance) Snapshot() (raft.FSMSnapshot, error) { return nil, errNoSnapshots }
func (*instance) Restore(io.ReadCloser) error         { return errNoSnapshots }
