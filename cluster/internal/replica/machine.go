package replica

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/raftmq/raftmq/cluster/internal/raftstore"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/iosync"
)

// machine applies committed entries to the FSM and hands each batch's results to its proposer.
type machine struct {
	r   *Replica
	fsm *fsm.FSM

	mu       iosync.Mutex // held while the FSM changes
	position raftstore.Position

	applied  atomic.Uint64 // position.Index
	applying atomic.Uint64 // the entry that the FSM was last given
	lastSeen uint64        // applying, as of the last tick; watchDisk's alone
	weight   atomic.Int64  // of the entries applied since the last checkpoint
	due      signal        // weight has reached CheckpointBytes, or a multiple of writeBackBytes
	waiting  sync.Mutex
	advanced chan struct{} // closed when applied next rises; nil while nobody waits
}

func newMachine(r *Replica, state *fsm.FSM, at raftstore.Position) *machine {
	m := &machine{r: r, fsm: state, position: at, due: newSignal()}
	m.applied.Store(at.Index)
	return m
}

func (m *machine) apply(log *raft.Log) {
	// Raft's majority counts this replica's copy, which may still be on its way to the disk.
	if m.r.log.AwaitStored(log.Index) != nil {
		return // the replica has failed
	}
	leading := m.r.view.Load().leading
	if leading != nil && leading.term == log.Term {
		leading.announce(log.Index)
	} else {
		leading = nil
	}
	e, results, err := m.execute(log)
	if err != nil {
		m.r.fail(fmt.Errorf("apply Raft entry %d: %w", log.Index, err))
		return
	}
	m.r.proposer.reachTerm(log.Term)
	if e.Term != log.Term {
		return
	}
	if leading != nil {
		leading.sequencer.release()
	}
	for _, b := range e.Batches {
		o := outcome{Sequence: b.Sequence, Index: log.Index, Results: results[:len(b.Commands)]}
		results = results[len(b.Commands):]
		if b.Origin == m.r.proposer.origin {
			m.r.proposer.resolve(o)
		} else if leading != nil {
			leading.sequencer.report(b.Origin, o)
		}
	}
}

func (m *machine) execute(log *raft.Log) (e entry, results [][]byte, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.r.Err(); err != nil {
		return e, nil, err
	}
	data := log.Data
	if data == nil {
		if data, err = m.r.log.Data(log.Index, log.Term); err != nil {
			return e, nil, err
		}
	}
	if e, err = decodeEntry(data); err != nil {
		return e, nil, err
	}
	if e.Term == log.Term {
		m.applying.Store(log.Index)
		if results, err = m.fsm.Apply(e.Now, e.commands()); err != nil {
			return e, nil, err
		}
	}
	m.advance(log.Index, log.Term)
	added := raftstore.Weight(len(data))
	if weight := m.weight.Add(added); weight >= m.r.config.CheckpointBytes || weight%writeBackBytes < added {
		m.due.raise()
	}
	return e, results, nil
}

// Applying tells a watcher of the FSM which entry its event came from.
func (r *Replica) Applying() uint64 { return r.machine.applying.Load() }

func (m *machine) configure(index uint64, c raft.Configuration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.r.Err() == nil {
		m.position.Configuration, m.position.ConfigurationIndex = c, index
		m.advance(index, m.r.log.Term(index))
		m.r.changed.raise()
	}
}

func (m *machine) advance(index, term uint64) {
	m.position.Index, m.position.Term = index, term
	m.applied.Store(index)
	m.waiting.Lock()
	defer m.waiting.Unlock()
	if m.advanced != nil {
		close(m.advanced)
		m.advanced = nil
	}
}

// await returns once the entry at index has been applied.
func (m *machine) await(ctx context.Context, index uint64) error {
	for m.applied.Load() < index {
		m.waiting.Lock()
		if m.advanced == nil {
			m.advanced = make(chan struct{})
		}
		advanced := m.advanced
		m.waiting.Unlock()
		if m.applied.Load() >= index {
			break
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return ctx.Err()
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
