package raftstore

import (
	"github.com/hashicorp/raft-wal/segment"
	"github.com/hashicorp/raft-wal/types"

	"github.com/raftmq/raftmq/internal/iosync"
)

// sealingWriter turns into a plain reader once its segment is full. raft-wal goes on reading a
// segment through its writer, whose buffer is up to twice the largest batch that it ever wrote.
type sealingWriter struct {
	filer *segment.Filer

	mu        iosync.RWMutex
	info      types.SegmentInfo
	writer    types.SegmentWriter // nil once the segment is sealed
	reader    types.SegmentReader // the writer until then
	lastIndex uint64              // from then on
}

func newSealingWriter(filer *segment.Filer, info types.SegmentInfo, w types.SegmentWriter) *sealingWriter {
	return &sealingWriter{filer: filer, info: info, writer: w, reader: w}
}

// Append is never called twice at once, and alone changes the fields, so it reads them without the lock.
func (s *sealingWriter) Append(entries []types.LogEntry) error {
	w, info := s.writer, s.info
	if w == nil {
		return types.ErrSealed
	}
	if err := w.Append(entries); err != nil {
		return err
	}
	sealed, indexStart, err := w.Sealed()
	if !sealed || err != nil {
		return err
	}
	info.IndexStart = indexStart
	reader, err := s.filer.Open(info)
	if err != nil {
		return nil //nolint:nilerr // the entries are stored, and the writer can go on reading them
	}
	s.mu.Lock()
	s.info, s.writer, s.reader, s.lastIndex = info, nil, reader, w.LastIndex()
	s.mu.Unlock()
	return w.Close()
}

func (s *sealingWriter) Sealed() (bool, uint64, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.writer == nil {
		return true, s.info.IndexStart, nil
	}
	return s.writer.Sealed()
}

func (s *sealingWriter) LastIndex() uint64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.writer == nil {
		return s.lastIndex
	}
	return s.writer.LastIndex()
}

func (s *sealingWriter) GetLog(index uint64) (*types.PooledBuffer, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.writer == nil && index > s.lastIndex {
		return nil, types.ErrNotFound
	}
	return s.reader.GetLog(index)
}

func (s *sealingWriter) Close() error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.reader.Close()
}
