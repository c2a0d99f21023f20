package disk

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"slices"

	"github.com/raftmq/raftmq/internal/codec"
)

const (
	// DraftSuffix ends the name of a file that Save has not finished.
	DraftSuffix = ".new"
	// maxLoadBytes bounds Load: a cursor takes about 20 bytes for each queue.
	maxLoadBytes = 256 << 20
)

var (
	// ErrDamaged means that a file does not hold what was written to it.
	ErrDamaged = errors.New("damaged")
	// ErrVersion means that an envelope is intact, but another release's.
	ErrVersion = errors.New("run the raftmq that wrote it")
)

// Envelope is the wrapping of a payload that is stored or sent:
//
//	magic | version (1) | payload | big-endian CRC-32 of all that (4)
type Envelope struct {
	Magic string
	// Version is left out if it is 0.
	Version byte
	// Oldest, unless 0, is the first of several versions that are read. Encode then writes the first that holds all of a value.
	Oldest byte
	// Castagnoli chooses CRC-32C over the IEEE polynomial.
	Castagnoli bool
}

func (e Envelope) header() []byte {
	if e.Version == 0 {
		return []byte(e.Magic)
	}
	return append([]byte(e.Magic), e.Version)
}

func (e Envelope) checksum(b []byte) uint32 {
	if e.Castagnoli {
		return crc32.Checksum(b, crc32.MakeTable(crc32.Castagnoli))
	}
	return crc32.ChecksumIEEE(b)
}

// Overhead is the number of bytes that Wrap adds.
func (e Envelope) Overhead() int { return len(e.header()) + crc32.Size }

// Wrap returns payload in the envelope. Like append, it uses the payload's memory if that has room.
func (e Envelope) Wrap(payload []byte) []byte {
	b := slices.Insert(payload, 0, e.header()...)
	return binary.BigEndian.AppendUint32(b, e.checksum(b))
}

// Unwrap returns the payload, or fails with ErrDamaged or ErrVersion.
func (e Envelope) Unwrap(b []byte) ([]byte, error) {
	start, end := len(e.header()), len(b)-crc32.Size
	switch {
	case end < start || e.checksum(b[:end]) != binary.BigEndian.Uint32(b[end:]):
		return nil, fmt.Errorf("%w: wrong checksum", ErrDamaged)
	case !bytes.HasPrefix(b, []byte(e.Magic)):
		return nil, fmt.Errorf("%w, or not the expected kind of file", ErrDamaged)
	case e.Version != 0 && (b[start-1] > e.Version || b[start-1] < cmp.Or(e.Oldest, e.Version)):
		return nil, fmt.Errorf("it has format version %d and this raftmq reads %d; %w", b[start-1], e.Version, ErrVersion)
	}
	return b[start:end], nil
}

// Encode returns v in the envelope.
func (e Envelope) Encode(v codec.Value) []byte {
	if e.Oldest == 0 {
		return e.Wrap(codec.Append(nil, v))
	}
	for e.Version = e.Oldest; ; e.Version++ {
		if payload, needed := codec.AppendVersion(nil, v, int(e.Version)); needed <= int(e.Version) {
			return e.Wrap(payload)
		}
	}
}

// Decode is the inverse of Encode.
func (e Envelope) Decode(b []byte, v codec.Value) error {
	payload, err := e.Unwrap(b)
	if err != nil {
		return err
	}
	if e.Oldest == 0 {
		return codec.Decode(payload, v)
	}
	return new(codec.Coder).DecodeVersion(payload, v, int(b[len(e.Magic)]))
}

// Save replaces the file at path with v, atomically and durably.
func (e Envelope) Save(fsys FS, path string, v codec.Value) error {
	draft := path + DraftSuffix
	f, err := fsys.OpenFile(draft, Create|os.O_TRUNC)
	if err != nil {
		return err
	}
	_, err = f.WriteAt(e.Encode(v), 0)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		_ = fsys.RemoveAll(draft) // it may have taken the disk's last block
		return err
	}
	return Rename(fsys, draft, path)
}

// Load fills v from a file that Save wrote.
func (e Envelope) Load(fsys FS, path string, v codec.Value) error {
	if info, err := fsys.Stat(path); err == nil && info.Size() > maxLoadBytes {
		return fmt.Errorf("%s: %w: it is too long", path, ErrDamaged)
	}
	b, err := ReadFile(fsys, path, nil)
	if err == nil {
		err = e.Decode(b, v)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}
