package backup

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"strconv"

	"github.com/raftmq/raftmq/internal/disk"
	"github.com/raftmq/raftmq/store"
)

// ChunkBytes is how much is copied at a time, unless one record is larger.
const ChunkBytes = 4 << 20

// Chunk is the envelope in which a node sends each.
var Chunk = disk.Envelope{}

func (d *Dir) groupPath(group int) string {
	return filepath.Join(d.path, groupsDir, strconv.Itoa(group))
}

func (d *Dir) segmentPath(group int, start store.LogOffset) string {
	return filepath.Join(d.groupPath(group), disk.Name(int64(start)))
}

// Lacking returns the part of wanted that must be written. That starts where the last backup ended,
// or at a segment that has since gone missing or been cut short.
func (d *Dir) Lacking(group int, wanted store.Range) store.Range {
	held, _ := d.Ranges() // if they cannot be read, all is written again
	if group >= len(held) {
		return wanted
	}
	size := store.LogOffset(d.Roster.SegmentBytes)
	for start := wanted.From; start < held[group].To && held[group].To <= wanted.To; start += size {
		if info, err := os.Stat(d.segmentPath(group, start)); err != nil || store.LogOffset(info.Size()) < min(size, held[group].To-start) {
			return store.Range{From: start, To: wanted.To}
		}
	}
	return store.Range{From: max(wanted.From, held[group].To), To: wanted.To}
}

// LastSegmentSum returns the part of a segment that comes just before an offset, and its CRC-32.
func (d *Dir) LastSegmentSum(group int, end store.LogOffset) (tail store.Range, sum uint32, err error) {
	tail = store.Range{From: end - 1 - (end-1)%store.LogOffset(d.Roster.SegmentBytes), To: end}
	file, err := os.Open(d.segmentPath(group, tail.From))
	if err != nil {
		return tail, 0, err
	}
	hash := crc32.NewIEEE()
	_, err = io.CopyN(hash, file, int64(tail.To-tail.From))
	return tail, hash.Sum32(), errors.Join(err, file.Close())
}

// Write durably stores a range of a group's CommitLog. read returns the next bytes, within one segment.
func (d *Dir) Write(group int, r store.Range, segmentBytes int64, read func(from store.LogOffset) ([]byte, error)) error {
	if err := os.MkdirAll(d.groupPath(group), 0o700); err != nil {
		return err
	}
	for at := r.From; at < r.To; {
		start := at - at%store.LogOffset(segmentBytes)
		file, err := disk.OS{}.OpenFile(d.segmentPath(group, start), os.O_CREATE|os.O_WRONLY)
		if err != nil {
			return err
		}
		for end := min(r.To, start+store.LogOffset(segmentBytes)); at < end && err == nil; {
			var chunk []byte
			if chunk, err = read(at); err == nil {
				_, err = file.WriteAt(chunk, int64(at-start))
			}
			at += store.LogOffset(len(chunk))
		}
		if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
			return err
		}
	}
	return errors.Join(disk.OS{}.SyncDir(d.groupPath(group)), disk.OS{}.SyncDir(filepath.Dir(d.groupPath(group))))
}

// Read passes whole records from the start of r to use, which is to verify them, and returns their end.
func (d *Dir) Read(group int, r store.Range, use func(chunk []byte) error) (next store.LogOffset, err error) {
	size := store.LogOffset(d.Roster.SegmentBytes)
	start := r.From - r.From%size
	path := d.segmentPath(group, start)
	data, unmap, err := disk.OS{}.Map(path)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, unmap()) }()
	end := min(r.To-start, size)
	if store.LogOffset(len(data)) < end {
		return 0, fmt.Errorf("%s is cut short; use another copy of the backup", path)
	}
	rest := data[r.From-start : end]
	whole := wholeRecords(rest)
	if err := use(rest[:whole]); err != nil {
		return 0, fmt.Errorf("%s: %w", path, err)
	}
	return r.From + store.LogOffset(whole), nil
}

// wholeRecords goes by the size that each record starts with. An impossible one takes all the rest,
// which the verification then refuses.
func wholeRecords(data []byte) (n int) {
	for n < ChunkBytes && n+4 <= len(data) {
		size := int64(binary.BigEndian.Uint32(data[n:]))
		if size < 4 || size > int64(len(data)-n) {
			break
		}
		n += int(size)
	}
	return cmp.Or(n, len(data))
}
