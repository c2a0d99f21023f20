package raftstore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/raft"
	wal "github.com/hashicorp/raft-wal"
	"github.com/hashicorp/raft-wal/segment"
	"github.com/hashicorp/raft-wal/types"

	"github.com/raftmq/raftmq/internal/disk"
)

// A segment's data, once out of its sectors, is raft-wal's header and then batches, each
// written and synced as one:
//
//	batch = entry frames | index frame, if the segment is now full | commit frame
//	frame = type (1) | zero (3) | payload length, or a commit's CRC-32C of its batch (4) | payload | padding to 8
//
// The library checks only the last batch, and takes any fault for a torn write, so it would
// silently drop acknowledged entries. This file checks every batch first.
const (
	segmentHeaderBytes = 32
	frameHeaderBytes   = 8
)

// segmentContents is the whole batches at the start of a segment.
type segmentContents struct {
	entries    [][]byte
	end        int
	indexStart uint64 // not 0 if the segment is full
}

// parseSegment reads a segment's file, whose memory it takes over. All finished writes must be whole batches.
func parseSegment(file []byte, id uint64) (segmentContents, error) {
	data, err := unpackSectors(file, uint32(id))
	var whole, open segmentContents
	for at := segmentHeaderBytes; at+frameHeaderBytes <= len(data); {
		kind, value := binary.LittleEndian.Uint32(data[at:]), binary.LittleEndian.Uint32(data[at+4:])
		payload := at + frameHeaderBytes
		if kind == uint32(segment.FrameCommit) && crc32.Checksum(data[whole.end:at], castagnoli) == value {
			open.end, at = payload, payload
			whole = open
			continue
		}
		if int64(value) > int64(len(data)-payload) {
			break
		}
		if kind == uint32(segment.FrameEntry) {
			open.entries = append(open.entries, data[payload:payload+int(value)])
		} else if kind == uint32(segment.FrameIndex) {
			open.indexStart = uint64(payload)
		} else {
			break
		}
		at = payload + roundUp(int(value), 8)
	}
	if err == nil && whole.end < len(data) {
		err = fmt.Errorf("the batch after entry %d of the file is broken", len(whole.entries))
	}
	return whole, err
}

// scan reads the manifest and passes each live entry to visit. It changes no file.
func (f *segmentFiles) scan(visit func(*raft.Log)) (tail segmentContents, err error) {
	var m manifest
	if err := readRecord(f.fsys, filepath.Join(f.dir, manifestFile), &m); err != nil {
		return tail, err
	}
	f.current.Store(&m)
	var buffer []byte
	for _, s := range m.Segments {
		if tail, err = f.scanSegment(s, &buffer, visit); err != nil {
			break
		}
	}
	return tail, err
}

func (f *segmentFiles) scanSegment(s types.SegmentInfo, buffer *[]byte, visit func(*raft.Log)) (_ segmentContents, err error) {
	path := f.path(s)
	if *buffer, err = disk.ReadFile(f.fsys, path, *buffer); err != nil {
		return segmentContents{}, missingIsDamaged(path, err)
	}
	contents, err := parseSegment(*buffer, s.ID)
	if err != nil {
		return contents, damaged(path, err)
	}
	last := s.BaseIndex + uint64(len(contents.entries)) - 1
	if !s.SealTime.IsZero() {
		if last < s.MaxIndex {
			return contents, damaged(path, fmt.Sprintf("it ends at entry %d instead of %d", last, s.MaxIndex))
		}
		last = s.MaxIndex
	}
	for index := s.MinIndex; index <= last; index++ {
		entry, err := readEntry(path, index, func(entry *raft.Log) error {
			return new(wal.BinaryCodec).Decode(contents.entries[index-s.BaseIndex], entry)
		})
		if err != nil {
			return contents, err
		}
		visit(entry)
	}
	return contents, nil
}

// repair cuts a torn write off the scanned tail, syncs what a killed process left in the page
// cache, and finishes an interrupted rotation, after which the library would refuse every append.
func (f *segmentFiles) repair(contents segmentContents) error {
	m := f.current.Load()
	if len(m.Segments) == 0 {
		return nil
	}
	tail := &m.Segments[len(m.Segments)-1]
	file, err := openSegment(f.fsys, f.path(*tail), os.O_RDWR)
	if err != nil {
		return err
	}
	if err = file.rewriteLast(int64(contents.end)); err == nil {
		err = file.truncate(int64(contents.end))
	}
	if err := errors.Join(err, file.Close()); err != nil || contents.indexStart == 0 {
		return err
	}
	next := tail.BaseIndex + uint64(len(contents.entries))
	tail.SealTime, tail.MaxIndex, tail.IndexStart = time.Now(), next-1, contents.indexStart
	m.Segments = append(m.Segments, types.SegmentInfo{
		ID: m.NextSegmentID, BaseIndex: next, MinIndex: next, Codec: tail.Codec, SizeLimit: tail.SizeLimit,
	})
	m.NextSegmentID++
	return f.CommitState(types.PersistentState(*m))
}

// entrySeal is what an entry carries in its Extensions field, since the library checks nothing
// on a read:
//
//	version (1) | CRC-32C of version, type, index, term and data (4)
func entrySeal(version byte, entry *raft.Log) []byte {
	header := append(make([]byte, 0, 18), version, byte(entry.Type))
	header = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(header, entry.Index), entry.Term)
	sum := crc32.Update(crc32.Checksum(header, castagnoli), castagnoli, entry.Data)
	return binary.BigEndian.AppendUint32(header[:1], sum)
}

// readEntry verifies the entry that decode gives. The library's decoder panics on some bad input.
func readEntry(path string, index uint64, decode func(*raft.Log) error) (entry *raft.Log, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = damaged(path, fmt.Sprintf("entry %d: %v", index, cause))
		}
	}()
	entry = new(raft.Log)
	if err := decode(entry); err != nil {
		return nil, damaged(path, fmt.Sprintf("entry %d: %v", index, err))
	}
	mark := entry.Extensions
	if entry.Index != index || len(mark) == 0 || !bytes.Equal(mark, entrySeal(mark[0], entry)) {
		return nil, damaged(path, fmt.Sprintf("entry %d: checksum mismatch", index))
	}
	if mark[0] != formatVersion {
		return nil, unknownVersion(path, mark[0])
	}
	return entry, nil
}
