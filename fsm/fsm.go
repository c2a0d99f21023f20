// Package fsm is the replicated state of one group: the commands in its Raft log, and the tables
// and CommitLog that they change.
//
// Apply is a pure function of the log. It reads no clock, follows no map's order and never waits
// for a read, so replicas that applied the same entries hold the same bytes. Each feature has one
// file with its table, its commands and its readers.
package fsm

import (
	"fmt"
	"sync/atomic"

	"github.com/raftmq/raftmq/internal/iosync"
	"github.com/raftmq/raftmq/store"
)

// FSM is one replica of a group's state. Apply, Checkpoint and Restore are called by one goroutine
// at a time; every other method is safe at any time and sees whole entries only.
type FSM struct {
	mu iosync.RWMutex // held until an entry is in the CommitLog
	// tables is taken after mu, and given back before that write. Readers that say nothing of messages,
	// and that a send, a pull or a status needs, take it instead, so that a disk which hangs does not stop them.
	tables  iosync.RWMutex
	state   *state
	changes uint64 // commands applied, barriers aside
	failure error  // latched: after a failed write the tables are ahead of the files

	store         *store.Store
	confirmOffset atomic.Int64
	watchers      watchers
}

// Open returns the state at checkpoint, or an empty one for nil. Files are cut back to match.
func Open(opts store.Options, checkpoint []byte) (*FSM, error) {
	files, s, err := decodeCheckpoint(checkpoint)
	if err != nil {
		return nil, err
	}
	st, err := store.Open(opts, files)
	if err != nil {
		return nil, err
	}
	s.store, s.segmentBytes = st, opts.SegmentBytes
	f := &FSM{state: s, store: st}
	f.confirmOffset.Store(int64(files.ConfirmOffset))
	return f, nil
}

// Apply applies the commands of one Raft entry, which the leader stamped with now (Unix ms), and
// returns a result for each. An empty command does nothing. After an error every later call fails
// too, and the group must stop on this node.
func (f *FSM) Apply(now int64, commands [][]byte) ([][]byte, error) {
	f.mu.Lock()
	var results [][]byte
	if f.failure == nil {
		results, f.failure = f.applyEntry(now, commands)
	}
	events, err := f.state.events, f.failure
	f.state.events = nil
	f.mu.Unlock()

	if err != nil {
		return nil, err
	}
	f.watchers.notify(events...)
	return results, nil
}

func (f *FSM) applyEntry(now int64, commands [][]byte) ([][]byte, error) {
	results, err := f.runCommands(now, commands)
	if err != nil {
		return nil, err
	}
	end, err := f.store.Flush()
	if err != nil {
		return nil, fmt.Errorf("write the CommitLog: %w", err)
	}
	f.confirmOffset.Store(int64(end))
	f.store.Confirm(end)
	return results, nil
}

func (f *FSM) runCommands(now int64, commands [][]byte) ([][]byte, error) {
	f.tables.Lock()
	defer f.tables.Unlock()
	f.state.advance(now)
	results := make([][]byte, len(commands))
	buf := make([]byte, 0, len(commands)*typicalResultBytes)
	for i, command := range commands {
		if len(command) == 0 {
			continue
		}
		f.changes++
		start := len(buf)
		var err error
		if buf, err = f.state.run(buf, command); err != nil {
			return nil, err
		}
		results[i] = buf[start:len(buf):len(buf)]
	}
	return results, nil
}

// Readable reports whether Topic, ConsumerGroup, User, HoldsLock, Level and Now would answer at once.
// They wait for the disk only during an entry that fills a segment or the write buffer.
func (f *FSM) Readable() bool {
	if !f.tables.TryRLock() {
		return false
	}
	f.tables.RUnlock()
	return true
}

// ConfirmOffset is the CommitLog's end after the last wholly applied entry. The dispatcher never
// passes it.
func (f *FSM) ConfirmOffset() store.LogOffset { return store.LogOffset(f.confirmOffset.Load()) }

// Store gives read access to the messages. Its writer side is the FSM's alone.
func (f *FSM) Store() *store.Store { return f.store }

// Now is the log's clock: the latest stamp on an applied entry since any RewindClock, in Unix ms.
func (f *FSM) Now() int64 {
	f.tables.RLock()
	defer f.tables.RUnlock()
	return f.state.now
}

// Revision counts the commands that this FSM has applied, barriers aside. While it stands still, and
// no Restored is reported, so do the tables and the bounds of the queues.
func (f *FSM) Revision() uint64 {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.changes
}

// Close closes the store.
func (f *FSM) Close() error { return f.store.Close() }
