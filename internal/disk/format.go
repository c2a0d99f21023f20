package disk

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"

	"github.com/raftmq/raftmq/internal/codec"
)

// maxFramedBytes bounds Load: a cursor takes about 20 bytes for each queue.
const maxFramedBytes = 256 << 20

// ErrFrame means that bytes are not an intact frame of the expected Format.
var ErrFrame = errors.New("damaged, or not the expected kind of file")

// Format frames a payload of ours: magic, one byte of version, the payload,
// and a big-endian CRC-32 of all three.
type Format struct {
	Magic   string
	Version byte
}

// Overhead is the number of bytes that a frame adds.
func (f Format) Overhead() int { return len(f.Magic) + 1 + crc32.Size }

// Frame returns payload in its frame.
func (f Format) Frame(payload []byte) []byte {
	b := append(append([]byte(f.Magic), f.Version), payload...)
	return binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b))
}

// Payload is the inverse of Frame.
func (f Format) Payload(frame []byte) ([]byte, error) {
	end := len(frame) - crc32.Size
	if len(frame) < f.Overhead() || !bytes.HasPrefix(frame, []byte(f.Magic)) ||
		crc32.ChecksumIEEE(frame[:end]) != binary.BigEndian.Uint32(frame[end:]) {
		return nil, ErrFrame
	}
	if version := frame[len(f.Magic)]; version != f.Version {
		return nil, fmt.Errorf("has format version %d and this release reads %d; run the release that wrote it", version, f.Version)
	}
	return frame[len(f.Magic)+1 : end], nil
}

// Save replaces the file at path with v, atomically and durably.
func (f Format) Save(fsys FS, path string, v codec.Value) error {
	temporary := path + ".tmp"
	err := With(fsys, temporary, Create|os.O_TRUNC, func(file File) error {
		if _, err := file.WriteAt(f.Frame(codec.Append(nil, v)), 0); err != nil {
			return err
		}
		return file.Sync()
	})
	if err != nil {
		return err
	}
	if err := fsys.Rename(temporary, path); err != nil {
		return err
	}
	return fsys.SyncDir(filepath.Dir(path))
}

// Load fills v from a file that Save wrote.
func (f Format) Load(fsys FS, path string, v codec.Value) error {
	err := With(fsys, path, os.O_RDONLY, func(file File) error {
		info, err := file.Stat()
		if err != nil {
			return err
		}
		if info.Size() > maxFramedBytes {
			return ErrFrame
		}
		frame := make([]byte, info.Size())
		if _, err := file.ReadAt(frame, 0); err != nil {
			return err
		}
		payload, err := f.Payload(frame)
		if err != nil {
			return err
		}
		return codec.Decode(payload, v)
	})
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}
