package datadir

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/raftmq/raftmq/internal/disk"
)

const draftDir = "restoring"

// Build fills a directory that no node has used. fill works on a draft within it, so that a node
// never starts on a part of the result.
func Build(path, name, seed string, fill func(*Dir) error) (err error) {
	volume := disk.OS{}
	held, err := lock(volume, path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, held.Close()) }()
	for _, used := range []string{stateFile, groupsDir} {
		if _, err := os.Stat(filepath.Join(path, used)); err == nil {
			return fmt.Errorf("%s holds a node's data; choose an empty --data, or move that away", path)
		}
	}
	draft := filepath.Join(path, draftDir)
	if err := os.RemoveAll(draft); err != nil {
		return err
	}
	d, err := Open(volume, draft, name, seed)
	if err != nil {
		return err
	}
	err = errors.Join(fill(d), d.Close())
	// Groups without the state are refused at a start; the state without them would not be.
	for _, part := range []string{groupsDir, stateFile} {
		if err == nil {
			err = disk.Rename(volume, filepath.Join(draft, part), filepath.Join(path, part))
		}
	}
	return errors.Join(err, os.RemoveAll(draft))
}
