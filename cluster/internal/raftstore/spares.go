package raftstore

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/raftmq/raftmq/internal/disk"
	"github.com/raftmq/raftmq/internal/iosync"
)

const (
	spareSuffix = ".spare"
	// spareSegments covers the eight between two checkpoints, and what each has beyond its size.
	spareSegments = 10
)

// spares are the files of compacted segments, which later segments overwrite.
type spares struct {
	fsys     disk.FS
	mu       iosync.Mutex
	room     int64 // for more of them, in bytes
	files    []spare
	deleting sync.WaitGroup
}

type spare struct {
	path  string
	bytes int64
}

// adopt takes up those that an earlier run left among the files of dir.
func (s *spares) adopt(dir string, files []fs.DirEntry) {
	for _, file := range files {
		if strings.HasSuffix(file.Name(), spareSuffix) {
			s.keep(filepath.Join(dir, file.Name()))
		}
	}
}

// retire takes the file of a segment that the manifest no longer lists. If that fails, the next run does.
func (s *spares) retire(path string) {
	if s.fsys.Rename(path, path+spareSuffix) == nil {
		s.keep(path + spareSuffix)
	}
}

// keep unlinks a file that does not fit in the background, since appends wait.
func (s *spares) keep(path string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if info, err := s.fsys.Stat(path); err == nil && info.Size() <= s.room {
		s.files, s.room = append(s.files, spare{path, info.Size()}), s.room-info.Size()
	} else {
		s.deleting.Go(func() { _ = s.fsys.RemoveAll(path) }) // or the next run does
	}
}

// create makes the file of a new segment, from a spare if there is one.
func (s *spares) create(path string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.files) > 0 {
		oldest := s.files[0]
		s.files, s.room = s.files[1:], s.room+oldest.bytes
		if s.fsys.Rename(oldest.path, path) == nil {
			return nil
		}
	}
	file, err := s.fsys.OpenFile(path, os.O_CREATE|os.O_WRONLY)
	if err != nil {
		return err
	}
	return file.Close()
}

// DropSpares gives the space of the spare files back.
func (l *Log) DropSpares() {
	s := &l.files.spares
	s.mu.Lock()
	files := s.files
	for _, file := range files {
		s.room += file.bytes
	}
	s.files = nil
	s.mu.Unlock()
	for _, file := range files {
		_ = s.fsys.RemoveAll(file.path) // or the next run takes it up again
	}
}
