package disk

import (
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"
)

// Sync leaves out the file's times, which would cost a commit of the filesystem's journal.
func (f osFile) Sync() error { return f.call("sync", unix.Fdatasync) }

func (f osFile) allocate(bytes int64) error {
	return f.call("allocate", func(fd int) error { return unix.Fallocate(fd, 0, 0, bytes) })
}

func (f osFile) punch(bytes int64) error {
	return unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, bytes)
}

// WriteBack serves the function of that name.
func (f osFile) WriteBack(at, bytes int64) error {
	return f.call("write back", func(fd int) error { return unix.SyncFileRange(fd, at, bytes, unix.SYNC_FILE_RANGE_WRITE_AND_WAIT) })
}

// openDirect opens the file again, for writes that pass the page cache by and are durable when they return.
func (f osFile) openDirect() (File, error) {
	return OS{}.OpenFile(f.Name(), unix.O_WRONLY|unix.O_DIRECT|unix.O_DSYNC)
}

// call repeats a system call that a signal has interrupted.
func (f osFile) call(name string, do func(fd int) error) error {
	for {
		switch err := do(int(f.Fd())); {
		case err == nil:
			return nil
		case !errors.Is(err, unix.EINTR):
			return &fs.PathError{Op: name, Path: f.Name(), Err: err}
		}
	}
}
