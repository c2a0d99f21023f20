package raftstore

import (
	"os"
	"path/filepath"
)

// probeFile holds nothing. It is overwritten in place, as the log's segments are.
const probeFile = "probe"

// Probe returns once the disk has stored or refused a small write. Its caller is after the time that
// this takes; a refusal is left for the writes that matter to report.
func (s *Store) Probe() {
	file, err := s.options.Volume.OpenFile(filepath.Join(s.options.Dir, probeFile), os.O_RDWR|os.O_CREATE)
	if err != nil {
		return
	}
	if _, err := file.WriteAt(make([]byte, 512), 0); err == nil {
		_ = file.Sync()
	}
	_ = file.Close()
}
