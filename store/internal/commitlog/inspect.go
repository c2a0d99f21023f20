package commitlog

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/raftmq/raftmq/internal/disk"
)

// Inspect is Chunk for bytes that nobody has asked for. It reads the file and not a mapping, so they
// do not stay in the process's resident memory, and it notices a file that has been deleted.
func (l *Log) Inspect(dst []byte, from, to Offset, maxBytes int) ([]byte, error) {
	return l.diagnosed(l.readFile, dst, from, to, maxBytes)
}

func (l *Log) readFile(dst []byte, from, to Offset, maxBytes int) ([]byte, error) {
	to, err := l.limit(from, to)
	if err != nil {
		return dst, err
	}
	out, room := dst, int(min(to, l.SegmentEnd(from))-from)
	err = disk.With(l.fs, l.path(from), os.O_RDONLY, func(f disk.File) error {
		fill := func(size int) error {
			out = slices.Grow(dst, size)
			n, err := f.ReadAt(out[len(dst):len(dst)+size], int64(from-l.SegmentStart(from)))
			out = out[:len(dst)+n]
			return err
		}
		err := fill(min(max(maxBytes, BlankBytes), room))
		if got := out[len(dst):]; err == nil && len(got) >= BlankBytes {
			if size := claimedSize(got); size > len(got) && size <= min(room, maxItemBytes) {
				err = fill(size)
			}
		}
		return err
	})
	whole := wholeItems(out[len(dst):], maxBytes)
	switch {
	case whole > 0 || err == nil:
		return l.intactPart(dst, out[:len(dst)+whole], from)
	case errors.Is(err, fs.ErrNotExist):
		return dst, fmt.Errorf("%w: the file is missing", errInvalid)
	case disk.IsLost(err):
		return dst, fmt.Errorf("%w: the file is cut short or unreadable", errInvalid)
	}
	return dst, err
}
