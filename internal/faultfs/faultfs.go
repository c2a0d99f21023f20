// Package faultfs is a disk.FS for tests of crashes.
package faultfs

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/raftmq/raftmq/internal/disk"
)

// ErrInjected is the failure of a change that was told to fail.
var ErrInjected = errors.New("injected disk failure")

// FS works on real files. It fails the changes that it is told to, and
// remembers what was synced, so that it can show the disk after a power cut.
type FS struct {
	disk.OS
	// Maps counts the mappings ever made, and Mapped those that exist.
	Maps, Mapped atomic.Int64
	// SectorBytes, unless 0, is a unit that is written whole or not at all. Sectors land in any order.
	SectorBytes int

	mu             sync.Mutex
	fails          func(path string) bool // asked before each change
	open, mostOpen int
	names, durable map[string]*inode
}

type inode struct{ synced []byte }

// New returns an FS that fails nothing yet.
func New() *FS { return &FS{names: map[string]*inode{}, durable: map[string]*inode{}} }

// FailWhen has fails decide on each change from now on.
func (f *FS) FailWhen(fails func(path string) bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.fails = fails
}

// OpenFiles returns how many files are open, and the most that ever were.
func (f *FS) OpenFiles() (now, most int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.open, f.mostOpen
}

func (f *FS) change(path string, do func() error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.fails != nil && f.fails(path) {
		return ErrInjected
	}
	return do()
}

func (f *FS) OpenFile(path string, flag int) (disk.File, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	opened, err := f.OS.OpenFile(path, flag)
	if err != nil {
		return nil, err
	}
	if f.names[path] == nil {
		f.names[path] = &inode{}
	}
	f.open++
	f.mostOpen = max(f.mostOpen, f.open)
	return &file{opened, f, path, f.names[path]}, nil
}

func (f *FS) Map(path string) ([]byte, func() error, error) {
	data, unmap, err := f.OS.Map(path)
	if err != nil {
		return nil, nil, err
	}
	f.Maps.Add(1)
	f.Mapped.Add(1)
	return data, func() error { f.Mapped.Add(-1); return unmap() }, nil
}

func (f *FS) Rename(from, to string) error {
	return f.change(to, func() error {
		f.names[to] = f.names[from]
		delete(f.names, from)
		return f.OS.Rename(from, to)
	})
}

func (f *FS) RemoveAll(path string) error {
	return f.change(path, func() error {
		maps.DeleteFunc(f.names, func(name string, _ *inode) bool {
			return name == path || strings.HasPrefix(name, path+string(filepath.Separator))
		})
		return f.OS.RemoveAll(path)
	})
}

func (f *FS) SyncDir(dir string) error {
	return f.change(dir, func() error {
		maps.DeleteFunc(f.durable, func(name string, _ *inode) bool { return filepath.Dir(name) == dir })
		for name, node := range f.names {
			if filepath.Dir(name) == dir {
				f.durable[name] = node
			}
		}
		return nil
	})
}

// PowerCut writes to a new folder what may be left of the one at from: all that
// was synced, and of the rest nothing, or with random a share.
func (f *FS) PowerCut(from, to string, random *rand.Rand) (err error) {
	left := map[string][]byte{}
	for name, node := range f.durable {
		left[name] = node.synced
	}
	for _, name := range slices.Sorted(maps.Keys(f.names)) {
		node := f.names[name]
		if random == nil || random.IntN(2) == 0 {
			continue
		}
		data, readErr := os.ReadFile(name)
		err = errors.Join(err, readErr)
		revert := func(from, to int) {
			clear(data[from:to])
			copy(data[from:to], node.synced[min(from, len(node.synced)):])
		}
		if f.SectorBytes == 0 {
			revert(random.IntN(len(data)+1), len(data))
		}
		for at := 0; f.SectorBytes > 0 && at < len(data); at += f.SectorBytes {
			if random.IntN(4) == 0 {
				revert(at, min(at+f.SectorBytes, len(data)))
			}
		}
		left[name] = data
	}
	for name, data := range left {
		path := filepath.Join(to, strings.TrimPrefix(name, from))
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600))
	}
	return err
}

type file struct {
	disk.File
	fs    *FS
	path  string
	inode *inode
}

// WriteAt tears a write that fails.
func (f *file) WriteAt(p []byte, at int64) (n int, err error) {
	err = f.fs.change(f.path, func() (err error) { n, err = f.File.WriteAt(p, at); return err })
	if errors.Is(err, ErrInjected) {
		half := len(bytes.TrimRight(p, "\x00")) / 2
		n, _ = f.File.WriteAt(p[:half-half%max(1, f.fs.SectorBytes)], at)
	}
	return n, err
}

func (f *file) Truncate(size int64) error {
	return f.fs.change(f.path, func() error { return f.File.Truncate(size) })
}

func (f *file) Sync() error {
	return f.fs.change(f.path, func() (err error) {
		if f.inode.synced, err = os.ReadFile(f.path); errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
}

func (f *file) Close() error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	f.fs.open--
	return f.File.Close()
}
