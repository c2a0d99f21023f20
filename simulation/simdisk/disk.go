// Package simdisk is a disk in memory, for the simulation and for tests of crashes. After a power cut,
// each sector that was not synced is old or new at random, and each folder has only the first few of the
// changes since it was last synced. It is kinder than POSIX allows in three ways: a folder's changes land
// in order, a rename from one folder to another syncs both, and only a file's contents need space.
package simdisk

import (
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Disk outlives the processes that use it.
type Disk struct {
	mu      sync.Mutex
	random  *rand.Rand
	latency time.Duration
	root    *inode
	size    int64
	used    int64
	faults  []*Fault
	healed  chan struct{} // closed when a fault ends, or a process
	lastEnd time.Time     // of a fault
}

// New returns an empty disk whose syncs take between latency and twice that.
func New(random *rand.Rand, size int64, latency time.Duration) *Disk {
	return &Disk{random: random, latency: latency, root: newFolder(), size: size, healed: make(chan struct{})}
}

// Fault is a disturbance of a disk. Several add up.
type Fault struct {
	// Delay is the most that is added to each sync.
	Delay time.Duration
	// HangSyncs holds up every sync, as a dead device does. HangWrites holds up all changes, as a frozen file system does.
	HangSyncs, HangWrites bool
	// Fill has another program take all the free space but Spare bytes.
	Fill  bool
	Spare int64
	// Fails is asked before each change or sync, and those that it picks fail with EIO. It must not use the disk.
	Fails func(path string) bool

	taken int64
}

// Disturb applies a fault until heal is called.
func (d *Disk) Disturb(f Fault) (heal func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if f.Fill {
		f.taken = max(d.free()-f.Spare, 0)
	}
	d.faults = append(d.faults, &f)
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.faults = slices.DeleteFunc(d.faults, func(other *Fault) bool { return other == &f })
		d.lastEnd = time.Now()
		d.wakeAll()
	}
}

// DisturbedSince reports whether a fault has been in force at any time since then.
func (d *Disk) DisturbedSince(then time.Time) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.faults) > 0 || d.lastEnd.After(then)
}

func (d *Disk) wakeAll() {
	close(d.healed)
	d.healed = make(chan struct{})
}

func (d *Disk) fault() (sum Fault) {
	for _, f := range d.faults {
		sum.Delay, sum.taken = sum.Delay+f.Delay, sum.taken+f.taken
		sum.HangSyncs, sum.HangWrites = sum.HangSyncs || f.HangSyncs, sum.HangWrites || f.HangWrites
	}
	return sum
}

func (d *Disk) fails(path string) bool {
	return slices.ContainsFunc(d.faults, func(f *Fault) bool { return f.Fails != nil && f.Fails(path) })
}

func (d *Disk) free() int64 { return max(d.size-d.used-d.fault().taken, 0) }

// CutPower loses a random share of what was not synced. No Mount may be alive.
func (d *Disk) CutPower() {
	d.mu.Lock()
	// The extremes, all or nothing, are as likely as a mixture.
	share := []float64{0, 0.5, 0.9, 1}[d.random.IntN(4)]
	d.mu.Unlock()
	d.CutPowerKeeping(share)
}

// CutPowerKeeping is CutPower that keeps a given share, from 0 to 1. To keep all is to kill the process.
func (d *Disk) CutPowerKeeping(share float64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.root.cutPower(func() bool { return d.random.Float64() < share })
	d.used = d.root.usage()
}

// Wipe empties the disk. No Mount may be alive.
func (d *Disk) Wipe() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.root, d.used = newFolder(), 0
}

// Files returns a copy of each file's contents by path, without zeros that were never written at its end.
func (d *Disk) Files() map[string][]byte {
	d.mu.Lock()
	defer d.mu.Unlock()
	files := map[string][]byte{}
	var walk func(string, *inode)
	walk = func(path string, n *inode) {
		if n.entries == nil {
			files[path] = slices.Clone(n.data)
		}
		for name, child := range n.entries {
			walk(path+"/"+name, child)
		}
	}
	walk("", d.root)
	return files
}

// find returns the folder that holds path, and the last name in it.
func (d *Disk) find(path string) (folder *inode, name string, err error) {
	folder, path = d.root, strings.Trim(path, "/")
	for {
		name, rest, nested := strings.Cut(path, "/")
		if !nested {
			return folder, name, nil
		}
		if folder, path = folder.entries[name], rest; folder == nil {
			return nil, "", syscall.ENOENT
		} else if folder.entries == nil {
			return nil, "", syscall.ENOTDIR
		}
	}
}

func (d *Disk) lookUp(path string) (*inode, error) {
	folder, name, err := d.find(path)
	switch {
	case err != nil || name == "":
		return folder, err
	case folder.entries[name] == nil:
		return nil, syscall.ENOENT
	}
	return folder.entries[name], nil
}

// link gives a name to n, or for nil takes it away. What had the name no longer takes up space.
func (d *Disk) link(folder *inode, name string, n *inode) {
	if former := folder.entries[name]; former != nil {
		d.used -= former.usage()
		former.unlink()
	}
	folder.change(map[string]*inode{name: n})
}

func sortedNames(n *inode) []string { return slices.Sorted(maps.Keys(n.entries)) }

// info describes an inode as it was at one moment.
type info struct {
	name   string
	size   int64
	folder bool
}

func (i info) Name() string       { return i.name }
func (i info) Size() int64        { return i.size }
func (i info) IsDir() bool        { return i.folder }
func (i info) ModTime() time.Time { return time.Time{} }
func (i info) Sys() any           { return nil }

func (i info) Mode() fs.FileMode {
	if i.folder {
		return fs.ModeDir | 0o700
	}
	return 0o600
}
