package cluster

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/raftmq/raftmq/cluster/internal/datadir"
	"github.com/raftmq/raftmq/cluster/internal/raftstore"
	"github.com/raftmq/raftmq/cluster/internal/replica"
	"github.com/raftmq/raftmq/store"
)

// Dump prints files of a stopped node, and all that lie in the folders among paths. It goes on after a
// damaged one, and returns all the errors.
func Dump(w io.Writer, paths ...string) error {
	var failures []error
	for _, root := range paths {
		failures = append(failures, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			if len(paths) > 1 || path != root {
				if _, err := fmt.Fprintf(w, "== %q\n", path); err != nil {
					return err
				}
			}
			failures = append(failures, dumpFile(w, path))
			return nil
		}))
	}
	return errors.Join(failures...)
}

func dumpFile(w io.Writer, path string) error {
	switch name := filepath.Base(path); {
	case datadir.Owns(name):
		return datadir.Dump(w, path)
	case raftstore.Owns(name):
		return replica.Dump(w, path)
	}
	return store.Dump(w, path)
}
