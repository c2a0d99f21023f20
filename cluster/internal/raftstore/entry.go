package raftstore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/raftmq/raftmq/internal/disk"
)

// Kind says what an entry is for. The values are stored.
type Kind uint8

// The kinds of entry.
const (
	Command       Kind = 0
	Noop          Kind = 1
	Barrier       Kind = 4
	Configuration Kind = 5
)

// Entry is one entry of the Raft log.
type Entry struct {
	Index, Term uint64
	Kind        Kind
	Data        []byte
}

// An entry is stored as:
//
//	index, term, kind, length of the data (uvarints) | data | 5 | version (1) | checksum (4) | entrySuffix
//
// entrySuffix is Go's binary form of the zero time. Nothing reads it, but the first release requires it.
const entrySuffix = "\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\xff\xff"

func (e Entry) appendTo(b []byte) []byte {
	for _, field := range [...]uint64{e.Index, e.Term, uint64(e.Kind), uint64(len(e.Data))} {
		b = binary.AppendUvarint(b, field)
	}
	return append(e.appendChecksum(append(b, e.Data...), formatVersion), entrySuffix...)
}

func (e Entry) appendChecksum(b []byte, version byte) []byte {
	fields := append(make([]byte, 0, 18), version, byte(e.Kind))
	fields = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(fields, e.Index), e.Term)
	sum := crc32.Update(crc32.Checksum(fields, castagnoli), castagnoli, e.Data)
	return binary.BigEndian.AppendUint32(append(b, 1+crc32.Size, version), sum)
}

// decodeEntry verifies that b is the entry with that index. The data stays in b's memory.
func decodeEntry(b []byte, index uint64) (Entry, error) {
	var fields [4]uint64
	for i := range fields {
		var n int
		if fields[i], n = binary.Uvarint(b); n <= 0 {
			return Entry{}, errors.New("it is cut short")
		}
		b = b[n:]
	}
	size := fields[3]
	if size > uint64(len(b)) || len(b[size:]) < 2 {
		return Entry{}, errors.New("it is cut short")
	}
	e, version := Entry{Index: fields[0], Term: fields[1], Kind: Kind(fields[2]), Data: b[:size:size]}, b[size+1]
	switch {
	case e.Index != index || !bytes.HasPrefix(b[size:], e.appendChecksum(nil, version)):
		return Entry{}, errors.New("checksum mismatch")
	case version != formatVersion:
		return Entry{}, fmt.Errorf("it has format version %d and this raftmq reads %d; %w", version, formatVersion, disk.ErrVersion)
	}
	return e, nil
}
