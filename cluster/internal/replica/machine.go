package replica

import (
	"context"
	"sync/atomic"

	"github.com/raftmq/raftmq/cluster/internal/raftstore"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/iosync"
	"github.com/raftmq/raftmq/internal/loop"
	"github.com/raftmq/raftmq/store"
)

// machine applies committed entries to the FSM and hands each batch's results to its proposer.
type machine struct {
	r   *Replica
	fsm *fsm.FSM

	mu       iosync.Mutex // held while the FSM changes
	position raftstore.Position

	applied  atomic.Uint64  // position.Index
	applying atomic.Uint64  // the entry that the FSM was last given
	lastSeen uint64         // applying, as of the last tick; watchDisk's alone
	weight   atomic.Int64   // of the entries applied since the last checkpoint
	due      loop.Signal    // weight has reached CheckpointBytes, or a multiple of store.WriteBackBytes
	advanced loop.Broadcast // applied has risen
}

func newMachine(r *Replica, state *fsm.FSM, at raftstore.Position) *machine {
	m := &machine{r: r, fsm: state, position: at, due: loop.NewSignal()}
	m.applied.Store(at.Index)
	return m
}

// Apply implements raftadapter.Machine.
func (m *machine) Apply(index, term uint64, data []byte) error {
	e, err := decodeEntry(data)
	if err != nil {
		return err
	}
	leading := m.r.view.Load().leading
	if leading != nil && leading.term == term && e.Term == term {
		leading.noteCommit(index)
	} else {
		leading = nil
	}
	results, err := m.execute(index, term, &e)
	if err != nil {
		return err
	}
	added := raftstore.Weight(len(data))
	if weight := m.weight.Add(added); weight >= m.r.config.CheckpointBytes || weight%store.WriteBackBytes < added {
		m.due.Notify()
	}
	m.r.proposer.noteAppliedTerm(term)
	if e.Term != term {
		return nil
	}
	if leading != nil {
		leading.sequencer.release()
	}
	for _, b := range e.Batches {
		o := outcome{Sequence: b.Sequence, Index: index, Results: results[:len(b.Commands)]}
		results = results[len(b.Commands):]
		if b.Origin == m.r.proposer.origin {
			m.r.proposer.resolve(o)
		} else if leading != nil {
			leading.sequencer.report(b.Origin, o)
		}
	}
	return nil
}

// execute passes over an entry that has landed in a later term than its batches were sent to.
func (m *machine) execute(index, term uint64, e *entry) (results [][]byte, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err = m.r.Err(); err == nil && e.Term == term {
		m.applying.Store(index)
		results, err = m.fsm.Apply(e.Now, e.commands())
	}
	if err == nil {
		m.advance(index, term)
	}
	return results, err
}

// Applying tells a watcher of the FSM which entry its event came from.
func (r *Replica) Applying() uint64 { return r.machine.applying.Load() }

// Configure implements raftadapter.Machine.
func (m *machine) Configure(at raftstore.Position) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.position = at
	m.advance(at.Index, at.Term)
}

// Applied implements raftadapter.Machine. Raft is stopped, so the position stands still.
func (m *machine) Applied() raftstore.Position { return m.position }

// Checkpointed implements raftadapter.Machine.
func (m *machine) Checkpointed() *raftstore.Position { return m.r.checkpoint.Load() }

func (m *machine) advance(index, term uint64) {
	m.position.Index, m.position.Term = index, term
	m.applied.Store(index)
	m.advanced.Fire()
}

// await returns once the entry at index has been applied.
func (m *machine) await(ctx context.Context, index uint64) error {
	for m.applied.Load() < index {
		advanced := m.advanced.Next()
		if m.applied.Load() >= index {
			break
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-m.r.ctx.Done():
			return ErrUnavailable
		}
	}
	return nil
}

// capture takes a checkpoint between two entries.
func (m *machine) capture() (*fsm.Checkpoint, raftstore.Position, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.weight.Store(0)
	checkpoint, err := m.fsm.Checkpoint()
	return checkpoint, m.position, err
}

// restore jumps forward to a checkpoint. Raft must not be running.
func (m *machine) restore(k raftstore.Checkpoint) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.fsm.Restore(k.State); err != nil {
		return err
	}
	m.position = k.Position
	m.weight.Store(0)
	m.advance(k.Index, k.Term)
	return nil
}
