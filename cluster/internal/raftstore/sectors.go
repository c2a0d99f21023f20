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

	// A write is padded with blank sectors to a whole page, and further where the file grows, so that
	// the next small ones allocate nothing.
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

	end     int64 // of the last write, whose last page is at the start of scratch
	size    int64 // of the file, once end is not 0
	grew    bool  // a write has made the file longer
	scratch []byte
	pages   *disk.PageWriter // set by the first write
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

// write ends the data with p, durably. at must not lie beyond the present end. It writes whole pages, so
// the sectors before at's in its page are written again, unchanged.
func (f *sectorFile) write(p []byte, at int64) error {
	start, first := pageOf(at)
	kept := int(at % sectorData)
	if at != f.end || at == 0 {
		if err := f.seek(start, first+kept); err != nil {
			return err
		}
	}
	used := first + fileBytes(kept+len(p))
	end := roundUp(start+int64(used), disk.PageBytes)
	grows := end > f.size
	if grows {
		end = roundUp(end, growthBytes)
	}
	out := f.resizeScratch(int(end-start), first+kept)
	s, rest := trailer{f.segment, uint32(at), uint32(at) + uint32(len(p))}, p
	for sector := range slices.Chunk(out[first:used], sectorBytes) {
		n := copy(sector[kept:sectorData], rest)
		clear(sector[kept+n : sectorData])
		s.put(sector)
		rest, kept = rest[n:], 0
	}
	clear(out[used:])
	f.end = 0
	if f.pages == nil {
		f.pages = disk.NewPageWriter(f.File)
	}
	if err := f.pages.Write(out, start); err != nil {
		return err
	}
	f.end, f.size, f.grew = at+int64(len(p)), max(f.size, end), f.grew || grows
	if cap(out) > maxScratchBytes {
		f.scratch = disk.NewPages(disk.PageBytes)
	}
	next, _ := pageOf(f.end)
	copy(f.scratch, out[next-start:used])
	return nil
}

// pageOf returns the page of the file that holds a position in the data, and where its sector is in that page.
func pageOf(at int64) (page int64, sector int) {
	start := at / sectorData * sectorBytes
	return start - start%disk.PageBytes, int(start % disk.PageBytes)
}

// resizeScratch keeps the first bytes.
func (f *sectorFile) resizeScratch(size, kept int) []byte {
	if size > len(f.scratch) {
		larger := disk.NewPages(size + size/4)
		copy(larger, f.scratch[:kept])
		f.scratch = larger
	}
	return f.scratch[:size]
}

// seek loads what a write keeps of its first page.
func (f *sectorFile) seek(start int64, kept int) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	f.size, f.scratch = info.Size(), disk.NewPages(disk.PageBytes)
	_, err = f.ReadAt(f.scratch[:kept], start)
	return err
}

// endWrites frees what only writes need.
func (f *sectorFile) endWrites() {
	if f.pages != nil {
		f.pages.Close()
	}
	f.end, f.scratch, f.pages = 0, nil, nil
}

// Close closes the file.
func (f *sectorFile) Close() error {
	f.endWrites()
	return f.File.Close()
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
	return f.write(nil, end)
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
