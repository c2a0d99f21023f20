// Package queuefile keeps the files of ConsumeQueues. Entry n of a queue is at
// byte n x 20, in files of 300,000 entries named by their first byte:
//
//	int64 CommitLog offset | int32 record size | int64 tag hash
//
// A file is as long as its last entry, and is open only during a call.
package queuefile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/raftmq/raftmq/internal/disk"
	"github.com/raftmq/raftmq/store/internal/commitlog"
)

const (
	// EntryBytes is the size of an encoded Entry.
	EntryBytes = 20
	// FileEntries is the number of entries in a full file.
	FileEntries = 300_000

	maxOpenForReading = 16
)

// ErrAbsent means that a file is missing, too short or unreadable.
var ErrAbsent = errors.New("entries are missing")

// Offset is a position in a queue, in messages.
type Offset int64

// Entry points from a queue to a record.
type Entry struct {
	LogOffset commitlog.Offset
	Size      int32
	TagHash   int64
}

// End returns the offset after the entry's record.
func (e Entry) End() commitlog.Offset { return e.LogOffset + commitlog.Offset(e.Size) }

// Append encodes e.
func (e Entry) Append(dst []byte) []byte {
	dst = binary.BigEndian.AppendUint64(dst, uint64(e.LogOffset))
	dst = binary.BigEndian.AppendUint32(dst, uint32(e.Size))
	return binary.BigEndian.AppendUint64(dst, uint64(e.TagHash))
}

// Decode appends the whole entries in b.
func Decode(dst []Entry, b []byte) []Entry {
	be := binary.BigEndian
	for ; len(b) >= EntryBytes; b = b[EntryBytes:] {
		dst = append(dst, Entry{commitlog.Offset(be.Uint64(b)), int32(be.Uint32(b[8:])), int64(be.Uint64(b[12:]))})
	}
	return dst
}

// Files reads and writes queues, each of which is a folder.
type Files struct {
	fs      disk.FS
	readers chan struct{}
}

// New returns Files on fsys.
func New(fsys disk.FS) *Files { return &Files{fsys, make(chan struct{}, maxOpenForReading)} }

// Path returns the file that holds entry at.
func Path(dir string, at Offset) string {
	return filepath.Join(dir, disk.Name(int64(at-at%FileEntries)*EntryBytes))
}

// eachFile splits encoded entries that start at from by the file they belong in.
func eachFile(dir string, from Offset, b []byte, do func(path string, part []byte, at int64) error) error {
	for len(b) > 0 {
		within := int(from % FileEntries)
		n := min(len(b), (FileEntries-within)*EntryBytes)
		if err := do(Path(dir, from), b[:n], int64(within)*EntryBytes); err != nil {
			return err
		}
		from, b = from+Offset(n/EntryBytes), b[n:]
	}
	return nil
}

// Read appends the entries [from, to).
func (f *Files) Read(dst []Entry, dir string, from, to Offset) ([]Entry, error) {
	f.readers <- struct{}{}
	defer func() { <-f.readers }()
	encoded, err := f.read(dir, from, to)
	if err != nil {
		return dst, err
	}
	return Decode(dst, encoded), nil
}

func (f *Files) read(dir string, from, to Offset) ([]byte, error) {
	encoded := make([]byte, (to-from)*EntryBytes)
	return encoded, eachFile(dir, from, encoded, func(path string, part []byte, at int64) error {
		err := disk.ReadAt(f.fs, path, part, at)
		if disk.IsLost(err) {
			return fmt.Errorf("%w from %s", ErrAbsent, path)
		}
		return err
	})
}

// Write stores encoded entries that start at from, after their checksums and without a sync.
func (f *Files) Write(dir string, from Offset, encoded []byte) error {
	return eachFile(dir, from, encoded, func(path string, part []byte, at int64) error {
		sums := sumsOf(dir, from, part)
		from += Offset(len(part) / EntryBytes)
		err := disk.WriteAt(f.fs, path+SumsSuffix, sums, sumsAt(at))
		if errors.Is(err, fs.ErrNotExist) {
			if err = f.fs.MkdirAll(dir); err == nil {
				err = disk.WriteAt(f.fs, path+SumsSuffix, sums, sumsAt(at))
			}
		}
		if err != nil {
			return err
		}
		return disk.WriteAt(f.fs, path, part, at)
	})
}

// Cut returns the end of the unbroken run of entries that starts at first, at
// most next, and removes whatever follows it.
func (f *Files) Cut(dir string, first, next Offset) (end Offset, err error) {
	files, err := disk.List(f.fs, dir, "")
	end = first
	for _, file := range files {
		start := Offset(file.Offset / EntryBytes)
		if start > end || start >= next {
			err = errors.Join(err, f.remove(dir, file.Offset))
			continue
		}
		kept := min(Offset(file.Size/EntryBytes), FileEntries, next-start)
		if size := int64(kept) * EntryBytes; size < file.Size {
			err = errors.Join(err, disk.Truncate(f.fs, Path(dir, start), size), f.cutSums(Path(dir, start), size))
		}
		end = max(end, start+kept)
	}
	return end, err
}

// RemoveBefore unlinks the files that hold nothing at or after first, and frees the start of the one that does.
func (f *Files) RemoveBefore(dir string, first Offset) error {
	files, err := disk.List(f.fs, dir, "")
	for _, file := range files {
		if file.Offset+file.Size <= int64(first)*EntryBytes {
			err = errors.Join(err, f.remove(dir, file.Offset))
		} else if expired := int64(first)*EntryBytes - file.Offset; expired > 0 {
			disk.FreeBefore(f.fs, Path(dir, first), expired)
			disk.FreeBefore(f.fs, Path(dir, first)+SumsSuffix, sumsAt(expired))
		}
	}
	// An earlier release leaves the checksums of the files that it removes.
	sums, listErr := disk.List(f.fs, dir, SumsSuffix)
	for _, file := range sums {
		if Offset(file.Offset/EntryBytes+file.Size/SumBytes) <= first {
			err = errors.Join(err, f.fs.RemoveAll(filepath.Join(dir, disk.Name(file.Offset)+SumsSuffix)))
		}
	}
	return errors.Join(err, listErr)
}

func (f *Files) remove(dir string, start int64) error {
	path := filepath.Join(dir, disk.Name(start))
	return errors.Join(f.fs.RemoveAll(path+SumsSuffix), f.fs.RemoveAll(path))
}
