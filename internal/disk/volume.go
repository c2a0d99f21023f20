package disk

import (
	"errors"
	"io"
	"os"

	"github.com/gofrs/flock"
	usage "github.com/shirou/gopsutil/v4/disk"
)

// ErrLocked means that another process, or another part of this one, holds a file.
var ErrLocked = errors.New("the file is locked")

// Volume is all that a node needs of the disk that holds its data directory.
type Volume interface {
	FS
	// Lock creates the file if need be, and holds it until Close or the end of the process. It fails
	// with ErrLocked rather than wait.
	Lock(path string) (io.Closer, error)
	// Space returns the bytes that the volume can still take, and those plus the bytes that it holds.
	Space(path string) (free, size int64, err error)
	// Allocate replaces a file with one that takes up that many bytes.
	Allocate(path string, bytes int64) error
	// OpenKV opens a key-value file, and creates it if need be unless readOnly is set. The file is like
	// any other to Stat, Rename, RemoveAll and SyncDir.
	OpenKV(path string, readOnly bool) (KV, error)
}

// Lock implements Volume.
func (OS) Lock(path string) (io.Closer, error) {
	held := flock.New(path)
	switch locked, err := held.TryLock(); {
	case err != nil:
		return nil, err
	case !locked:
		return nil, ErrLocked
	}
	return held, nil
}

// Space implements Volume.
func (OS) Space(path string) (free, size int64, err error) {
	u, err := usage.Usage(path)
	if err != nil {
		return 0, 0, err
	}
	return int64(u.Free), int64(u.Free + u.Used), nil
}

// Allocate implements Volume. Where the system cannot reserve blocks, it only sets the size.
func (o OS) Allocate(path string, bytes int64) error {
	return With(o, path, Create|os.O_TRUNC, func(f File) error {
		if f, ok := f.(interface{ allocate(bytes int64) error }); ok {
			if err := f.allocate(bytes); !errors.Is(err, errors.ErrUnsupported) {
				return err
			}
		}
		return f.Truncate(bytes)
	})
}
