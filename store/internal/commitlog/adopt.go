package commitlog

import (
	"errors"
	"fmt"

	"github.com/raftmq/raftmq/internal/disk"
)

// loadStaged finds what earlier runs staged, and trims torn tails.
func (l *Log) loadStaged() error {
	s := &l.staging
	s.ends = map[Offset]Offset{}
	whole, wholeErr := disk.List(l.fs, s.dir, "")
	parts, partsErr := disk.List(l.fs, s.dir, PartSuffix)
	err := errors.Join(wholeErr, partsErr)
	for _, file := range parts {
		err = errors.Join(err, l.loadPart(Offset(file.Offset)))
	}
	for _, file := range whole {
		start := Offset(file.Offset)
		s.ends[start] = start + l.segmentBytes
		if Offset(file.Size) != l.segmentBytes {
			err = errors.Join(err, l.discardStaged(start))
		}
	}
	return err
}

func (l *Log) loadPart(start Offset) error {
	path := l.stagedPath(start, start)
	data, unmap, err := l.fs.Map(path)
	if err != nil {
		return err
	}
	intact, _ := l.verify(start, data)
	end := start + Offset(intact)
	if err := errors.Join(unmap(), disk.Truncate(l.fs, path, int64(intact)), disk.Sync(l.fs, path)); err != nil {
		return fmt.Errorf("trim %s: %w", path, err)
	}
	l.staging.ends[start] = end
	if whole := l.stagedPath(start, end); whole != path {
		return l.fs.Rename(path, whole)
	}
	return nil
}

// adoptStaged moves into the log each staged segment that holds all that the
// log needs of it. History beyond the log's end stays staged if it can.
func (l *Log) adoptStaged() error {
	s := &l.staging
	s.mu.Lock()
	defer s.mu.Unlock()
	for start, end := range s.ends {
		needed := min(start+l.segmentBytes, l.Confirmed())
		if start >= needed || start < l.First() || end < needed || end > needed && l.holds(start, needed) {
			continue
		}
		if err := l.fs.Rename(l.stagedPath(start, end), l.path(start)); err != nil {
			return err
		}
		delete(s.ends, start)
	}
	return nil
}

// holds reports whether the log's own segment is intact from start to end.
func (l *Log) holds(start, end Offset) bool {
	defer l.Remap(start)
	_, err := l.scan(start, end)
	return err == nil
}
