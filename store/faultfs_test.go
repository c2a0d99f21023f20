package store_test

import (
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

	"github.com/raftmq/raftmq/store"
)

var errInjected = errors.New("injected disk failure")

// faultFS works on real files. It fails the changes that it is told to, and
// remembers what was synced, so that it can show the disk after a power cut.
type faultFS struct {
	store.OS
	maps, mapped atomic.Int64

	mu             sync.Mutex
	fails          func(path string) bool // asked before each change
	open, mostOpen int
	names, durable map[string]*inode
}

type inode struct{ synced []byte }

func newFaultFS() *faultFS { return &faultFS{names: map[string]*inode{}, durable: map[string]*inode{}} }

func (f *faultFS) failWhen(fails func(path string) bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.fails = fails
}

func (f *faultFS) change(path string, do func() error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.fails != nil && f.fails(path) {
		return errInjected
	}
	return do()
}

func (f *faultFS) OpenFile(path string, flag int) (store.File, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	file, err := f.OS.OpenFile(path, flag)
	if err != nil {
		return nil, err
	}
	if f.names[path] == nil {
		f.names[path] = &inode{}
	}
	f.open++
	f.mostOpen = max(f.mostOpen, f.open)
	return &faultFile{file, f, path, f.names[path]}, nil
}

func (f *faultFS) Map(path string) ([]byte, func() error, error) {
	data, unmap, err := f.OS.Map(path)
	if err != nil {
		return nil, nil, err
	}
	f.maps.Add(1)
	f.mapped.Add(1)
	return data, func() error { f.mapped.Add(-1); return unmap() }, nil
}

func (f *faultFS) Rename(from, to string) error {
	return f.change(to, func() error {
		f.names[to] = f.names[from]
		delete(f.names, from)
		return f.OS.Rename(from, to)
	})
}

func (f *faultFS) RemoveAll(path string) error {
	return f.change(path, func() error {
		maps.DeleteFunc(f.names, func(name string, _ *inode) bool {
			return name == path || strings.HasPrefix(name, path+string(filepath.Separator))
		})
		return f.OS.RemoveAll(path)
	})
}

func (f *faultFS) SyncDir(dir string) error {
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

// powerCut writes to a new folder what may be left of the one at from: all that
// was synced, and of the rest nothing, or with random a share.
func (f *faultFS) powerCut(from, to string, random *rand.Rand) (err error) {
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
		torn := data[random.IntN(len(data)+1):]
		clear(torn)
		copy(torn, node.synced[min(len(data)-len(torn), len(node.synced)):])
		left[name] = data
	}
	for name, data := range left {
		path := filepath.Join(to, strings.TrimPrefix(name, from))
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600))
	}
	return err
}

type faultFile struct {
	store.File
	fs    *faultFS
	path  string
	inode *inode
}

// WriteAt tears a write that fails.
func (f *faultFile) WriteAt(p []byte, at int64) (n int, err error) {
	err = f.fs.change(f.path, func() (err error) { n, err = f.File.WriteAt(p, at); return err })
	if errors.Is(err, errInjected) {
		n, _ = f.File.WriteAt(p[:len(p)/2], at)
	}
	return n, err
}

func (f *faultFile) Truncate(size int64) error {
	return f.fs.change(f.path, func() error { return f.File.Truncate(size) })
}

func (f *faultFile) Sync() error {
	return f.fs.change(f.path, func() (err error) {
		if f.inode.synced, err = os.ReadFile(f.path); errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
}

func (f *faultFile) Close() error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	f.fs.open--
	return f.File.Close()
}
