// Package backup keeps a backup's directory:
//
//	manifest                 version (1) | roster, time, each group's checkpoint, in version 2 the metadata's | CRC-32 of both (4)
//	groups/<index>/<offset>  a CommitLog segment, at least as far as the checkpoint goes
//
// Segments only grow, and the manifest is replaced last, so an interrupted backup leaves the one before whole.
package backup

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/internal/disk"
	"github.com/raftmq/raftmq/store"
)

const (
	manifestFile = "manifest"
	lockFile     = "lock"
	groupsDir    = "groups"
)

var envelope = disk.Envelope{Version: 2, Oldest: 1}

// Manifest says what a backup holds.
type Manifest struct {
	Roster fsm.Roster
	Time   int64 // Unix ms
	// Checkpoints has one for each of the roster's groups. A retired group's is empty.
	Checkpoints [][]byte
	// Metadata is the metadata group's, if the roster has one.
	Metadata []byte
}

// Fields implements codec.Value.
func (m *Manifest) Fields(c *codec.Coder) {
	m.Roster.Fields(c)
	codec.Int(c, &m.Time)
	codec.Slice(c, &m.Checkpoints, codec.Bytes)
	if c.Added(2, len(m.Metadata) > 0) {
		codec.Bytes(c, &m.Metadata)
	}
	if len(m.Checkpoints) != len(m.Roster.Groups) || len(m.Checkpoints) == 0 || m.Roster.SegmentBytes <= 0 {
		c.Fail("the manifest contradicts itself")
	}
}

// Checkpoint returns a group's, which may be the metadata group.
func (m *Manifest) Checkpoint(index int) []byte {
	if index == fsm.MetadataIndex {
		return m.Metadata
	}
	return m.Checkpoints[index]
}

// Encode returns the manifest as it is stored and sent.
func (m *Manifest) Encode() []byte { return envelope.Encode(m) }

// Decode is the inverse of Encode.
func Decode(data []byte) (m Manifest, err error) {
	switch err = envelope.Decode(data, &m); {
	case errors.Is(err, disk.ErrDamaged):
		err = errors.New("the manifest is damaged")
	case err != nil:
		err = fmt.Errorf("the manifest: %w", err)
	}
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
	lock io.Closer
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
		if !slices.Contains([]string{manifestFile, manifestFile + disk.DraftSuffix, lockFile, groupsDir, "lost+found", ".DS_Store"}, entry.Name()) {
			return nil, fmt.Errorf("%s holds %q, which is no part of a backup; choose an empty directory", path, entry.Name())
		}
	}
	lock, err := disk.OS{}.Lock(filepath.Join(path, lockFile))
	if errors.Is(err, disk.ErrLocked) {
		err = fmt.Errorf("another backup is being written to %s; wait for it to end", path)
	}
	if err != nil {
		return nil, err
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
	if err := envelope.Save(disk.OS{}, filepath.Join(d.path, manifestFile), &next); err != nil {
		return err
	}
	d.Manifest = next
	for group, kept := range ranges {
		entries, _ := os.ReadDir(d.groupPath(group)) // a group without messages has none
		for _, entry := range entries {
			if path := filepath.Join(d.groupPath(group), entry.Name()); path < d.segmentPath(group, kept.From) || next.Roster.Groups[group].Retired {
				err = errors.Join(err, os.Remove(path))
			}
		}
	}
	return err
}
