package raftstore

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft-wal/fs"
	"github.com/hashicorp/raft-wal/segment"
	"github.com/hashicorp/raft-wal/types"

	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/internal/disk"
)

const (
	logDir       = "log"
	manifestFile = "manifest"
)

// manifest lists the log's segments. The last one is the tail, which alone is not sealed.
type manifest types.PersistentState

// Fields implements codec.Value. Of raft-wal's two times, only whether SealTime is set matters.
func (m *manifest) Fields(c *codec.Coder) {
	codec.Int(c, &m.NextSegmentID)
	codec.Slice(c, &m.Segments, func(c *codec.Coder, s *types.SegmentInfo) {
		for _, field := range []*uint64{&s.ID, &s.BaseIndex, &s.MinIndex, &s.MaxIndex, &s.Codec, &s.IndexStart} {
			codec.Int(c, field)
		}
		codec.Int(c, &s.SizeLimit)
		sealed := !s.SealTime.IsZero()
		codec.Bool(c, &sealed)
		if c.Decoding() && sealed {
			s.SealTime = time.Unix(0, 0)
		}
	})
}

// segmentFiles is raft-wal's MetaStore and SegmentFiler. It stands between the library and the
// disk to close the gaps of v0.4.0, each named at the method that closes it.
type segmentFiles struct {
	*segment.Filer
	fsys    disk.FS
	dir     string
	current atomic.Pointer[manifest] // set by scan
	spares  spares
	staged  stagedEntries
	// rotating holds a token from the append that fills a segment until its rotation has the
	// library's write lock. A truncation in between would have the wrong segment sealed.
	rotating chan struct{}
}

func newSegmentFiles(fsys disk.FS, dir string) *segmentFiles {
	return &segmentFiles{
		Filer: segment.NewFiler(dir, sectorFiles{fs.New(), fsys}), fsys: fsys, dir: dir,
		spares: spares{fsys: fsys}, rotating: make(chan struct{}, 1),
	}
}

func (f *segmentFiles) path(s types.SegmentInfo) string {
	return filepath.Join(f.dir, segment.FileName(s))
}

// find returns the path of the segment that holds an entry.
func (f *segmentFiles) find(index uint64) string {
	for _, s := range slices.Backward(f.current.Load().Segments) {
		if s.BaseIndex <= index {
			return f.path(s)
		}
	}
	return f.dir
}

func (f *segmentFiles) Load(string) (types.PersistentState, error) {
	return types.PersistentState(*f.current.Load()), nil
}

// CommitState creates the tail before the manifest names it, so a missing tail is always damage.
func (f *segmentFiles) CommitState(state types.PersistentState) error {
	select {
	case <-f.rotating:
	default:
	}
	tail := f.path(state.Segments[len(state.Segments)-1])
	_, err := f.fsys.Stat(tail)
	if errors.Is(err, os.ErrNotExist) {
		err = f.spares.create(tail)
	}
	if err := errors.Join(err, f.fsys.SyncDir(f.dir)); err != nil {
		return err
	}
	f.current.Store((*manifest)(&state))
	return writeRecord(f.fsys, filepath.Join(f.dir, manifestFile), (*manifest)(&state))
}

func (f *segmentFiles) awaitRotation() {
	f.rotating <- struct{}{}
	<-f.rotating
}

func (f *segmentFiles) GetStable([]byte) ([]byte, error) { return nil, errors.ErrUnsupported }
func (f *segmentFiles) SetStable(_, _ []byte) error      { return errors.ErrUnsupported }

func (f *segmentFiles) Close() error {
	f.spares.deleting.Wait()
	return nil
}

func (f *segmentFiles) Create(s types.SegmentInfo) (types.SegmentWriter, error) {
	w, err := f.Filer.Create(s)
	return tailWriter{newSealingWriter(f.Filer, s, w), f}, err
}

func (f *segmentFiles) RecoverTail(s types.SegmentInfo) (types.SegmentWriter, error) {
	w, err := f.Filer.RecoverTail(s)
	return tailWriter{newSealingWriter(f.Filer, s, w), f}, err
}

// Open scans a segment that has no index block. The library leaves one so when it cuts off the
// end of the log, and after a restart cannot read it.
func (f *segmentFiles) Open(s types.SegmentInfo) (types.SegmentReader, error) {
	if s.IndexStart == 0 {
		return f.Filer.RecoverTail(s)
	}
	return f.Filer.Open(s)
}

// Delete is repeated at the next start if it fails.
func (f *segmentFiles) Delete(baseIndex, id uint64) error {
	return f.spares.retire(f.path(types.SegmentInfo{BaseIndex: baseIndex, ID: id}))
}

type tailWriter struct {
	types.SegmentWriter
	files *segmentFiles
}

// Sealed is asked after each append, and a yes starts a rotation.
func (w tailWriter) Sealed() (bool, uint64, error) {
	sealed, indexStart, err := w.SegmentWriter.Sealed()
	if sealed && err == nil {
		w.files.rotating <- struct{}{}
	}
	return sealed, indexStart, err
}

// sectorFiles opens segments as sectorFiles.
type sectorFiles struct {
	types.VFS
	fsys disk.FS
}

func (s sectorFiles) ListDir(dir string) (names []string, err error) {
	entries, err := s.fsys.ReadDir(dir)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, err
}

// Create opens the file that CommitState has made.
func (s sectorFiles) Create(dir, name string, _ uint64) (types.WritableFile, error) {
	return s.OpenWriter(dir, name)
}

func (s sectorFiles) OpenWriter(dir, name string) (types.WritableFile, error) {
	return openSegment(s.fsys, filepath.Join(dir, name), os.O_RDWR)
}

func (s sectorFiles) OpenReader(dir, name string) (types.ReadableFile, error) {
	return openSegment(s.fsys, filepath.Join(dir, name), os.O_RDONLY)
}

func openSegment(fsys disk.FS, path string, flag int) (*sectorFile, error) {
	s, err := segmentNamed(filepath.Base(path))
	if err != nil {
		return nil, err
	}
	file, err := fsys.OpenFile(path, flag)
	return &sectorFile{file: file, segment: uint32(s.ID)}, err
}

func segmentNamed(name string) (s types.SegmentInfo, err error) {
	if _, err := fmt.Sscanf(name, "%d-%x.wal", &s.BaseIndex, &s.ID); err != nil || s.BaseIndex == 0 {
		return s, fmt.Errorf("%s is not named like a segment of a Raft log", name)
	}
	s.MinIndex = s.BaseIndex
	return s, nil
}
