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
