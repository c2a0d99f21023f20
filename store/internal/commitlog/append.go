package commitlog

import (
	"encoding/binary"
	"fmt"
	"math"
	"sync/atomic"

	"github.com/raftmq/raftmq/internal/disk"
	"github.com/raftmq/raftmq/internal/iosync"
	"github.com/raftmq/raftmq/internal/record"
)

const (
	// flushBytes is the size at which the write buffer goes out without a Flush.
	flushBytes = 512 << 10
	// rollBlankBytes makes a Roll write at most 256 disk blocks.
	rollBlankBytes = 4 << 20
)

type appender struct {
	buffer  []byte // belongs at written, and lies within one segment
	written Offset

	mu        iosync.Mutex // keeps Close away from a write
	file      disk.File
	fileStart Offset
	replaced  atomic.Bool // Repair may have made a new file under the same name
}

// End returns the offset after the last appended record.
func (l *Log) End() Offset { return l.appender.written + Offset(len(l.appender.buffer)) }

// Append buffers a stamped copy of r and returns its offset. Flush reports failures.
func (l *Log) Append(r record.Record, queueOffset, storeTime int64) Offset {
	a, needed := &l.appender, Offset(len(r)+BlankBytes)
	if needed > l.segmentBytes || !r.Sealed() {
		_ = l.Fail(fmt.Errorf("cannot store a record of %d bytes: it must have a seal and fit a segment of %d", len(r), l.segmentBytes))
		return l.End()
	}
	if next := l.SegmentEnd(l.End()); l.End()+needed > next {
		l.appendBlank(next)
	} else if len(a.buffer) >= flushBytes {
		_ = l.Flush()
	}
	offset, start := l.End(), len(a.buffer)
	a.buffer = append(a.buffer, r...)
	record.Record(a.buffer[start:]).Stamp(queueOffset, int64(offset), storeTime)
	return offset
}

// Roll closes the open segment, if there is one. What is left of it may be far more than a reader
// should copy at once, so it takes a run of blanks.
func (l *Log) Roll() {
	for l.End() != l.SegmentStart(l.End()) {
		end := l.SegmentEnd(l.End())
		if end-l.End() >= rollBlankBytes+BlankBytes {
			end = l.End() + rollBlankBytes
		}
		l.appendBlank(end)
	}
}

// appendBlank writes only the header of a blank that reaches to end. The zeros are a hole in the file.
func (l *Log) appendBlank(end Offset) {
	a := &l.appender
	a.buffer = binary.BigEndian.AppendUint32(a.buffer, uint32(end-l.End()))
	a.buffer = binary.BigEndian.AppendUint32(a.buffer, blankMagic)
	_ = l.Flush()
	a.written = end
}

// Flush writes the buffer out, without a sync. A failure is latched.
func (l *Log) Flush() error {
	a := &l.appender
	if len(a.buffer) == 0 {
		return l.Err()
	}
	err := l.Fail(l.writeBuffer())
	a.written, a.buffer = l.End(), a.buffer[:0]
	if cap(a.buffer) > 4*flushBytes {
		a.buffer = nil
	}
	return err
}

func (l *Log) writeBuffer() error {
	a := &l.appender
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := l.Err(); err != nil {
		return err
	}
	start := l.SegmentStart(a.written)
	if start < l.First() {
		return nil // see RemoveBefore
	}
	if a.replaced.Swap(false) || a.file == nil || a.fileStart != start {
		if err := l.openSegment(start); err != nil {
			return err
		}
	}
	_, err := a.file.WriteAt(a.buffer, int64(a.written-start))
	return err
}

func (l *Log) openSegment(start Offset) (err error) {
	a := &l.appender
	if err := a.closeFileLocked(); err != nil {
		return err
	}
	if a.file, err = l.fs.OpenFile(l.path(start), disk.Create); err != nil {
		return err
	}
	a.fileStart = start
	return l.growToSegment(a.file)
}

// growToSegment leaves a full-sized file alone, since it may be mapped.
func (l *Log) growToSegment(f disk.File) error {
	info, err := f.Stat()
	if err != nil || info.Size() >= int64(l.segmentBytes) {
		return err
	}
	return f.Truncate(int64(l.segmentBytes))
}

func (a *appender) closeFile() error { return a.closeFileBefore(math.MaxInt64) }

func (a *appender) closeFileBefore(first Offset) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.fileStart >= first {
		return nil
	}
	return a.closeFileLocked()
}

func (a *appender) closeFileLocked() error {
	if a.file == nil {
		return nil
	}
	file := a.file
	a.file = nil
	return file.Close()
}
