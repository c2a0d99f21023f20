package simdisk

import (
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/raftmq/raftmq/internal/disk"
)

// Mount is one process's use of a Disk. It is a disk.Volume. Paths are absolute, with slashes.
type Mount struct {
	disk *Disk
	dead bool
}

// Mount returns access for a new process.
func (d *Disk) Mount() *Mount { return &Mount{disk: d} }

// Kill ends the process: whatever it asks from now on fails and changes nothing, and its locks are free.
func (m *Mount) Kill() {
	m.disk.mu.Lock()
	defer m.disk.mu.Unlock()
	m.dead = true
	m.disk.wakeAll()
}

// The kinds of operation, by what holds them up.
type kind int

const (
	reading kind = iota
	writing
	syncing
)

// do runs an operation once the disk lets it.
func (m *Mount) do(k kind, name, path string, operation func() error) error {
	d := m.disk
	d.mu.Lock()
	defer d.mu.Unlock()
	for f := d.fault(); !m.dead && (f.HangWrites && k >= writing || f.HangSyncs && k == syncing); f = d.fault() {
		healed := d.healed
		d.mu.Unlock()
		<-healed
		d.mu.Lock()
	}
	var err error
	switch {
	case m.dead:
		err = syscall.EBADF
	case k >= writing && d.fails(path):
		err = syscall.EIO
	default:
		err = operation()
	}
	if _, fromSystem := err.(syscall.Errno); fromSystem { //nolint:errorlint // nothing here wraps one
		return &fs.PathError{Op: name, Path: path, Err: err}
	}
	return err
}

// sync takes time, and makes things durable at some moment within that.
func (m *Mount) sync(path string, operation func() error) error {
	d := m.disk
	d.mu.Lock()
	takes := d.latency + time.Duration(d.random.Int64N(int64(d.latency+d.fault().Delay)+1))
	early := d.random.IntN(2) == 0
	d.mu.Unlock()
	if early {
		defer time.Sleep(takes)
	} else {
		time.Sleep(takes)
	}
	return m.do(syncing, "sync", path, operation)
}

func (m *Mount) open(path string, flag int) (n *inode, err error) {
	k := reading
	if flag&(os.O_CREATE|os.O_TRUNC) != 0 {
		k = writing
	}
	err = m.do(k, "open", path, func() error {
		folder, name, err := m.disk.find(path)
		if err != nil {
			return err
		}
		switch n = folder.entries[name]; {
		case n == nil && flag&os.O_CREATE == 0:
			return syscall.ENOENT
		case n == nil:
			n = new(inode)
			m.disk.link(folder, name, n)
		case n.entries != nil:
			return syscall.EISDIR
		case flag&os.O_EXCL != 0:
			return syscall.EEXIST
		case flag&os.O_TRUNC != 0:
			m.disk.resize(n, func() { n.truncate(0) })
		}
		return nil
	})
	return n, err
}

// resize accounts for a change to a file.
func (d *Disk) resize(n *inode, change func()) {
	before := n.usage()
	if change(); !n.unlinked {
		d.used += n.usage() - before
	}
}

// OpenFile implements disk.FS.
func (m *Mount) OpenFile(path string, flag int) (disk.File, error) {
	n, err := m.open(path, flag)
	if err != nil {
		return nil, err
	}
	return &file{mount: m, path: path, inode: n, writable: flag&(os.O_RDWR|os.O_WRONLY) != 0}, nil
}

// with runs an operation on what a path names.
func (m *Mount) with(name, path string, operation func(*inode)) error {
	return m.do(reading, name, path, func() error {
		n, err := m.disk.lookUp(path)
		if err == nil {
			operation(n)
		}
		return err
	})
}

// Map implements disk.FS. Unmapping spoils the bytes, so that a later use of them shows.
func (m *Mount) Map(path string) (data []byte, unmap func() error, err error) {
	err = m.with("mmap", path, func(n *inode) {
		mapped := &mapping{make([]byte, n.size), m}
		n.read(mapped.data, 0)
		n.mappings = append(slices.DeleteFunc(n.mappings, func(other *mapping) bool { return other.owner.dead }), mapped)
		data, unmap = mapped.data, func() error {
			return m.do(reading, "munmap", path, func() error {
				n.mappings = slices.DeleteFunc(n.mappings, func(other *mapping) bool { return other == mapped })
				clear(mapped.data)
				return nil
			})
		}
	})
	return data, unmap, err
}

// Stat implements disk.FS.
func (m *Mount) Stat(name string) (described fs.FileInfo, err error) {
	err = m.with("stat", name, func(n *inode) { described = n.describe(path.Base(name)) })
	return described, err
}

// ReadDir implements disk.FS.
func (m *Mount) ReadDir(path string) (entries []fs.DirEntry, err error) {
	err = m.with("readdir", path, func(n *inode) {
		for _, name := range sortedNames(n) {
			entries = append(entries, fs.FileInfoToDirEntry(n.entries[name].describe(name)))
		}
	})
	return entries, err
}

// MkdirAll implements disk.FS.
func (m *Mount) MkdirAll(path string) error {
	if described, err := m.Stat(path); err == nil && described.IsDir() {
		return nil
	}
	return m.do(writing, "mkdir", path, func() error {
		folder := m.disk.root
		for name := range strings.SplitSeq(strings.Trim(path, "/"), "/") {
			if folder.entries[name] == nil {
				m.disk.link(folder, name, newFolder())
			}
			if folder = folder.entries[name]; folder.entries == nil {
				return syscall.ENOTDIR
			}
		}
		return nil
	})
}

// Rename implements disk.FS. One between two folders syncs both, since it must be atomic.
func (m *Mount) Rename(from, to string) error {
	return m.do(writing, "rename", from, func() error {
		n, err := m.disk.lookUp(from)
		if err != nil {
			return err
		}
		source, oldName, _ := m.disk.find(from)
		target, newName, err := m.disk.find(to)
		if err != nil {
			return err
		}
		if former := target.entries[newName]; former != nil && former.entries != nil {
			return syscall.EEXIST
		} else if former != nil {
			m.disk.used -= former.usage()
			former.unlink()
		}
		if source == target {
			source.change(map[string]*inode{oldName: nil, newName: n})
			return nil
		}
		source.change(map[string]*inode{oldName: nil})
		target.change(map[string]*inode{newName: n})
		source.sync()
		target.sync()
		return nil
	})
}

// RemoveAll implements disk.FS.
func (m *Mount) RemoveAll(path string) error {
	return m.do(writing, "remove", path, func() error {
		if folder, name, err := m.disk.find(path); err == nil && folder.entries[name] != nil {
			m.disk.link(folder, name, nil)
		}
		return nil
	})
}

// SyncDir implements disk.FS.
func (m *Mount) SyncDir(path string) error {
	return m.sync(path, func() error {
		n, err := m.disk.lookUp(path)
		if err == nil {
			n.sync()
		}
		return err
	})
}

// Space implements disk.Volume.
func (m *Mount) Space(path string) (free, size int64, err error) {
	err = m.with("statfs", path, func(*inode) { free, size = m.disk.free(), m.disk.size })
	return free, size, err
}

// Allocate implements disk.Volume.
func (m *Mount) Allocate(path string, bytes int64) error {
	n, err := m.open(path, os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	return m.do(writing, "fallocate", path, func() error {
		if bytes > m.disk.free() {
			return syscall.ENOSPC
		}
		m.disk.resize(n, func() { n.size, n.reserved = bytes, bytes })
		return nil
	})
}

type closer func() error

func (c closer) Close() error { return c() }

// Lock implements disk.Volume.
func (m *Mount) Lock(path string) (io.Closer, error) {
	n, err := m.open(path, os.O_CREATE)
	if err != nil {
		return nil, err
	}
	unlock := func() error {
		return m.do(reading, "unlock", path, func() error { n.lockedBy = nil; return nil })
	}
	return closer(unlock), m.do(reading, "lock", path, func() error {
		if n.lockedBy != nil && !n.lockedBy.dead {
			return disk.ErrLocked
		}
		n.lockedBy = m
		return nil
	})
}
