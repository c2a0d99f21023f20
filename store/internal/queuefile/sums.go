package queuefile

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"path/filepath"

	"github.com/raftmq/raftmq/internal/disk"
)

// Beside each file lies one with SumsSuffix, which has a 4-byte checksum for each of its entries. A
// checksum can only vouch for its entry: one that is absent or does not match proves nothing, since
// neither file is synced and a release before this one writes none.
const (
	SumsSuffix = ".sum"
	SumBytes   = 4
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// sumsOf returns the checksums of encoded entries that start at from. They cover the folder's last
// two names and the entry's number, so that an entry in the wrong place fails too.
func sumsOf(dir string, from Offset, encoded []byte) []byte {
	seed := crc32.Checksum([]byte(filepath.Base(filepath.Dir(dir))+"/"+filepath.Base(dir)), castagnoli)
	sums := make([]byte, 0, len(encoded)/EntryBytes*SumBytes)
	for ; len(encoded) > 0; encoded, from = encoded[EntryBytes:], from+1 {
		sums = binary.BigEndian.AppendUint32(sums, crc32.Update(seed^uint32(from), castagnoli, encoded[:EntryBytes]))
	}
	return sums
}

// sumsAt converts a position or a length in a file to that in its checksums.
func sumsAt(bytes int64) int64 { return bytes / EntryBytes * SumBytes }

// ReadChecked is Read, and also returns which of the new entries have no matching checksum, counted from 0.
func (f *Files) ReadChecked(dst []Entry, dir string, from, to Offset) (out []Entry, doubtful []int, err error) {
	f.readers <- struct{}{}
	defer func() { <-f.readers }()
	encoded, err := f.read(dir, from, to)
	if err != nil {
		return dst, nil, err
	}
	want := sumsOf(dir, from, encoded)
	got := make([]byte, len(want))
	rest := got
	err = eachFile(dir, from, encoded, func(path string, part []byte, at int64) error {
		n := sumsAt(int64(len(part)))
		err := disk.ReadAt(f.fs, path+SumsSuffix, rest[:n], sumsAt(at))
		if rest = rest[n:]; disk.IsLost(err) {
			return nil
		}
		return err
	})
	if err != nil {
		return dst, nil, err
	}
	for i := 0; i < len(want); i += SumBytes {
		if [SumBytes]byte(want[i:]) != [SumBytes]byte(got[i:]) {
			doubtful = append(doubtful, i/SumBytes)
		}
	}
	return Decode(dst, encoded), doubtful, nil
}

// cutSums shortens the checksums of the file at path, if it has any, to those of its first bytes.
func (f *Files) cutSums(path string, bytes int64) error {
	if err := disk.Truncate(f.fs, path+SumsSuffix, sumsAt(bytes)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
