package simdisk

import (
	"maps"
	"slices"
)

// sectorBytes is what a disk writes whole or not at all.
const sectorBytes = 512

// inode is a file or a folder. Disk.mu guards it.
type inode struct {
	// A file is data followed by zeros up to size. Only data and reserved take up space.
	data             []byte
	size, syncedSize int64
	reserved         int64
	synced           map[int64][]byte // the former bytes of each sector that has changed since the last sync
	mappings         []*mapping
	lockedBy         *Mount
	unlinked         bool

	entries, syncedEntries map[string]*inode   // nil in a file
	changes                []map[string]*inode // since the last sync; each is atomic, and nil removes a name
}

// mapping is a copy of a file that follows its writes.
type mapping struct {
	data  []byte
	owner *Mount
}

func newFolder() *inode {
	return &inode{entries: map[string]*inode{}, syncedEntries: map[string]*inode{}}
}

func (n *inode) describe(name string) info { return info{name, n.size, n.entries != nil} }

func (n *inode) usage() int64 {
	used := max(int64(len(n.data)), n.reserved)
	for _, child := range n.entries {
		used += child.usage()
	}
	return used
}

func (n *inode) unlink() {
	n.unlinked = true
	for _, child := range n.entries {
		child.unlink()
	}
}

func (n *inode) change(names map[string]*inode) {
	n.changes = append(n.changes, names)
	rename(n.entries, names)
}

func rename(entries, names map[string]*inode) {
	for name, child := range names {
		if entries[name] = child; child == nil {
			delete(entries, name)
		}
	}
}

func (n *inode) read(p []byte, at int64) {
	copied := copy(p, n.data[min(at, int64(len(n.data))):])
	clear(p[copied:])
}

// remember keeps what the sectors in a range held at the last sync.
func (n *inode) remember(from, to int64) {
	if n.synced == nil {
		n.synced = map[int64][]byte{}
	}
	for at := from - from%sectorBytes; at < to; at += sectorBytes {
		if _, known := n.synced[at]; !known {
			length := int64(len(n.data))
			n.synced[at] = slices.Clone(n.data[min(at, length):min(at+sectorBytes, length)])
		}
	}
}

func (n *inode) write(p []byte, at int64) {
	end := at + int64(len(p))
	n.remember(at, end)
	if missing := int(end) - len(n.data); missing > 0 {
		n.data = append(n.data, make([]byte, missing)...)
	}
	copy(n.data[at:], p)
	n.size = max(n.size, end)
	for _, m := range n.mappings {
		copy(m.data[min(at, int64(len(m.data))):], p)
	}
}

func (n *inode) truncate(size int64) {
	if size < int64(len(n.data)) {
		n.remember(size, int64(len(n.data)))
		n.data = n.data[:size]
		for _, m := range n.mappings {
			clear(m.data[min(size, int64(len(m.data))):])
		}
	}
	n.size, n.reserved = size, min(n.reserved, size)
}

func (n *inode) sync() {
	clear(n.synced)
	n.syncedSize = n.size
	for _, names := range n.changes {
		rename(n.syncedEntries, names)
	}
	n.changes = nil
}

// cutPower asks kept about each thing that was not synced. A folder's changes land in order.
func (n *inode) cutPower(kept func() bool) {
	n.unlinked, n.mappings = false, nil
	if n.entries != nil {
		for len(n.changes) > 0 && !kept() {
			n.changes = n.changes[:len(n.changes)-1]
		}
		n.sync()
		n.entries = maps.Clone(n.syncedEntries)
		for _, name := range sortedNames(n) {
			n.entries[name].cutPower(kept)
		}
		return
	}
	size := n.size
	if !kept() {
		size = n.syncedSize
	}
	for _, at := range slices.Sorted(maps.Keys(n.synced)) {
		if !kept() {
			sector := make([]byte, sectorBytes)
			copy(sector, n.synced[at])
			n.write(sector, at)
		}
	}
	n.truncate(size)
	n.sync()
}
