package commitlog

import (
	"fmt"

	"github.com/raftmq/raftmq/internal/disk"
)

// WriteBackBytes is how much WriteBack gives the disk at a time. A sync of another file waits behind that much.
const WriteBackBytes = 1 << 20

// Sync makes the confirmed log durable up to upTo. A failure is latched, since
// a second fsync would succeed without the lost pages.
func (l *Log) Sync(upTo Offset) error {
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	if err := l.Err(); err != nil || upTo <= l.synced {
		return err
	}
	if upTo > l.Confirmed() {
		return fmt.Errorf("cannot sync to offset %d: only %d is confirmed", upTo, l.Confirmed())
	}
	for at := max(l.synced, l.First()); at < upTo; at = l.SegmentEnd(at) {
		if err := disk.Sync(l.fs, l.path(at)); err != nil {
			return l.Fail(err)
		}
	}
	if err := l.fs.SyncDir(l.dir); err != nil {
		return l.Fail(err)
	}
	l.synced = upTo
	return nil
}

// WriteBack sends what is confirmed to the disk, in whole steps of WriteBackBytes, so that Sync finds
// little left. It makes nothing durable. A failure is latched, since Sync would no longer see it.
func (l *Log) WriteBack() error {
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	for end := l.Confirmed(); l.Err() == nil; {
		from := max(l.writtenBack, l.synced, l.First())
		at := from - l.SegmentStart(from)
		bytes := min(WriteBackBytes-at%WriteBackBytes, l.segmentBytes-at)
		if from+bytes > end {
			break
		}
		_ = l.Fail(disk.WriteBack(l.fs, l.path(from), int64(at), int64(bytes)))
		l.writtenBack = from + bytes
	}
	return l.Err()
}
