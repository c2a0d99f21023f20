package raftstore

import (
	"errors"
	"path/filepath"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	wal "github.com/hashicorp/raft-wal"

	"github.com/raftmq/raftmq/internal/iosync"
)

const (
	// cacheBytes holds the four 256 KiB entries that a leader has outstanding, eight times over.
	cacheBytes = 8 << 20
	// entryOverhead is added to each entry's size, so that a limit in bytes also bounds a count.
	entryOverhead = 4 << 10
)

// Weight is what an entry with that much data counts against a limit in bytes.
func Weight(dataBytes int) int64 { return int64(dataBytes) + entryOverhead }

// Log is Raft's log store, on raft-wal.
//
// GetLog answers from memory and leaves out a command's data, which Data fetches when it is sent
// or applied. Raft bounds its queues in entries and panics on a failed read; this way those queues
// hold no bytes and its reads cannot fail.
type Log struct {
	wal    *wal.WAL
	files  *segmentFiles
	fail   func(error)
	onSync func(time.Duration)

	writer  writer
	writing iosync.Mutex
	reading iosync.RWMutex // excludes readers of the files from a truncation

	mu      sync.RWMutex
	first   uint64 // the index of headers[0]
	headers []header
	// The position of a checkpoint, which stands in for the entry before the first.
	baseIndex, baseTerm uint64
	uncached            int // headers before this one hold no command data
	cached              int // bytes of command data in headers
}

type header struct {
	term   uint64
	before int64  // the weight of all earlier entries, from an arbitrary start
	data   []byte // a command's while it is cached; any other entry's always
	size   uint32
	kind   raft.LogType
}

func (h *header) after() int64 { return h.before + Weight(int(h.size)) }

func openLog(o Options) (*Log, error) {
	l := &Log{files: newSegmentFiles(o.Volume, filepath.Join(o.Dir, logDir)), fail: o.Fail, onSync: o.OnSync}
	l.writer.progress.L = &l.writer.mu
	tail, err := l.files.scan(func(entry *raft.Log) { l.remember(entry) })
	if err != nil {
		return nil, err
	}
	if err := errors.Join(l.files.spares.adopt(l.files.dir, o.SegmentBytes), l.files.repair(tail)); err != nil {
		return nil, err
	}
	l.wal, err = wal.Open(l.files.dir, wal.WithMetaStore(l.files), wal.WithSegmentFiler(l.files),
		wal.WithSegmentSize(o.SegmentBytes), wal.WithLogger(hclog.NewNullLogger()))
	return l, err
}

func (l *Log) close() error {
	_ = l.Sync() // a failure has been reported
	l.writing.Lock()
	defer l.writing.Unlock()
	l.files.awaitRotation()
	return errors.Join(l.wal.Close(), l.files.Close())
}

func (l *Log) remember(entries ...*raft.Log) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, entry := range entries {
		h := header{term: entry.Term, data: entry.Data, size: uint32(len(entry.Data)), kind: entry.Type}
		if n := len(l.headers); n > 0 {
			h.before = l.headers[n-1].after()
		} else {
			l.first = entry.Index
		}
		l.headers = append(l.headers, h)
		if h.kind == raft.LogCommand {
			l.cached += len(h.data)
		}
	}
	for l.cached > cacheBytes && l.uncached < len(l.headers)-1 {
		l.evict()
	}
}

func (l *Log) evict() {
	if h := &l.headers[l.uncached]; h.kind == raft.LogCommand {
		l.cached -= len(h.data)
		h.data = nil
	}
	l.uncached++
}

// Uncache frees the memory of the commands up to index.
func (l *Log) Uncache(index uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.uncache(index)
}

func (l *Log) uncache(index uint64) {
	for l.uncached < len(l.headers) && l.first+uint64(l.uncached) <= index {
		l.evict()
	}
}

func (l *Log) header(index uint64) (header, bool) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if index < l.first || index-l.first >= uint64(len(l.headers)) {
		return header{}, false
	}
	return l.headers[index-l.first], true
}

// FirstIndex implements raft.LogStore.
func (l *Log) FirstIndex() (uint64, error) {
	first, _ := l.bounds()
	return first, nil
}

// LastIndex implements raft.LogStore.
func (l *Log) LastIndex() (uint64, error) {
	_, last := l.bounds()
	return last, nil
}

func (l *Log) bounds() (first, last uint64) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if len(l.headers) == 0 {
		return 0, 0
	}
	return l.first, l.first + uint64(len(l.headers)) - 1
}

// Last returns the position of the last entry, or of the checkpoint if there is none.
func (l *Log) Last() (index, term uint64) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if n := len(l.headers); n > 0 {
		return l.first + uint64(n) - 1, l.headers[n-1].term
	}
	return l.baseIndex, l.baseTerm
}

// Term returns the term of an entry, or 0 if the log does not hold it.
func (l *Log) Term(index uint64) uint64 {
	h, _ := l.header(index)
	return h.term
}

// Holds reports whether the log has that entry.
func (l *Log) Holds(index, term uint64) bool { return term > 0 && l.Term(index) == term }

// GetLog implements raft.LogStore, without a command's data.
func (l *Log) GetLog(index uint64, entry *raft.Log) error {
	h, ok := l.header(index)
	if !ok {
		return l.getBase(index, entry)
	}
	*entry = raft.Log{Index: index, Term: h.term, Type: h.kind}
	if h.kind != raft.LogCommand {
		entry.Data = h.data
	}
	return nil
}

// getBase gives the term of the entry before the first, which a follower compares with its
// leader's. A leader never sends that entry, since it would need the one before; except entry 1.
func (l *Log) getBase(index uint64, entry *raft.Log) error {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if index != l.baseIndex || index <= 1 {
		return raft.ErrLogNotFound
	}
	*entry = raft.Log{Index: index, Term: l.baseTerm, Type: raft.LogCommand}
	return nil
}

// Data returns the verified data of an entry, which must not be modified. It gives
// raft.ErrLogNotFound if the entry has been compacted or replaced.
func (l *Log) Data(index, term uint64) ([]byte, error) {
	if h, ok := l.header(index); ok && h.term == term && len(h.data) == int(h.size) {
		return h.data, nil
	}
	if err := l.AwaitStored(index); err != nil {
		return nil, err
	}
	l.reading.RLock()
	defer l.reading.RUnlock()
	if !l.Holds(index, term) {
		return nil, raft.ErrLogNotFound
	}
	entry, err := readEntry(l.files.find(index), index, func(entry *raft.Log) error { return l.wal.GetLog(index, entry) })
	if err != nil {
		l.fail(err)
		return nil, err
	}
	return entry.Data, nil
}

// DeleteRange implements raft.LogStore, for a range that reaches either end of the log.
func (l *Log) DeleteRange(from, to uint64) error {
	if err := l.AwaitStored(to); err != nil {
		return err
	}
	l.writing.Lock()
	defer l.writing.Unlock()
	first, last := l.bounds()
	from, to = max(from, first), min(to, last)
	if last == 0 || from > to {
		return nil
	}
	l.files.awaitRotation()
	l.reading.Lock()
	defer l.reading.Unlock()
	if err := l.wal.DeleteRange(from, to); err != nil {
		return l.failWrite(err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.uncache(to)
	if from == first {
		gone := int(to - first + 1)
		l.first, l.headers, l.uncached = to+1, slices.Clone(l.headers[gone:]), l.uncached-gone
	} else {
		l.headers = l.headers[:from-first]
		l.uncached = len(l.headers)
	}
	return nil
}

// Reset empties the log, which will continue a checkpoint at that position.
func (l *Log) Reset(index, term uint64) error {
	if err := l.DeleteRange(l.bounds()); err != nil {
		return err
	}
	l.setBase(index, term)
	return nil
}

func (l *Log) setBase(index, term uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.baseIndex, l.baseTerm = index, term
}

// Weight returns the weight of all entries.
func (l *Log) Weight() int64 {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if len(l.headers) == 0 {
		return 0
	}
	return l.headers[len(l.headers)-1].after() - l.headers[0].before
}

// WeightAfter returns the weight of the entries that follow index.
func (l *Log) WeightAfter(index uint64) int64 {
	l.mu.RLock()
	defer l.mu.RUnlock()
	n := max(index+1, l.first) - l.first
	if n >= uint64(len(l.headers)) {
		return 0
	}
	return l.headers[len(l.headers)-1].after() - l.headers[n].before
}

// Back returns the lowest index from which the entries before index weigh at most weight.
func (l *Log) Back(index uint64, weight int64) uint64 {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if index < l.first || index-l.first >= uint64(len(l.headers)) {
		return index
	}
	n := int(index - l.first)
	return l.first + uint64(sort.Search(n, func(i int) bool { return l.headers[n].before-l.headers[i].before <= weight }))
}
