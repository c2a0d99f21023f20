// Package backup keeps a backup's directory:
//
//	manifest                 version (1) | roster, time, each group's checkpoint | CRC-32 of both (4)
//	groups/<index>/<offset>  a CommitLog segment, at least as far as the checkpoint goes
//
// Segments only grow, and the manifest is replaced last, so an interrupted backup leaves the one before whole.
package backup

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"

	"github.com/raftmq/raftmq/cluster/internal/raftstore"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/internal/disk"
	"github.com/raftmq/raftmq/store"
)

const (
	formatVersion = 1
	manifestFile  = "manifest"
	lockFile      = "lock"
	groupsDir     = "groups"
)

// Manifest says what a backup holds.
type Manifest struct {
	Roster fsm.Roster
	Time   int64 // Unix ms
	// Checkpoints has one for each of the roster's groups.
	Checkpoints [][]byte
}

// Fields implements codec.Value.
func (m *Manifest) Fields(c *codec.Coder) {
	m.Roster.Fields(c)
	codec.Int(c, &m.Time)
	codec.Slice(c, &m.Checkpoints, codec.Bytes)
	if len(m.Checkpoints) != len(m.Roster.Groups) || m.Roster.SegmentBytes <= 0 {
		c.Fail("the manifest contradicts itself")
	}
}

// Encode returns the manifest as it is stored and sent.
func (m *Manifest) Encode() []byte {
	data := codec.Append([]byte{formatVersion}, m)
	return binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
}

// Decode is the inverse of Encode.
func Decode(data []byte) (m Manifest, err error) {
	end := len(data) - crc32.Size
	if end < 1 || crc32.ChecksumIEEE(data[:end]) != binary.BigEndian.Uint32(data[end:]) {
		return m, errors.New("the manifest is damaged")
	}
	if data[0] != formatVersion {
		return m, fmt.Errorf("the manifest has format version %d and this raftmq reads %d; run a newer one", data[0], formatVersion)
	}
	err = codec.Decode(data[1:end], &m)
	return m, err
}

// Ranges returns the part of each group's CommitLog that the backup covers.
func (m *Manifest) Ranges() (ranges []store.Range, err error) {
	for _, checkpoint := range m.Checkpoints {
		files, err := fsm.StoreCheckpoint(checkpoint)
		if err != nil {
			return nil, err
		}
		ranges = append(ranges, store.Range{From: files.MinOffset, To: files.ConfirmOffset})
	}
	return ranges, nil
}

// Dir is a backup's directory.
type Dir struct {
	// Manifest is zero until a backup has been completed.
	Manifest
	path string
	lock *flock.Flock
}

// Open reads a complete backup, and changes nothing, so the directory may be read-only.
func Open(path string) (*Dir, error) {
	data, err := os.ReadFile(filepath.Join(path, manifestFile))
	if err != nil {
		return nil, fmt.Errorf("%s holds no complete backup: %w", path, err)
	}
	d := &Dir{path: path}
	if d.Manifest, err = Decode(data); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return d, nil
}

// Prepare locks a directory for a backup, creating it if need be. Close it afterwards.
func Prepare(path string) (*Dir, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if !slices.Contains([]string{manifestFile, manifestFile + ".new", lockFile, groupsDir, "lost+found", ".DS_Store"}, entry.Name()) {
			return nil, fmt.Errorf("%s holds %q, which is no part of a backup; choose an empty directory", path, entry.Name())
		}
	}
	lock := flock.New(filepath.Join(path, lockFile))
	if locked, err := lock.TryLock(); !locked {
		return nil, cmp.Or(err, fmt.Errorf("another backup is being written to %s; wait for it to end", path))
	}
	d, err := Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		d, err = &Dir{path: path}, nil
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	d.lock = lock
	return d, nil
}

// Close releases what Prepare has locked.
func (d *Dir) Close() error { return d.lock.Close() }

// Commit makes next the backup, once Write has stored all that it covers, and removes what has expired.
func (d *Dir) Commit(next Manifest) error {
	ranges, err := next.Ranges()
	if err != nil {
		return err
	}
	if err := raftstore.ReplaceFile(disk.OS{}, filepath.Join(d.path, manifestFile), next.Encode()); err != nil {
		return err
	}
	d.Manifest = next
	for group, kept := range ranges {
		entries, _ := os.ReadDir(d.groupPath(group)) // a group without messages has none
		for _, entry := range entries {
			if path := filepath.Join(d.groupPath(group), entry.Name()); path < d.segmentPath(group, kept.From) {
				err = errors.Join(err, os.Remove(path))
			}
		}
	}
	return err
}
