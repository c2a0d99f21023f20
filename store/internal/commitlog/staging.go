package commitlog

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/raftmq/raftmq/internal/disk"
	"github.com/raftmq/raftmq/internal/iosync"
)

// PartSuffix ends the name of a staged segment that is not yet whole and synced.
const PartSuffix = ".part"

// staging holds history from a peer. Each file is a prefix of a segment, so
// that adopting it is one rename.
type staging struct {
	dir  string
	mu   iosync.Mutex
	ends map[Offset]Offset // where each staged segment ends, by its start
}

func (l *Log) stagedPath(start, end Offset) string {
	path := filepath.Join(l.staging.dir, disk.Name(int64(start)))
	if end < start+l.segmentBytes {
		path += PartSuffix
	}
	return path
}

// Missing returns the part of target that is neither confirmed nor staged,
// starting at the first such byte.
func (l *Log) Missing(target Range) Range {
	l.staging.mu.Lock()
	defer l.staging.mu.Unlock()
	from := max(target.From, l.Confirmed())
	for l.staging.ends[l.SegmentStart(from)] > from {
		from = l.staging.ends[l.SegmentStart(from)]
	}
	return Range{min(from, target.To), target.To}
}

// Stage verifies and keeps a peer's chunk, which must leave no gap in its segment.
func (l *Log) Stage(from Offset, chunk []byte) (next Offset, err error) {
	if next, err = l.verifyForeign(from, chunk); err != nil {
		return from, err
	}
	l.staging.mu.Lock()
	defer l.staging.mu.Unlock()
	start := l.SegmentStart(from)
	staged := max(start, l.staging.ends[start])
	if next <= staged {
		return next, nil
	}
	if from > staged && (from > l.Confirmed() || start < l.First()) {
		return from, fmt.Errorf("cannot stage offset %d: the bytes before it are missing", from)
	}
	part, whole := l.stagedPath(start, start), next == start+l.segmentBytes
	err = disk.With(l.fs, part, disk.Create, func(f disk.File) error {
		if err := l.copyOwn(f, Range{staged, from}); err != nil {
			return err
		}
		if _, err := f.WriteAt(chunk, int64(from-start)); err != nil || !whole {
			return err
		}
		return f.Sync()
	})
	if err == nil && whole {
		err = l.fs.Rename(part, l.stagedPath(start, next))
	}
	if err != nil {
		return from, errors.Join(err, l.discardStaged(start))
	}
	l.staging.ends[start] = next
	return next, nil
}

// copyOwn copies r, which lies in one segment, to the same place in f.
func (l *Log) copyOwn(f disk.File, r Range) error {
	if r.From >= r.To {
		return nil
	}
	at := int64(r.From - l.SegmentStart(r.From))
	return disk.With(l.fs, l.path(r.From), os.O_RDONLY, func(own disk.File) error {
		size := int64(r.To - r.From)
		_, err := io.CopyN(io.NewOffsetWriter(f, at), io.NewSectionReader(own, at, size), size)
		return err
	})
}

// SyncStaged makes durable all that Missing counts: the staged and the confirmed.
func (l *Log) SyncStaged() error {
	l.staging.mu.Lock()
	defer l.staging.mu.Unlock()
	for start, end := range l.staging.ends {
		if end < start+l.segmentBytes {
			if err := disk.Sync(l.fs, l.stagedPath(start, end)); err != nil {
				return errors.Join(err, l.discardStaged(start))
			}
		}
	}
	if err := l.fs.SyncDir(l.staging.dir); err != nil {
		return err
	}
	return l.Sync(l.Confirmed())
}

// DiscardStaged removes the staged segments that end at or before upTo.
func (l *Log) DiscardStaged(upTo Offset) (err error) {
	l.staging.mu.Lock()
	defer l.staging.mu.Unlock()
	for start, end := range l.staging.ends {
		if end <= upTo {
			err = errors.Join(err, l.discardStaged(start))
		}
	}
	return err
}

func (l *Log) discardStaged(start Offset) error {
	path := l.stagedPath(start, l.staging.ends[start])
	delete(l.staging.ends, start)
	return l.fs.RemoveAll(path)
}
