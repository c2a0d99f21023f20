package raftstore

import (
	"errors"
	"path/filepath"

	"github.com/raftmq/raftmq/internal/disk"
)

// probeFile holds nothing. It is overwritten in place, as the log's segments are.
const probeFile = "probe"

// Probe returns once the disk has stored or refused a small write. Its caller is after the time that
// this takes; a refusal is left for the writes that matter to report.
func (s *Store) Probe() {
	_ = disk.With(s.options.Volume, filepath.Join(s.options.Dir, probeFile), disk.Create, func(file disk.File) error {
		_, err := file.WriteAt(make([]byte, sectorBytes), 0)
		return errors.Join(err, file.Sync())
	})
}
