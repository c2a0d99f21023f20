package commitlog

import (
	"errors"
	"fmt"
	"os"
	"slices"
)

// Chunk appends the verified items of one segment that lie in [from, to): as
// many as fit in maxBytes, and at least one. An item must start at from.
// Damage is reported and gives ErrCorrupt, once what precedes it has been read.
func (l *Log) Chunk(dst []byte, from, to Offset, maxBytes int) ([]byte, error) {
	return l.diagnosed(l.read, dst, from, to, maxBytes)
}

// diagnosed calls read and, if that finds no intact item, finds out whether there ought to be one.
func (l *Log) diagnosed(read func([]byte, Offset, Offset, int) ([]byte, error), dst []byte, from, to Offset, maxBytes int) ([]byte, error) {
	out, err := read(dst, from, to, maxBytes)
	if !errors.Is(err, errInvalid) {
		return out, err
	}
	if err := l.diagnose(from); err != nil {
		return dst, err
	}
	// The segment is intact, perhaps through a repair that has just ended.
	if out, err = read(dst, from, to, maxBytes); errors.Is(err, errInvalid) {
		return dst, noRecord(from)
	}
	return out, err
}

// Record appends the verified record at offset. If there is none it scans the
// segment, to tell ErrCorrupt from ErrNoRecord.
func (l *Log) Record(dst []byte, offset Offset) ([]byte, error) {
	out, err := l.Chunk(dst, offset, l.Confirmed(), 0)
	if err == nil && IsBlank(out[len(dst):]) {
		return dst, noRecord(offset)
	}
	return out, err
}

// Probe is Record for an offset that may well be wrong. It never scans, so it
// gives ErrCorrupt only for damage that is already known.
func (l *Log) Probe(offset Offset) ([]byte, error) {
	item, err := l.read(nil, offset, l.Confirmed(), 0)
	if errors.Is(err, errInvalid) {
		if known := l.damage.at(offset); known != nil {
			return nil, known
		}
	} else if err != nil || !IsBlank(item) {
		return item, err
	}
	return nil, noRecord(offset)
}

func noRecord(offset Offset) error { return fmt.Errorf("%w: %d", ErrNoRecord, offset) }

func (l *Log) tooSmall(offset Offset) error {
	if first := l.First(); offset < first {
		return fmt.Errorf("%w: the CommitLog starts at %d, after %d", ErrTooSmall, first, offset)
	}
	return nil
}

// limit returns where a read of [from, to) must stop.
func (l *Log) limit(from, to Offset) (Offset, error) {
	if to = min(to, l.Confirmed()); from < 0 || from >= to {
		return to, noRecord(from)
	}
	return to, l.tooSmall(from)
}

// read verifies the copy, not the mapping, so what it returns is what it checked.
func (l *Log) read(dst []byte, from, to Offset, maxBytes int) ([]byte, error) {
	to, err := l.limit(from, to)
	if err != nil {
		return dst, err
	}
	out := dst
	err = l.view(from, to, func(mapped []byte) error {
		items := mapped[:wholeItems(mapped, maxBytes)]
		if len(items) > largeReadBytes {
			if out = l.appendFromFile(dst, from, len(items)); len(out) > len(dst) {
				return nil
			}
		}
		out = append(out, items...)
		return nil
	})
	if err != nil {
		return dst, err
	}
	return l.intactPart(dst, out, from)
}

// largeReadBytes is the most that is copied from a mapping. More is read from the file, which saves
// a fault for every few pages and keeps them from counting as the process's resident memory.
const largeReadBytes = 1 << 20

// appendFromFile appends n bytes of one segment, or none. The mapping then shows what is wrong.
func (l *Log) appendFromFile(dst []byte, from Offset, n int) []byte {
	start := l.SegmentStart(from)
	f, err := l.fs.OpenFile(l.path(start), os.O_RDONLY)
	if err != nil {
		return dst
	}
	defer func() { _ = f.Close() }()
	out := slices.Grow(dst, n)[:len(dst)+n]
	if _, err := f.ReadAt(out[len(dst):], int64(from-start)); err != nil {
		return dst
	}
	return out
}

// intactPart keeps the intact items of those that were appended to dst, and fails if there are none.
func (l *Log) intactPart(dst, out []byte, from Offset) ([]byte, error) {
	intact, err := l.verify(from, out[len(dst):])
	if intact > 0 {
		return out[:len(dst)+intact], nil
	}
	if err == nil {
		err = fmt.Errorf("%w: impossible size", errInvalid)
	}
	return dst, err
}

// SizeAt returns the size that the item at offset claims, or 0 if a read would find none.
func (l *Log) SizeAt(offset Offset) (size int) {
	if end := l.Confirmed(); offset >= l.First() && offset < end {
		_ = l.view(offset, end, func(mapped []byte) error { // the read will report it
			if claimed, ok := ItemSize(mapped); ok {
				size = claimed
			}
			return nil
		})
	}
	return size
}
