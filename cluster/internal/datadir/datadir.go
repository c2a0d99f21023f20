// Package datadir owns a node's data directory:
//
//	lock                     held while a process uses the directory
//	node.db                  the State, in raft-boltdb
//	ballast                  space to give back when the disk runs out
//	groups/<index>/          one replica; groups/metadata/ is that of the metadata group
//	removed/                 a replica that is being deleted
//	damaged/<index>/         that group's latest replica to have been set aside
package datadir

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/disk"
	"github.com/raftmq/raftmq/internal/iosync"
)

const (
	stateFile   = "node.db"
	groupsDir   = "groups"
	lockFile    = "lock"
	ballastFile = "ballast"
	stateKey    = "state"
)

// Dir is a locked data directory.
type Dir struct {
	volume disk.Volume
	path   string
	lock   io.Closer
	db     disk.KV

	updating iosync.Mutex // held across the write, so that State never waits for the disk
	mu       sync.Mutex
	state    State
}

// Open locks the directory of the named node. One that is new, or absent, is given name and seed.
func Open(volume disk.Volume, path, name, seed string) (*Dir, error) {
	d, err := open(volume, path)
	if err != nil {
		return nil, err
	}
	switch owner := d.state.Name; owner {
	case name:
	case "":
		err = d.claim(name, seed)
	default:
		err = fmt.Errorf("%s holds the data of node %q, not %q; start with --id %s, or choose another --data", path, owner, name, owner)
	}
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// OpenExisting locks a directory on the real disk that some node has used.
func OpenExisting(path string) (*Dir, error) {
	if _, err := os.Stat(filepath.Join(path, stateFile)); err != nil {
		return nil, fmt.Errorf("%s is not a node's data directory (see --data): %w", path, err)
	}
	return open(disk.OS{}, path)
}

func open(volume disk.Volume, path string) (*Dir, error) {
	held, err := lock(volume, path)
	if err != nil {
		return nil, err
	}
	d := &Dir{volume: volume, path: path, lock: held}
	if err := d.load(); err != nil {
		return nil, errors.Join(d.explain(err), d.Close())
	}
	return d, nil
}

// lock creates the directory if need be.
func lock(volume disk.Volume, path string) (io.Closer, error) {
	if err := volume.MkdirAll(path); err != nil {
		return nil, fmt.Errorf("cannot create the data directory (see --data): %w", err)
	}
	held, err := volume.Lock(filepath.Join(path, lockFile))
	if errors.Is(err, disk.ErrLocked) {
		return nil, fmt.Errorf("the data directory %s is in use by another raftmq process; stop that one, or choose another --data", path)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot lock the data directory (see --data): %w", err)
	}
	return held, nil
}

func (d *Dir) load() (err error) {
	if d.db, err = d.volume.OpenKV(filepath.Join(d.path, stateFile), false); err != nil {
		return err
	}
	data, err := d.db.Get(stateKey)
	if err != nil {
		return err
	}
	if data != nil {
		err = envelope.Decode(data, &d.state)
	} else if _, missing := d.volume.Stat(d.groups()); missing == nil {
		err = errors.New("it is missing or empty, although there are groups")
	}
	return err
}

func (d *Dir) explain(err error) error {
	file := filepath.Join(d.path, stateFile)
	if _, system := errors.AsType[*fs.PathError](err); system || errors.Is(err, disk.ErrVersion) {
		return fmt.Errorf("cannot use %s: %w", file, err)
	}
	return fmt.Errorf("%s is damaged (%w); restore it, or move the whole directory away so that the node copies everything from its peers", file, err)
}

func (d *Dir) claim(name, seed string) error {
	err := d.Update(func(s *State) error {
		s.Name, s.Seed = name, seed
		return nil
	})
	if err != nil {
		return err
	}
	// The parent need not be readable; a journalling file system commits its entry with the others.
	_ = d.volume.SyncDir(filepath.Dir(d.path))
	return d.volume.SyncDir(d.path)
}

// State returns what is stored.
func (d *Dir) State() State {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.state
}

// Update changes the state durably, unless change fails. Updates run one at a time.
func (d *Dir) Update(change func(*State) error) error {
	d.updating.Lock()
	defer d.updating.Unlock()
	next := d.State()
	if err := change(&next); err != nil {
		return err
	}
	if err := d.db.Set(stateKey, envelope.Encode(&next)); err != nil {
		return fmt.Errorf("write %s: %w", filepath.Join(d.path, stateFile), err)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.state = next
	return nil
}

func (d *Dir) groups() string { return filepath.Join(d.path, groupsDir) }

// Group returns the folder of a group's replica.
func (d *Dir) Group(index int) string { return filepath.Join(d.groups(), folderName(index)) }

func folderName(index int) string {
	if index == fsm.MetadataIndex {
		return "metadata"
	}
	return strconv.Itoa(index)
}

// HasGroup reports whether a group's folder exists, first making sure that its parent does.
func (d *Dir) HasGroup(index int) (bool, error) {
	_, err := d.volume.Stat(d.Group(index))
	if !errors.Is(err, fs.ErrNotExist) {
		return err == nil, err
	}
	if err := d.volume.MkdirAll(d.groups()); err != nil {
		return false, err
	}
	return false, d.volume.SyncDir(d.path)
}

// SetAside moves a group's folder out of use, in place of the one set aside before, and returns its new path.
func (d *Dir) SetAside(index int) (string, error) {
	aside := filepath.Join(d.path, "damaged", folderName(index))
	if err := errors.Join(d.volume.RemoveAll(aside), d.volume.MkdirAll(filepath.Dir(aside))); err != nil {
		return "", err
	}
	if err := d.volume.Rename(d.Group(index), aside); err != nil {
		return "", err
	}
	return aside, d.volume.SyncDir(d.groups())
}

// RemoveGroup deletes a group's folder, if there is one, and whatever a crash has left of another.
func (d *Dir) RemoveGroup(index int) error {
	removed := filepath.Join(d.path, "removed")
	if _, err := d.volume.Stat(d.Group(index)); !errors.Is(err, fs.ErrNotExist) {
		if err := d.volume.RemoveAll(removed); err != nil {
			return err
		}
		// It goes out of use whole, or a crash could leave a part that passes for a replica.
		if err := cmp.Or(d.volume.Rename(d.Group(index), removed), d.volume.SyncDir(d.groups())); err != nil {
			return err
		}
	}
	return d.volume.RemoveAll(removed)
}

// Space returns the bytes that the directory's disk can still take, and those with what it holds.
func (d *Dir) Space() (free, size int64, err error) { return d.volume.Space(d.path) }

func (d *Dir) ballast() string { return filepath.Join(d.path, ballastFile) }

// KeepBallast sets disk space aside, unless that is done.
func (d *Dir) KeepBallast(bytes int64) error {
	if info, err := d.volume.Stat(d.ballast()); bytes == 0 || err == nil && info.Size() == bytes {
		return nil
	}
	return d.volume.Allocate(d.ballast(), bytes)
}

// DropBallast gives that space back.
func (d *Dir) DropBallast() error { return d.volume.RemoveAll(d.ballast()) }

// Close releases the directory.
func (d *Dir) Close() error {
	var err error
	if d.db != nil {
		err = d.db.Close()
	}
	return errors.Join(err, d.lock.Close())
}
