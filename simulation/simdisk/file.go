package simdisk

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"

	"github.com/raftmq/raftmq/internal/disk"
)

// file is an open file.
type file struct {
	mount    *Mount
	path     string
	inode    *inode
	writable bool
	closed   bool
}

func (f *file) do(k kind, name string, operation func() error) error {
	return f.mount.do(k, name, f.path, func() error {
		switch {
		case f.closed:
			return fs.ErrClosed
		case k == writing && !f.writable:
			return syscall.EBADF
		}
		return operation()
	})
}

func (f *file) ReadAt(p []byte, at int64) (n int, err error) {
	err = f.do(reading, "read", func() error {
		n = int(min(int64(len(p)), max(f.inode.size-at, 0)))
		if f.inode.read(p[:n], at); n < len(p) {
			return io.EOF
		}
		return nil
	})
	return n, err
}

// WriteAt writes the whole sectors that fit, if not all does. A write that is made to fail is torn in the
// middle, though never inside a sector that it covers exactly.
func (f *file) WriteAt(p []byte, at int64) (n int, err error) {
	d := f.mount.disk
	err = f.do(writing, "write", func() error {
		limit := f.inode.usage() + d.free()
		if n = len(p); at+int64(n) > limit {
			n = int(max(limit-limit%sectorBytes-at, 0))
		}
		if n > 0 {
			d.resize(f.inode, func() { f.inode.write(p[:n], at) })
		}
		if n < len(p) {
			return syscall.ENOSPC
		}
		return nil
	})
	if errors.Is(err, syscall.EIO) {
		if n = len(p) / 2; len(p)%sectorBytes == 0 {
			n -= n % sectorBytes
		}
		d.mu.Lock()
		defer d.mu.Unlock()
		d.resize(f.inode, func() { f.inode.write(p[:n], at) })
	}
	return n, err
}

func (f *file) Truncate(size int64) error {
	return f.do(writing, "truncate", func() error {
		f.mount.disk.resize(f.inode, func() { f.inode.truncate(size) })
		return nil
	})
}

func (f *file) Sync() error {
	return f.mount.sync(f.path, func() error { f.inode.sync(); return nil })
}

func (f *file) Stat() (described fs.FileInfo, err error) {
	err = f.do(reading, "stat", func() error { described = f.inode.describe(path.Base(f.path)); return nil })
	return described, err
}

func (f *file) Close() error {
	return f.do(reading, "close", func() error { f.closed = true; return nil })
}

// keyValues stands in for bbolt, which needs real files. Like that, it changes atomically, rewrites
// its own pages and so needs no new space, and does not sync its folder.
type keyValues struct{ *file }

// OpenKV implements disk.Volume.
func (m *Mount) OpenKV(path string, readOnly bool) (disk.KV, error) {
	flag := disk.Create
	if readOnly {
		flag = os.O_RDONLY
	}
	f, err := m.OpenFile(path, flag)
	if err != nil {
		return nil, err
	}
	return keyValues{f.(*file)}, nil
}

func (kv keyValues) values() (values map[string][]byte, err error) {
	if len(kv.inode.data) == 0 {
		return map[string][]byte{}, nil
	}
	err = json.Unmarshal(kv.inode.data, &values)
	return values, err
}

func (kv keyValues) Get(key string) (value []byte, err error) {
	err = kv.do(reading, "read", func() error {
		values, err := kv.values()
		value = values[key]
		return err
	})
	return value, err
}

func (kv keyValues) Set(key string, value []byte) error {
	return kv.mount.sync(kv.path, func() error {
		values, err := kv.values()
		if err != nil {
			return err
		}
		values[key] = value
		data, err := json.Marshal(values)
		kv.mount.disk.resize(kv.inode, func() {
			kv.inode.truncate(0)
			kv.inode.write(data, 0)
			kv.inode.sync()
		})
		return err
	})
}
