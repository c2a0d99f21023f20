package store_test

import (
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/disk"
	"github.com/raftmq/raftmq/store"
)

const firstSumsFile = firstQueueFile + ".sum"

// allEntries returns the entries of queue 0 of "t" as a filter gets them, reading no record.
func (n *node) allEntries() (entries []store.Entry) {
	n.ForgetEntries()
	for n.await(); len(entries) < int(n.Bounds("t", 0).Max); n.await() {
		var err error
		if entries, err = n.Entries(entries, "t", 0, store.QueueOffset(len(entries)), 32); err != nil {
			require.ErrorIs(n.t, err, store.ErrRebuilding)
		}
	}
	return entries
}

func (n *node) read(name string) string {
	data, err := os.ReadFile(n.path(filepath.FromSlash(name)))
	require.NoError(n.t, err)
	return string(data)
}

// scrubPass finishes the current pass, and waits for the rebuilds that it sets off.
func (n *node) scrubPass() {
	require.NoError(n.t, n.Scrub(math.MaxInt32))
	n.await()
}

func TestNoDamagedEntryIsReturned(t *testing.T) {
	n := newNode(t)
	n.fill(0, 40)
	want := n.allEntries()
	n.open(n.stop())
	entries, sums := n.read(firstQueueFile), n.read(firstSumsFile)
	random := rand.New(rand.NewPCG(1, 0))
	for bit := range 20 * 8 {
		at := 20*random.IntN(len(want)) + bit/8
		require.NoError(t, overwrite(int64(at), []byte{entries[at] ^ 1<<(bit%8)})(n.path(firstQueueFile)))
		if random.IntN(2) == 0 { // as the release before leaves a queue
			require.NoError(t, os.Remove(n.path(firstSumsFile)))
		}
		require.Equal(t, want, n.allEntries(), "bit %d", bit)
		n.open(n.stop())
		require.Equal(t, []string{entries, sums}, []string{n.read(firstQueueFile), n.read(firstSumsFile)}, "bit %d", bit)
	}

	for _, suffix := range []string{"", ".sum"} {
		other := n.read(strings.Replace(firstQueueFile, "/0/", "/1/", 1) + suffix)
		require.NoError(t, overwrite(0, []byte(other))(n.path(firstQueueFile+suffix)))
	}
	require.Equal(t, want, n.allEntries(), "another queue's files")
}

func TestAnEntryWithAChecksumNeedsNoRecord(t *testing.T) {
	n := newNode(t)
	n.fill(0, 40)
	want := n.allEntries()
	n.open(n.stop())
	require.NoError(t, os.Remove(n.path(firstSumsFile)))
	require.Equal(t, want, n.allEntries())

	require.NoError(t, os.RemoveAll(n.path("commitlog")))
	require.Equal(t, want, n.allEntries())
	require.Zero(t, n.Health().Found)

	require.NoError(t, flipBit(20*5+19)(n.path(firstQueueFile)))
	got, err := n.Entries(nil, "t", 0, 0, 32)
	require.NoError(t, err)
	require.Equal(t, want, got, "they were read before the damage")
	n.ForgetEntries()
	got, err = n.Entries(nil, "t", 0, 0, 32)
	require.NoError(t, err)
	require.Equal(t, want[:5], got)
	_, err = n.Entries(nil, "t", 0, 5, 32)
	require.ErrorIs(t, err, store.ErrCorrupt, "nothing vouches for this one")
}

func TestTheScrubFindsDamageThatNobodyReads(t *testing.T) {
	const secondSegment = "commitlog/00000000000000004096"
	for name, c := range map[string]struct {
		path   string
		injure injury
		found  int64
	}{
		"a record":          {secondSegment, flipBit(2000), 1},
		"a record's size":   {secondSegment, flipBit(1), 1},
		"a blank":           {secondSegment, flipBit(segmentBytes - 1), 1},
		"the last segment":  {"commitlog/00000000000000016384", flipBit(300), 1},
		"a short segment":   {secondSegment, cutTo(1000), 1},
		"a deleted segment": {secondSegment, os.Remove, 1},
		"a tag hash":        {firstQueueFile, flipBit(200 + 19), 1},
		"an entry's size":   {firstQueueFile, flipBit(200 + 11), 1},
		"an entry's offset": {firstQueueFile, flipBit(200 + 7), 1},
		"a deleted queue":   {firstQueueFile, os.Remove, 1},
		"a checksum":        {firstSumsFile, flipBit(7), 0},
		"no checksums":      {firstSumsFile, os.Remove, 0},
		"an index entry":    {"index/00000000000000000000", flipBit(3000), 1},
		"an index header":   {"index/00000000000000000000", flipBit(20), 1},
	} {
		t.Run(name, func(t *testing.T) {
			n, peer := twins(t)
			n.open(n.stop())
			n.scrubPass()
			require.Zero(t, n.Health().Found)

			require.NoError(t, c.injure(n.path(filepath.FromSlash(c.path))))
			n.scrubPass()
			if strings.HasPrefix(c.path, "commitlog") {
				n.scrubPass() // as on a lone node, which gets no repair
				require.Positive(t, n.Health().DamagedBytes)
				n.repairFrom(peer)
			}
			require.Equal(t, c.found, n.Health().Found)
			require.Zero(t, n.Health().DamagedBytes)
			require.Equal(t, peer.stop(), n.stop())
			require.Equal(t, peer.read(c.path), n.read(c.path))
		})
	}
}

// badSectorFS fails the reads of one file until that is written again.
type badSectorFS struct {
	unsyncedFS
	path *atomic.Pointer[string]
}

type unreadableFile struct{ disk.File }

func (unreadableFile) ReadAt([]byte, int64) (int, error) { return 0, syscall.EIO }

func (b badSectorFS) OpenFile(path string, flag int) (disk.File, error) {
	f, err := b.unsyncedFS.OpenFile(path, flag)
	if bad := b.path.Load(); err == nil && bad != nil && *bad == path {
		if flag == os.O_RDONLY {
			return unreadableFile{f}, nil
		}
		b.path.Store(nil)
	}
	return f, err
}

func TestTheScrubRewritesAFileWithABadSector(t *testing.T) {
	for _, name := range []string{firstSegment, firstQueueFile, firstSumsFile, "index/00000000000000000000"} {
		fsys := badSectorFS{path: new(atomic.Pointer[string])}
		n, peer := twins(t)
		n.options.FS = fsys
		n.open(n.stop())
		fsys.path.Store(new(n.path(filepath.FromSlash(name))))
		if n.scrubPass(); name == firstSegment {
			n.repairFrom(peer)
		}
		n.stop()
		require.Nil(t, fsys.path.Load(), name)
	}
}

func TestTheScrubKeepsItsPaceMapsNothingAndResumes(t *testing.T) {
	fsys := new(countingFS)
	n := newNode(t, withFS(fsys), withSegments(1<<20))
	for _, size := range []int{100, 300 << 10, 20 << 10, 100, 500 << 10, 900 << 10, 60 << 10} {
		n.add(message("t", 0, strings.Repeat("x", size)))
	}
	n.fill(0, 3000)
	n.open(n.stop())
	n.await()
	fsys.maps.Store(0)
	const grant = 64 << 10
	calls := int64(0)
	for ; n.Health().ScrubPasses == 0; calls++ {
		require.LessOrEqual(t, n.Health().ScrubbedBytes, calls*grant+1<<20)
		require.NoError(t, n.Scrub(grant))
	}
	whole := n.Health().ScrubbedBytes
	require.Greater(t, whole, int64(n.ConfirmOffset())+3007*20)
	require.Zero(t, fsys.maps.Load())

	var read int64
	for done := false; !done; {
		n.open(n.stop())
		require.NoError(t, n.Scrub(grant))
		read, done = read+n.Health().ScrubbedBytes, n.Health().ScrubPasses > 0
		require.LessOrEqual(t, read, whole)
	}
	require.Equal(t, whole, read)
}

func TestTheScrubFindsNothingInAStoreThatChanges(t *testing.T) {
	n := newNode(t)
	random := rand.New(rand.NewPCG(2, 0))
	earlier := n.Checkpoint()
	for range 400 {
		switch random.IntN(12) {
		case 0:
			plan, err := n.PlanTrim(t.Context(), store.Retention{MaxBytes: 2 * segmentBytes, Floor: store.NoFloor})
			require.NoError(t, err)
			n.Trim(plan.Trim)
			earlier = n.Checkpoint()
			n.Checkpointed(earlier)
		case 1:
			n.DeleteTopic("t")
		case 2:
			earlier = n.stop()
			n.open(earlier)
		case 3:
			require.NoError(t, n.Restore(earlier))
		default:
			n.fill(0, random.IntN(20))
		}
		require.NoError(t, n.Scrub(random.IntN(60_000)))
		require.Zero(t, n.Health().Found)
	}
}

func BenchmarkScrub(b *testing.B) {
	l := newLoad(b, 8).run(100_000)
	l.open(l.stop())
	b.SetBytes(1 << 20)
	b.ReportAllocs()
	for b.Loop() {
		require.NoError(b, l.Scrub(1<<20))
	}
}
