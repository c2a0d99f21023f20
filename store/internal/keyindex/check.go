package keyindex

import (
	"slices"

	"github.com/raftmq/raftmq/internal/disk"
	"github.com/raftmq/raftmq/store/internal/commitlog"
)

// Check reads the whole of the first run that ends after offset. It returns what that run covers,
// which is empty if there is none, and its size.
func (x *Index) Check(offset commitlog.Offset) (covered commitlog.Range, bytes int, err error) {
	x.mu.Lock()
	runs := x.runs
	x.mu.Unlock()
	i := slices.IndexFunc(runs, func(s span) bool { return s.To > offset })
	if i < 0 {
		return covered, 0, nil
	}
	s := runs[i]
	return s.Range, s.entryAt(s.entries), withRun(x.fs, x.path(s.From), func(f disk.File) error {
		_, err := readSpan(f)
		for b := 0; b < s.buckets() && err == nil; b++ {
			_, err = readBucket(f, s, b)
		}
		return err
	})
}
