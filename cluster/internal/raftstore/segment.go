package raftstore

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/raftmq/raftmq/internal/codec"
)

// A segment's data, once out of its sectors, is a header and then batches. Each batch is one write and
// one sync. Integers are little-endian here.
//
//	header = magic (8) | index of the first entry (8) | segment id (8) | entry encoding (8)
//	batch  = entry frames | index frame, if the segment is now full | commit frame
//	frame  = type (4) | payload length, or a commit's CRC-32C of its batch (4) | payload | padding to 8
//
// The index frame lists the offsets of the entry frames. Only the first release reads it.
const (
	segmentMagic       = 0x58eb6b0d
	entryEncoding      = 1
	segmentHeaderBytes = 32
	frameHeaderBytes   = 8

	entryFrame  = 1
	indexFrame  = 2
	commitFrame = 3
)

var le = binary.LittleEndian

// segment is one file of the log.
type segment struct {
	// The manifest holds these. The file starts with entry base, of which those from first on count;
	// once it is sealed, nothing is appended and they count only up to last.
	id, base, first, last uint64
	sealed                bool
	limit                 uint32 // the size beyond which it is full

	contents
	file *sectorFile
}

// contents says where things are in a segment's data.
type contents struct {
	offsets    []uint32 // of each entry's frame
	end        uint32
	indexStart uint64 // of the index frame's payload; not 0 if the segment is full
}

// Fields implements codec.Value.
func (s *segment) Fields(c *codec.Coder) {
	encoding := uint64(entryEncoding)
	for _, field := range []*uint64{&s.id, &s.base, &s.first, &s.last, &encoding, &s.indexStart} {
		codec.Int(c, field)
	}
	codec.Int(c, &s.limit)
	codec.Bool(c, &s.sealed)
	if encoding != entryEncoding || s.base == 0 || s.first < s.base {
		c.Fail("a segment contradicts itself")
	}
}

const segmentSuffix = ".wal"

func (s *segment) name() string { return fmt.Sprintf("%020d-%016x"+segmentSuffix, s.base, s.id) }

// next returns the index that follows the last entry that counts.
func (s *segment) next() uint64 {
	if s.sealed {
		return s.last + 1
	}
	return s.base + uint64(len(s.offsets))
}

// encodeBatch returns, in b's memory, what to write at the segment's end, and what the segment holds after that.
func (s *segment) encodeBatch(b []byte, entries []Entry) ([]byte, contents) {
	b, after := b[:0], s.contents
	if s.end == 0 {
		for _, field := range [...]uint64{segmentMagic, s.base, s.id, entryEncoding} {
			b = le.AppendUint64(b, field)
		}
	}
	for _, e := range entries {
		after.offsets = append(after.offsets, s.end+uint32(len(b)))
		b = appendFrame(b, entryFrame, e.appendTo)
	}
	if indexStart := int(s.end) + len(b) + frameHeaderBytes; indexStart+roundUp(4*len(after.offsets), 8) > int(s.limit) {
		after.indexStart = uint64(indexStart)
		b = appendFrame(b, indexFrame, func(b []byte) []byte {
			for _, offset := range after.offsets {
				b = le.AppendUint32(b, offset)
			}
			return b
		})
	}
	sum := crc32.Checksum(b, castagnoli)
	b = le.AppendUint32(le.AppendUint32(b, commitFrame), sum)
	after.end = s.end + uint32(len(b))
	return b, after
}

func appendFrame(b []byte, kind uint32, appendPayload func([]byte) []byte) []byte {
	start := len(b) + frameHeaderBytes
	b = appendPayload(le.AppendUint64(b, uint64(kind)))
	le.PutUint32(b[start-4:], uint32(len(b)-start))
	return append(b, make([]byte, -len(b)&7)...)
}

// parseBatches finds the batches in the data of finished writes, all of which must be whole.
func parseBatches(data []byte) (whole contents, err error) {
	var open contents
	for at := segmentHeaderBytes; at+frameHeaderBytes <= len(data); {
		kind, value, payload := le.Uint32(data[at:]), le.Uint32(data[at+4:]), at+frameHeaderBytes
		if kind == commitFrame && crc32.Checksum(data[whole.end:at], castagnoli) == value {
			open.end, at = uint32(payload), payload
			whole = open
			continue
		}
		if int64(value) > int64(len(data)-payload) || kind != entryFrame && kind != indexFrame {
			break
		}
		if kind == entryFrame {
			open.offsets = append(open.offsets, uint32(at))
		} else {
			open.indexStart = uint64(payload)
		}
		at = payload + roundUp(int(value), 8)
	}
	if int(whole.end) < len(data) {
		err = fmt.Errorf("the batch after entry %d of the file is broken", len(whole.offsets))
	}
	return whole, err
}

// scan verifies the segment's file, whose memory it takes over, and passes each entry that counts to visit.
func (s *segment) scan(file []byte, visit func(Entry)) error {
	data, err := unpackSectors(file, uint32(s.id))
	if err == nil {
		s.contents, err = parseBatches(data)
	}
	if err != nil {
		return err
	}
	if held, wanted := s.base+uint64(len(s.offsets)), max(s.first, s.next()); held < wanted {
		return fmt.Errorf("it ends at entry %d instead of %d", held-1, wanted-1)
	}
	for index := s.first; index < s.next(); index++ {
		e, err := decodeEntry(data[s.offsets[index-s.base]+frameHeaderBytes:], index)
		if err != nil {
			return fmt.Errorf("entry %d: %w", index, err)
		}
		e.Data = slices.Clone(e.Data)
		visit(e)
	}
	return nil
}

// extent returns the part of the data that holds an entry, with whatever precedes the next one.
func (s *segment) extent(index uint64) (from, to uint32) {
	n := int(index - s.base)
	if to = s.end; n+1 < len(s.offsets) {
		to = s.offsets[n+1]
	}
	return s.offsets[n] + frameHeaderBytes, to
}
