package commitlog

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/raftmq/raftmq/internal/disk"
	"github.com/raftmq/raftmq/internal/iosync"
)

const scanBytes = 256 << 10

// damage is what is known to be damaged: for each segment at most one range,
// from its first bad item to its confirmed end.
type damage struct {
	report func(Range, error)
	scanMu iosync.Mutex // one diagnosis or repair at a time

	mu    sync.Mutex
	known []damagedRange // in order
}

type damagedRange struct {
	Range
	err error
}

// Damaged returns the ranges that await repair, in order.
func (l *Log) Damaged() []Range {
	l.damage.mu.Lock()
	defer l.damage.mu.Unlock()
	var ranges []Range
	for _, bad := range l.damage.known {
		ranges = append(ranges, bad.Range)
	}
	return ranges
}

func (d *damage) at(offset Offset) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, bad := range d.known {
		if bad.From <= offset && offset < bad.To {
			return bad.err
		}
	}
	return nil
}

func (d *damage) dropBefore(first Offset) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.known = slices.DeleteFunc(d.known, func(bad damagedRange) bool { return bad.To <= first })
}

// heal notes that r is intact again.
func (d *damage) heal(r Range) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for i, bad := range d.known {
		if r.From <= bad.From && bad.From < r.To {
			d.known[i].From = r.To
		}
	}
	d.known = slices.DeleteFunc(d.known, func(bad damagedRange) bool { return bad.From >= bad.To })
}

// noteDamage records and reports that the item at from is bad.
func (l *Log) noteDamage(from Offset, cause error) error {
	start, d := l.SegmentStart(from), &l.damage
	found := damagedRange{
		Range{from, min(l.SegmentEnd(from), l.Confirmed())},
		fmt.Errorf("%w: %s at byte %d (offset %d): %v", ErrCorrupt, l.path(from), from-start, from, cause),
	}
	d.mu.Lock()
	d.known = slices.DeleteFunc(d.known, func(bad damagedRange) bool { return l.SegmentStart(bad.From) == start })
	d.known = append(d.known, found)
	slices.SortFunc(d.known, func(a, b damagedRange) int { return cmp.Compare(a.From, b.From) })
	d.mu.Unlock()
	d.report(found.Range, found.err)
	return found.err
}

// diagnose returns nil if offset's segment is intact up to the item that holds offset.
func (l *Log) diagnose(offset Offset) error {
	l.damage.scanMu.Lock()
	defer l.damage.scanMu.Unlock()
	if known := l.damage.at(offset); known != nil {
		return known
	}
	l.Remap(offset)
	end, err := l.scan(l.SegmentStart(offset), offset+1)
	if gone := l.tooSmall(offset); gone != nil {
		return gone
	}
	if errors.Is(err, errInvalid) {
		return l.noteDamage(end, err)
	}
	return err
}

// scan verifies the items that start in [from, to) and returns where it stopped.
func (l *Log) scan(from, to Offset) (end Offset, err error) {
	var chunk []byte
	for from < to && err == nil {
		chunk, err = l.readFile(chunk[:0], from, l.Confirmed(), scanBytes)
		from += Offset(len(chunk))
	}
	return from, err
}

// Repair durably overwrites confirmed bytes with a peer's chunk.
func (l *Log) Repair(from Offset, chunk []byte) (next Offset, err error) {
	if next, err = l.verifyForeign(from, chunk); err != nil {
		return from, err
	}
	if next > l.Confirmed() {
		return from, fmt.Errorf("cannot repair up to offset %d: only %d is confirmed", next, l.Confirmed())
	}
	l.damage.scanMu.Lock()
	defer l.damage.scanMu.Unlock()
	if err := l.tooSmall(from); err != nil {
		return from, err
	}
	if err := l.overwrite(from, chunk); err != nil {
		return from, err
	}
	l.appender.replaced.Store(true)
	l.Remap(from)
	l.damage.heal(Range{from, next})
	return next, nil
}

func (l *Log) overwrite(from Offset, chunk []byte) error {
	err := disk.With(l.fs, l.path(from), disk.Create, func(f disk.File) error {
		if _, err := f.WriteAt(chunk, int64(from-l.SegmentStart(from))); err != nil {
			return err
		}
		// A closed segment stays short until it is whole, so that a restart notices.
		if l.SegmentEnd(from) > l.Confirmed() {
			if err := l.growToSegment(f); err != nil {
				return err
			}
		}
		return f.Sync()
	})
	if err != nil {
		return err
	}
	return l.fs.SyncDir(l.dir)
}
