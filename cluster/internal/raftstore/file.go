// Package raftstore keeps what Raft needs on one replica's disk: the log, the votes and the checkpoint.
// Every byte is under a checksum, so that damage is reported and never read as an older state.
// docs/storage.md has the formats.
package raftstore

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"

	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/internal/disk"
)

// ErrDamaged reports a file that is missing or does not hold what was written to it.
var ErrDamaged = errors.New("damaged Raft state")

// formatVersion is in every envelope and every log entry.
const formatVersion = 1

var (
	envelope   = disk.Envelope{Version: formatVersion, Castagnoli: true}
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

func damaged(path string, cause any) error {
	return fmt.Errorf("%w: %s: %v", ErrDamaged, path, cause)
}

// unreadable explains a failure to decode a file. That is damage, unless another release wrote the file.
func unreadable(path string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, disk.ErrVersion):
		return fmt.Errorf("%s: %w", path, err)
	}
	return damaged(path, err)
}

func missingIsDamaged(path string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return damaged(path, "the file is missing")
	}
	return err
}

// load fills v from a file that must exist.
func load(fsys disk.FS, path string, v codec.Value) error {
	b, err := disk.ReadFile(fsys, path, nil)
	if err != nil {
		return missingIsDamaged(path, err)
	}
	return unreadable(path, envelope.Decode(b, v))
}
