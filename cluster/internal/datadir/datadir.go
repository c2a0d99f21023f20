// Package datadir owns a node's data directory:
//
//	lock                     held while a process uses the directory
//	node.db                  the State, in raft-boltdb
//	ballast                  space to give back when the disk runs out
//	groups/<index>/          one replica
//	damaged/<index>/         that group's latest replica to have been set aside
package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strconv"
	"sync"

	"github.com/gofrs/flock"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/raftmq/raftmq/internal/iosync"
)

const (
	stateFile   = "node.db"
	groupsDir   = "groups"
	lockFile    = "lock"
	ballastFile = "ballast"
	stateKey    = "state"
	dirMode     = 0o750
)

// Dir is a locked data directory.
type Dir struct {
	path string
	lock *flock.Flock
	db   *raftboltdb.BoltStore

	updating iosync.Mutex // held across the write, so that State never waits for the disk
	mu       sync.Mutex
	state    State
}

// Open locks the directory of the named node. One that is new, or absent, is given name and seed.
func Open(path, name, seed string) (*Dir, error) {
	if err := os.MkdirAll(path, dirMode); err != nil {
		return nil, fmt.Errorf("cannot create the data directory (see --data): %w", err)
	}
	d, err := open(path)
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

// OpenExisting locks a directory that some node has used.
func OpenExisting(path string) (*Dir, error) {
	if _, err := os.Stat(filepath.Join(path, stateFile)); err != nil {
		return nil, fmt.Errorf("%s is not a node's data directory (see --data): %w", path, err)
	}
	return open(path)
}

func open(path string) (*Dir, error) {
	held, err := lock(path)
	if err != nil {
		return nil, err
	}
	d := &Dir{path: path, lock: held}
	if err := d.load(); err != nil {
		return nil, errors.Join(d.explain(err), d.Close())
	}
	return d, nil
}

func lock(path string) (*flock.Flock, error) {
	held := flock.New(filepath.Join(path, lockFile))
	locked, err := held.TryLock()
	if err != nil {
		return nil, fmt.Errorf("cannot lock the data directory (see --data): %w", err)
	}
	if !locked {
		return nil, fmt.Errorf("the data directory %s is in use by another raftmq process; stop that one, or choose another --data", path)
	}
	return held, nil
}

func (d *Dir) load() (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		// bolt panics on some damaged pages, and reads past the end of a file that was cut short.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	if d.db, err = raftboltdb.NewBoltStore(filepath.Join(d.path, stateFile)); err != nil {
		return err
	}
	data, err := d.db.Get([]byte(stateKey))
	if errors.Is(err, raftboltdb.ErrKeyNotFound) {
		if _, err := os.Stat(d.groups()); err == nil {
			return errors.New("it is missing or empty, although there are groups")
		}
		return nil
	}
	if err == nil {
		d.state, err = decodeState(data)
	}
	return err
}

func (d *Dir) explain(err error) error {
	file := filepath.Join(d.path, stateFile)
	if _, system := errors.AsType[*fs.PathError](err); system || errors.Is(err, errFormat) {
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
	_ = syncDir(filepath.Dir(d.path))
	return syncDir(d.path)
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
	if err := d.db.Set([]byte(stateKey), next.encode()); err != nil {
		return fmt.Errorf("write %s: %w", filepath.Join(d.path, stateFile), err)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.state = next
	return nil
}

func (d *Dir) groups() string { return filepath.Join(d.path, groupsDir) }

// Group returns the folder of a group's replica.
func (d *Dir) Group(index int) string { return filepath.Join(d.groups(), strconv.Itoa(index)) }

// HasGroup reports whether a group's folder exists, first making sure that its parent does.
func (d *Dir) HasGroup(index int) (bool, error) {
	_, err := os.Stat(d.Group(index))
	if !errors.Is(err, fs.ErrNotExist) {
		return err == nil, err
	}
	if err := os.MkdirAll(d.groups(), dirMode); err != nil {
		return false, err
	}
	return false, syncDir(d.path)
}

// SetAside moves a group's folder out of use, in place of the one set aside before, and returns its new path.
func (d *Dir) SetAside(index int) (string, error) {
	aside := filepath.Join(d.path, "damaged", strconv.Itoa(index))
	if err := errors.Join(os.RemoveAll(aside), os.MkdirAll(filepath.Dir(aside), dirMode)); err != nil {
		return "", err
	}
	if err := os.Rename(d.Group(index), aside); err != nil {
		return "", err
	}
	return aside, syncDir(d.groups())
}

// Close releases the directory.
func (d *Dir) Close() error {
	var err error
	if d.db != nil {
		err = d.db.Close()
	}
	return errors.Join(err, d.lock.Close())
}

func syncDir(path string) error {
	if runtime.GOOS == "windows" {
		return nil // it cannot sync a folder, and journals their entries itself
	}
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
