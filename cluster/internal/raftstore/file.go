// Package raftstore keeps what Raft needs on one replica's disk: the log, the votes and the checkpoint.
// Every byte is under a checksum, so that damage is reported and never read as an older state.
package raftstore

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"

	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/internal/disk"
)

// ErrDamaged reports a file that is missing or does not hold what was written to it.
var ErrDamaged = errors.New("damaged Raft state")

// formatVersion leads every record and marks every log entry.
const formatVersion = 1

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func damaged(path string, cause any) error {
	return fmt.Errorf("%w: %s: %v", ErrDamaged, path, cause)
}

func unknownVersion(path string, version byte) error {
	return fmt.Errorf("%s has format version %d and this raftmq reads version %d: run the raftmq that wrote it",
		path, version, formatVersion)
}

// seal encodes v as a record:
//
//	version (1) | fields | CRC-32C of both (4)
func seal(v codec.Value) []byte {
	b := codec.Append([]byte{formatVersion}, v)
	return binary.BigEndian.AppendUint32(b, crc32.Checksum(b, castagnoli))
}

// unseal fills v from a record that was read from path.
func unseal(path string, record []byte, v codec.Value) error {
	end := len(record) - crc32.Size
	if end < 1 || crc32.Checksum(record[:end], castagnoli) != binary.BigEndian.Uint32(record[end:]) {
		return damaged(path, "checksum mismatch")
	}
	if record[0] != formatVersion {
		return unknownVersion(path, record[0])
	}
	if err := codec.Decode(record[1:end], v); err != nil {
		return damaged(path, err)
	}
	return nil
}

// readRecord fills v from a file that must exist.
func readRecord(fsys disk.FS, path string, v codec.Value) error {
	record, err := disk.ReadFile(fsys, path, nil)
	if err != nil {
		return missingIsDamaged(path, err)
	}
	return unseal(path, record, v)
}

func missingIsDamaged(path string, err error) error {
	if errors.Is(err, os.ErrNotExist) {
		return damaged(path, "the file is missing")
	}
	return err
}

func writeRecord(fsys disk.FS, path string, v codec.Value) error {
	return ReplaceFile(fsys, path, seal(v))
}

// ReplaceFile replaces the file at path, atomically and durably.
func ReplaceFile(fsys disk.FS, path string, data []byte) error {
	draft := path + ".new"
	f, err := fsys.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	_, err = f.WriteAt(data, 0)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		_ = fsys.RemoveAll(draft) // it may have taken the disk's last block
		return err
	}
	return disk.Rename(fsys, draft, path)
}
