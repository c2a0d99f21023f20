package raftstore

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/raftmq/raftmq/internal/iosync"
	"github.com/raftmq/raftmq/internal/loop"
)

const (
	// cacheBytes holds the four 256 KiB entries that a leader has outstanding, four times over.
	cacheBytes = 4 << 20
	// entryOverhead is added to each entry's size, so that a limit in bytes also bounds a count.
	entryOverhead = 4 << 10
)

// Weight is what an entry with that much data counts against a limit in bytes.
func Weight(dataBytes int) int64 { return int64(dataBytes) + entryOverhead }

// ErrNotFound means that an entry has been compacted or replaced.
var ErrNotFound = errors.New("the entry is no longer in the Raft log")

// Log is the Raft log. All of it is in memory, but for the data of older commands.
type Log struct {
	files  segmentFiles
	fail   func(error)
	onSync func(time.Duration)

	writer  writer
	writing iosync.Mutex   // held by each change to the files
	broken  error          // under writing: why the files take no more changes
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
	kind   Kind
}

func (h *header) after() int64 { return h.before + Weight(int(h.size)) }

func openLog(o Options) (*Log, error) {
	dir, size := filepath.Join(o.Dir, logDir), int64(max(o.SegmentBytes, MinSegmentBytes))
	l := &Log{fail: o.Fail, onSync: o.OnSync, files: segmentFiles{
		fsys: o.Volume, dir: dir, limit: uint32(o.SegmentBytes),
		spares: spares{fsys: o.Volume, dir: dir, segmentBytes: size, room: spareSegments * size, closing: loop.NewSignal()},
	}}
	l.writer.progress.L = &l.writer.mu
	if err := l.files.scan(func(e Entry) { l.remember(e) }); err != nil {
		return nil, err
	}
	if err := l.files.open(); err != nil {
		return nil, errors.Join(err, l.files.close())
	}
	return l, nil
}

func (l *Log) close() error {
	_ = l.Sync() // a failure has been reported
	l.writing.Lock()
	defer l.writing.Unlock()
	l.broken = fs.ErrClosed
	return l.files.close()
}

func (l *Log) remember(entries ...Entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, entry := range entries {
		h := header{term: entry.Term, data: entry.Data, size: uint32(len(entry.Data)), kind: entry.Kind}
		if n := len(l.headers); n > 0 {
			h.before = l.headers[n-1].after()
		} else {
			l.first = entry.Index
		}
		l.headers = append(l.headers, h)
		if h.kind == Command {
			l.cached += len(h.data)
		}
	}
	for l.cached > cacheBytes && l.uncached < len(l.headers)-1 {
		l.evict()
	}
}

func (l *Log) evict() {
	if h := &l.headers[l.uncached]; h.kind == Command {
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

// Bounds returns the indexes of the first and the last entry, or zeros if there is none.
func (l *Log) Bounds() (first, last uint64) {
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

// Header returns an entry from memory, so a command comes without its data.
func (l *Log) Header(index uint64) (Entry, bool) {
	h, ok := l.header(index)
	if h.kind == Command {
		h.data = nil
	}
	return Entry{index, h.term, h.kind, h.data}, ok
}

// Base returns the position of the checkpoint that the log continued when it was opened or last reset.
func (l *Log) Base() (index, term uint64) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.baseIndex, l.baseTerm
}

// Data returns the verified data of an entry, which must not be modified, or ErrNotFound.
func (l *Log) Data(index, term uint64) ([]byte, error) {
	if h, ok := l.header(index); ok && h.term == term && len(h.data) == int(h.size) {
		return h.data, nil
	}
	if err := l.AwaitStored(index); err != nil {
		return nil, err
	}
	l.reading.RLock()
	defer l.reading.RUnlock()
	if !l.Holds(index, term) || l.Stored(index) < index { // it may have been replaced meanwhile
		return nil, ErrNotFound
	}
	data, err := l.files.read(index, term)
	if err != nil {
		l.fail(err)
	}
	return data, err
}

// DeleteRange drops the entries from one index to another, a range that must reach either end of the log.
func (l *Log) DeleteRange(from, to uint64) error {
	if err := l.AwaitStored(to); err != nil {
		return err
	}
	l.writing.Lock()
	defer l.writing.Unlock()
	first, last := l.Bounds()
	from, to = max(from, first), min(to, last)
	if last == 0 || from > to {
		return nil
	}
	l.reading.Lock()
	defer l.reading.Unlock()
	err := l.change(func() error {
		switch {
		case from == first:
			return l.files.truncateBefore(to + 1)
		case to == last:
			return l.files.truncateFrom(from)
		}
		return fmt.Errorf("entries %d to %d are at neither end of the log", from, to)
	})
	if err != nil {
		return err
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
	if err := l.DeleteRange(l.Bounds()); err != nil {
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

// StartOfTail returns the lowest index from which the entries before index weigh at most weight.
func (l *Log) StartOfTail(index uint64, weight int64) uint64 {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if index < l.first || index-l.first >= uint64(len(l.headers)) {
		return index
	}
	n := int(index - l.first)
	return l.first + uint64(sort.Search(n, func(i int) bool { return l.headers[n].before-l.headers[i].before <= weight }))
}
