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
// at a time. Those who only read get one of its two views, whose methods are safe at any time and see
// whole entries only.
type FSM struct {
	*view
	GroupView
	MetadataView
	failure error // under mu, and latched: after a failed write the tables are ahead of the files
}

// GroupView reads what every group has of its own: topics, messages, offsets, pops, locks, timers and
// half messages.
type GroupView struct{ *view }

// MetadataView reads what is cluster-wide: nodes, settings, users, consumer groups, the directory of
// topics, and clients' registrations and subscriptions. Those tables are filled only in the group that holds the metadata.
type MetadataView struct{ *view }

// view is what the FSM shares with its readers. Its methods hold for any Raft log.
type view struct {
	mu iosync.RWMutex // held until an entry is in the CommitLog
	// tables is taken after mu, and given back before that write. Readers that say nothing of messages,
	// and that a send, a pull or a status needs, take it instead, so that a disk which hangs does not stop them.
	tables  iosync.RWMutex
	state   *state
	changes uint64 // commands applied, barriers aside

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
	v := &view{state: s, store: st}
	v.confirmOffset.Store(int64(files.ConfirmOffset))
	return &FSM{view: v, GroupView: GroupView{v}, MetadataView: MetadataView{v}}, nil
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

// Readable reports whether the readers that take tables, such as Topic and User, would answer at once.
// They wait for the disk only during an entry that fills a segment or the write buffer.
func (v *view) Readable() bool {
	if !v.tables.TryRLock() {
		return false
	}
	v.tables.RUnlock()
	return true
}

// ConfirmOffset is the CommitLog's end after the last wholly applied entry. The dispatcher never
// passes it.
func (v GroupView) ConfirmOffset() store.LogOffset { return store.LogOffset(v.confirmOffset.Load()) }

// Messages reads the group's CommitLog, queues and key index.
func (v GroupView) Messages() *store.Reader { return v.store.Reader }

// Store is for the replica that owns the FSM, which syncs, stages and repairs its files. Only Apply and
// Restore change what it holds.
func (f *FSM) Store() *store.Store { return f.store }

// Now is the log's clock: the latest stamp on an applied entry since any RewindClock, in Unix ms.
func (v *view) Now() int64 {
	v.tables.RLock()
	defer v.tables.RUnlock()
	return v.state.now
}

// Revision counts the commands that this FSM has applied, barriers aside. While it stands still, and
// no Restored is reported, so do the tables and the bounds of the queues.
func (v GroupView) Revision() uint64 {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.changes
}

// Close closes the store.
func (f *FSM) Close() error { return f.store.Close() }
