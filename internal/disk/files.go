package disk

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
)

// Create is the OpenFile flag for writing a file that may not exist yet.
const Create = os.O_RDWR | os.O_CREATE

// With opens a file for the duration of use.
func With(fsys FS, path string, flag int, use func(File) error) error {
	f, err := fsys.OpenFile(path, flag)
	if err != nil {
		return err
	}
	return errors.Join(use(f), f.Close())
}

// ReadAt fills p from the file at path, or fails.
func ReadAt(fsys FS, path string, p []byte, at int64) error {
	return With(fsys, path, os.O_RDONLY, func(f File) error {
		_, err := f.ReadAt(p, at)
		return err
	})
}

// ReadFile returns the contents of the file at path, in the memory of buffer if they fit there.
func ReadFile(fsys FS, path string, buffer []byte) ([]byte, error) {
	err := With(fsys, path, os.O_RDONLY, func(f File) error {
		info, err := f.Stat()
		if err != nil || info.Size() == 0 {
			buffer = buffer[:0]
			return err
		}
		buffer = slices.Grow(buffer[:0], int(info.Size()))[:info.Size()]
		_, err = f.ReadAt(buffer, 0)
		return err
	})
	return buffer, err
}

// Rename renames a file or folder, and makes the new name durable.
func Rename(fsys FS, from, to string) error {
	if err := fsys.Rename(from, to); err != nil {
		return err
	}
	return fsys.SyncDir(filepath.Dir(to))
}

// IsLost reports whether a read failed because its bytes are gone: the file is missing or short, or a sector is bad.
func IsLost(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, io.EOF) || errors.Is(err, syscall.EIO)
}

// WriteAt writes p to the file at path, creating it if need be, without a sync.
func WriteAt(fsys FS, path string, p []byte, at int64) error {
	return With(fsys, path, Create, func(f File) error {
		_, err := f.WriteAt(p, at)
		return err
	})
}

// Sync makes the contents of the file at path durable.
func Sync(fsys FS, path string) error { return With(fsys, path, os.O_RDWR, File.Sync) }

// Truncate sets the size of the file at path.
func Truncate(fsys FS, path string, size int64) error {
	return With(fsys, path, os.O_RDWR, func(f File) error { return f.Truncate(size) })
}

// holeUnit is a multiple of any disk's block, and the least that is worth a hole.
const holeUnit = 64 << 10

// FreeBefore gives back the space of about the first bytes of a file, which then read as zeros. It does
// nothing where the system cannot.
func FreeBefore(fsys FS, path string, bytes int64) {
	if bytes < holeUnit {
		return
	}
	_ = With(fsys, path, os.O_RDWR, func(f File) error {
		if f, ok := f.(interface{ punch(bytes int64) error }); ok {
			return f.punch(bytes - bytes%holeUnit)
		}
		return nil
	})
}

// Name returns the name of a file that starts at offset.
func Name(offset int64) string { return fmt.Sprintf("%020d", offset) }

// ParseName is the inverse of Name.
func ParseName(name string) (offset int64, ok bool) {
	n, err := strconv.ParseUint(name, 10, 63)
	return int64(n), err == nil && len(name) == 20
}

// Numbered is a file that is named by its offset.
type Numbered struct {
	Offset, Size int64
}

// List returns, in order, the files in dir whose names are a Name followed by
// suffix. A missing folder is empty.
func List(fsys FS, dir, suffix string) ([]Numbered, error) {
	entries, err := fsys.ReadDir(dir)
	if err != nil {
		return nil, ignoreMissing(err)
	}
	var files []Numbered
	for _, entry := range entries {
		name := entry.Name()
		offset, ok := ParseName(name[:max(0, len(name)-len(suffix))])
		if !ok || name[20:] != suffix {
			continue
		}
		info, err := entry.Info()
		if ignoreMissing(err) != nil {
			return nil, err
		}
		if err == nil {
			files = append(files, Numbered{offset, info.Size()})
		}
	}
	return files, nil
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// WriteBack sends a range of the file at path to the disk and waits for that, where the system can. It
// makes nothing durable. A later Sync may not report again a failure that it has reported.
func WriteBack(fsys FS, path string, at, bytes int64) error {
	return With(fsys, path, os.O_RDWR, func(f File) error {
		if f, ok := f.(interface{ WriteBack(at, bytes int64) error }); ok {
			if err := f.WriteBack(at, bytes); !errors.Is(err, errors.ErrUnsupported) {
				return err
			}
		}
		return nil
	})
}
