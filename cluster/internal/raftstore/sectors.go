package raftstore

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/raftmq/raftmq/internal/disk"
)

// A segment overwrites the file of a compacted one, since a sync that allocates nothing is several
// times cheaper. So a file's length says nothing. Instead each sector, which a disk writes whole or
// not at all, ends in a trailer:
//
//	data (496) | segment id (4) | start of the write (4) | its end (4) | CRC-32C of all that (4)
//
// A write that never finished leaves sectors that are blank or another segment's. Damage breaks a checksum.
const (
	sectorBytes = 512
	sectorData  = sectorBytes - 16

	// A write is padded with blank sectors to a whole page, which the kernel need not read first,
	// and further where the file grows, so that the next small ones allocate nothing.
	pageBytes   = 4 << 10
	growthBytes = 64 << 10
	// maxScratchBytes keeps the buffer of a rare huge write from staying.
	maxScratchBytes = 4 << 20
)

// trailer names the write that last filled a sector. Its offsets count a segment's data alone.
type trailer struct{ segment, from, to uint32 }

func trailerOf(sector []byte) trailer {
	be, s := binary.BigEndian, sector[sectorData:sectorBytes]
	return trailer{be.Uint32(s), be.Uint32(s[4:]), be.Uint32(s[8:])}
}

func (s trailer) put(sector []byte) {
	be := binary.BigEndian
	b := be.AppendUint32(be.AppendUint32(be.AppendUint32(sector[:sectorData], s.segment), s.from), s.to)
	be.AppendUint32(b, crc32.Checksum(b, castagnoli))
}

func intact(sector []byte) bool {
	const at = sectorBytes - crc32.Size
	return crc32.Checksum(sector[:at], castagnoli) == binary.BigEndian.Uint32(sector[at:])
}

// unpackSectors returns the data of a segment's finished writes, in the memory of its file's contents.
func unpackSectors(file []byte, segment uint32) ([]byte, error) {
	data, finished, ended := file[:0], 0, false
	for at := 0; at+sectorBytes <= len(file); at += sectorBytes {
		sector := file[at : at+sectorBytes]
		s, sound := trailerOf(sector), intact(sector)
		switch own := sound && s.segment == segment; {
		case own && int(s.from) > len(data)+sectorData, own && ended && int(s.from) > finished:
			return data[:finished], fmt.Errorf("a synced write is missing before byte %d", at)
		case ended:
		case own:
			data = append(data, sector[:sectorData]...)
			if finished = int(s.from); int(s.to) <= len(data) {
				finished, ended = int(s.to), int(s.to) < len(data)
			}
		case sound || bytes.Count(sector, []byte{0}) == sectorBytes:
			ended = true
		default:
			return data[:finished], fmt.Errorf("checksum mismatch in the sector at byte %d", at)
		}
	}
	return data[:finished], nil
}

// sectorFile holds a segment's data in sectors. It has one writer at a time, and any number of readers.
type sectorFile struct {
	disk.File
	segment uint32

	end     int64 // of the last write, whose last sector is at the start of scratch
	size    int64 // of the file, once end is not 0
	scratch []byte
}

// read returns a range of data that has been written. It looks at no trailer, since each entry has its own
// checksum, so a write that goes on in the last sector changes nothing that it uses.
func (f *sectorFile) read(from, to int64) ([]byte, error) {
	first := from / sectorData
	sectors := make([]byte, fileBytes(to)-first*sectorBytes)
	if _, err := f.ReadAt(sectors, first*sectorBytes); err != nil {
		return nil, err
	}
	data := sectors[:0]
	for sector := range slices.Chunk(sectors, sectorBytes) {
		data = append(data, sector[:sectorData]...)
	}
	return data[from-first*sectorData : to-first*sectorData], nil
}

// write ends the data with p. at must not lie beyond the present end.
func (f *sectorFile) write(p []byte, at int64) error {
	start, kept := at/sectorData*sectorBytes, int(at%sectorData)
	if at != f.end || at == 0 {
		if err := f.seek(start, kept); err != nil {
			return err
		}
	}
	used := fileBytes(kept + len(p))
	end := roundUp(start+int64(used), pageBytes)
	if end > f.size {
		end = roundUp(end, growthBytes)
	}
	out := slices.Grow(f.scratch[:kept], int(end-start)-kept)[:end-start]
	s, rest := trailer{f.segment, uint32(at), uint32(at) + uint32(len(p))}, p
	for sector := range slices.Chunk(out[:used], sectorBytes) {
		n := copy(sector[kept:sectorData], rest)
		clear(sector[kept+n : sectorData])
		s.put(sector)
		rest, kept = rest[n:], 0
	}
	clear(out[used:])
	f.end = 0
	if _, err := f.WriteAt(out, start); err != nil {
		return err
	}
	last := out[max(0, used-sectorBytes):used]
	if f.scratch = out[:0]; cap(out) > maxScratchBytes {
		f.scratch = nil
	}
	f.scratch, f.end, f.size = append(f.scratch, last...), at+int64(len(p)), max(f.size, end)
	return nil
}

// seek loads what a write keeps of its first sector.
func (f *sectorFile) seek(start int64, kept int) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	f.size, f.scratch = info.Size(), make([]byte, kept)
	_, err = f.ReadAt(f.scratch, start)
	return err
}

// repair makes the data up to end durable, and drops any sector of an unfinished write. Those go
// first, so that no later write can be taken for their start.
func (f *sectorFile) repair(end int64) error {
	if err := f.rewriteLast(end); err != nil {
		return err
	}
	if err := f.Truncate(fileBytes(end)); err != nil {
		return err
	}
	if err := f.Sync(); err != nil || end%sectorData == 0 {
		return err
	}
	if err := f.write(nil, end); err != nil {
		return err
	}
	return f.Sync()
}

// rewriteLast writes again the sectors of the write that ends at end. After a sync has failed, a
// kernel may go on showing them although it will never store them.
func (f *sectorFile) rewriteLast(end int64) error {
	if end == 0 {
		return nil
	}
	last, sectors := (end-1)/sectorData, make([]byte, sectorBytes)
	if _, err := f.ReadAt(sectors, last*sectorBytes); err != nil {
		return err
	}
	first := min(last, int64(trailerOf(sectors).from)/sectorData)
	sectors = make([]byte, (last-first+1)*sectorBytes)
	if _, err := f.ReadAt(sectors, first*sectorBytes); err != nil {
		return err
	}
	_, err := f.WriteAt(sectors, first*sectorBytes)
	return err
}

// fileBytes returns the size of the sectors that hold that much data.
func fileBytes[T int | int64](data T) T { return roundUp(data, sectorData) / sectorData * sectorBytes }

func roundUp[T int | int64](n, unit T) T { return (n + unit - 1) / unit * unit }
