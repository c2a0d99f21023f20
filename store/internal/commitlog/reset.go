package commitlog

import (
	"errors"
	"fmt"
	"math"

	"github.com/raftmq/raftmq/internal/disk"
)

// Reset makes the log [first, end): it adopts staged segments, and durably cuts
// off what lies beyond. Segments that are missing or short are reported as damage.
// Every step can be repeated, so a crash in between needs only the same Reset.
func (l *Log) Reset(first, end Offset) error {
	a := &l.appender
	l.mappings.forgetAll()
	l.damage.dropBefore(math.MaxInt64)
	l.first.Store(int64(first))
	l.Confirm(end)
	a.buffer, a.written, l.synced, l.writtenBack = nil, end, end, end
	if err := a.closeFile(); err != nil {
		return l.Fail(err)
	}
	if err := l.adoptStaged(); err != nil {
		return l.Fail(err)
	}
	files, err := disk.List(l.fs, l.dir, "")
	if err != nil {
		return l.Fail(err)
	}
	l.reportAbsent(files)
	return l.Fail(l.cut(files))
}

func (l *Log) reportAbsent(files []disk.Numbered) {
	sizes := map[Offset]Offset{}
	for _, file := range files {
		sizes[Offset(file.Offset)] = Offset(file.Size)
	}
	for start := l.First(); start < l.Confirmed(); start += l.segmentBytes {
		size, exists := sizes[start]
		if needed := min(l.segmentBytes, l.Confirmed()-start); !exists {
			_ = l.noteDamage(start, errors.New("the file is missing"))
		} else if size < needed {
			_ = l.noteDamage(start, fmt.Errorf("the file has %d bytes of %d", size, needed))
		}
	}
}

func (l *Log) cut(files []disk.Numbered) error {
	end := l.Confirmed()
	for _, file := range files {
		if start := Offset(file.Offset); start >= end {
			if err := l.fs.RemoveAll(l.path(start)); err != nil {
				return err
			}
		}
	}
	if kept := end - l.SegmentStart(end); kept > 0 && end > l.First() {
		err := disk.With(l.fs, l.path(end), disk.Create, func(f disk.File) error {
			return errors.Join(f.Truncate(int64(kept)), f.Truncate(int64(l.segmentBytes)), f.Sync())
		})
		if err != nil {
			return err
		}
	}
	return l.fs.SyncDir(l.dir)
}
