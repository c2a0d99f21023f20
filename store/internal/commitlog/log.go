// Package commitlog keeps records back to back in segment files of one size,
// each named by the offset of its first byte:
//
//	record | record | ... | blank: int32 bytes remaining, magic, zeros
//
// It writes with pwrite and reads through read-only mappings.
package commitlog

import (
	"errors"
	"path/filepath"
	"sync/atomic"

	"github.com/raftmq/raftmq/internal/disk"
	"github.com/raftmq/raftmq/internal/iosync"
)

// Offset is a position in the log, in bytes.
type Offset int64

// Range is the bytes [From, To).
type Range struct{ From, To Offset }

// Errors of reads.
var (
	ErrCorrupt  = errors.New("the CommitLog is damaged")
	ErrNoRecord = errors.New("no record at this offset")
	ErrTooSmall = errors.New("the offset is below the minimum")
	ErrClosed   = errors.New("the store is closed")
)

// Log is a CommitLog. One goroutine appends and confirms; any may read. Reset
// and Close must exclude all other calls.
type Log struct {
	fs           disk.FS
	dir          string
	segmentBytes Offset

	// confirmed <= the appender's written. Reads see [first, confirmed).
	first, confirmed atomic.Int64
	failure          atomic.Pointer[error]

	appender appender
	mappings mappings
	damage   damage
	staging  staging

	syncMu              iosync.Mutex
	synced, writtenBack Offset
}

// Open prepares the folders under root. Reset must come next. onDamage is told
// of each newly found damaged range.
func Open(fsys disk.FS, root string, segmentBytes int64, onDamage func(Range, error)) (*Log, error) {
	l := &Log{fs: fsys, dir: filepath.Join(root, "commitlog"), segmentBytes: Offset(segmentBytes)}
	l.damage.report = onDamage
	l.staging.dir = filepath.Join(root, "staging")
	if err := errors.Join(fsys.MkdirAll(l.dir), fsys.MkdirAll(l.staging.dir)); err != nil {
		return nil, err
	}
	if err := fsys.SyncDir(root); err != nil {
		return nil, err
	}
	return l, l.loadStaged()
}

// Close releases files and mappings. Later writes fail.
func (l *Log) Close() error {
	_ = l.Fail(ErrClosed)
	l.mappings.forgetAll()
	return l.appender.closeFile()
}

// Confirm lets readers see up to offset, which has been flushed.
func (l *Log) Confirm(offset Offset) { l.confirmed.Store(int64(offset)) }

// Confirmed returns the end of what readers see.
func (l *Log) Confirmed() Offset { return Offset(l.confirmed.Load()) }

// First returns the start of the oldest segment that is kept.
func (l *Log) First() Offset { return Offset(l.first.Load()) }

// SegmentStart returns the start of the segment that holds offset.
func (l *Log) SegmentStart(offset Offset) Offset { return offset - offset%l.segmentBytes }

// SegmentEnd returns the start of the segment after that.
func (l *Log) SegmentEnd(offset Offset) Offset { return l.SegmentStart(offset) + l.segmentBytes }

// Fail latches err, unless it is nil or comes second, and returns Err.
func (l *Log) Fail(err error) error {
	if err != nil {
		failure := err
		l.failure.CompareAndSwap(nil, &failure)
	}
	return l.Err()
}

// Err returns the failure after which nothing more is written.
func (l *Log) Err() error {
	if failure := l.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

func (l *Log) path(offset Offset) string {
	return filepath.Join(l.dir, disk.Name(int64(l.SegmentStart(offset))))
}

// RemoveBefore unlinks the segments before first, a segment's start. If that lies beyond the log's
// end, records take their offsets as ever, and are not written until they reach it.
func (l *Log) RemoveBefore(first Offset) error {
	l.syncMu.Lock()
	l.first.Store(int64(max(first, l.First())))
	l.syncMu.Unlock()
	l.damage.dropBefore(first)
	files, err := disk.List(l.fs, l.dir, "")
	err = errors.Join(err, l.appender.closeFileBefore(first)) // an open file keeps its space
	for _, file := range files {
		if start := Offset(file.Offset); start < first {
			l.mappings.forget(start)
			err = errors.Join(err, l.fs.RemoveAll(l.path(start)))
		}
	}
	return err
}
