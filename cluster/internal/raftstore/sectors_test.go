package raftstore

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/disk"
)

func openSectors(t testing.TB, path string, segment uint32) *sectorFile {
	file, err := disk.OS{}.OpenFile(path, os.O_CREATE|os.O_RDWR)
	require.NoError(t, err)
	f := &sectorFile{File: file, segment: segment}
	t.Cleanup(func() { require.NoError(t, f.Close()) })
	return f
}

func TestSectorsTellATornWriteFromALostOne(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	path := filepath.Join(t.TempDir(), "file")
	contents := func() []byte {
		file, err := os.ReadFile(path)
		require.NoError(t, err)
		return file
	}
	for segment := range uint32(30) { // each overwrites the one before
		f, data := openSectors(t, path, segment), []byte{}
		for write := range 8 {
			p := bytes.Repeat([]byte{byte(write % 3)}, []int{8, sectorData - len(data)%sectorData, 1 + random.IntN(3000)}[random.IntN(3)])
			before := contents()
			require.NoError(t, f.write(p, int64(len(data))))
			after := contents()
			before = append(before, make([]byte, len(after)-len(before))...)
			first, last := len(data)/sectorData, (len(data)+len(p)-1)/sectorData

			torn, at := slices.Clone(after), (first+random.IntN(last-first+1))*sectorBytes
			copy(torn[at:at+sectorBytes], before[at:])
			got, err := unpackSectors(torn, segment)
			require.NoError(t, err)
			require.Equal(t, data, got)

			if first > 0 {
				lost, at := slices.Clone(after), random.IntN(first)*sectorBytes
				clear(lost[at : at+sectorBytes])
				_, err = unpackSectors(lost, segment)
				require.ErrorContains(t, err, "missing")
			}

			data = append(data, p...)
			got, err = unpackSectors(after, segment)
			require.NoError(t, err)
			require.Equal(t, data, got)
			from := random.IntN(len(data))
			got, err = f.read(int64(from), int64(len(data)))
			require.NoError(t, err)
			require.Equal(t, data[from:], got)
		}
	}
}

func TestCompactedFilesAreReusedUpToALimit(t *testing.T) {
	t.Parallel()
	dir := create(t)
	spares := func() int {
		paths, err := filepath.Glob(filepath.Join(dir, logDir, "*"+spareSuffix))
		require.NoError(t, err)
		return len(paths)
	}
	s := mustOpen(t, dir)
	appendCommands(t, s.Log, 20, MinSegmentBytes)
	require.NoError(t, WriteCheckpoint(disk.OS{}, dir, Checkpoint{Position: Position{Index: 20, Term: 1}}))
	require.NoError(t, s.Log.DeleteRange(1, 20))
	require.NoError(t, s.Close())
	require.Equal(t, spareSegments/2, spares(), "each is twice the size of a segment")

	s = mustOpen(t, dir)
	appendCommands(t, s.Log, 4, 5000)
	require.NoError(t, s.Close())
	require.Equal(t, spareSegments/2-4, spares())
	s = mustOpen(t, dir)
	last, _ := s.Log.Last()
	require.EqualValues(t, 25, last)
	require.NoError(t, s.Close())
}

func BenchmarkSyncedWrite(b *testing.B) {
	for _, size := range []int{1 << 10, 128 << 10} {
		path, p := filepath.Join(b.TempDir(), "file"), make([]byte, size)
		for _, reused := range []bool{false, true} {
			b.Run(fmt.Sprint(size, " bytes, reused ", reused), func(b *testing.B) {
				f, at := openSectors(b, path, 1), 0
				for b.Loop() {
					if at > 32<<20 {
						if at = 0; !reused {
							require.NoError(b, f.repair(0))
						}
					}
					require.NoError(b, f.write(p, int64(at)))
					at += size
				}
			})
		}
	}
}

// mirrored also writes to a second file, which stands for the disk beneath a cache.
type mirrored struct {
	disk.File
	disk disk.File
}

func (m mirrored) WriteAt(p []byte, at int64) (int, error) {
	_, err := m.disk.WriteAt(p, at)
	n, cached := m.File.WriteAt(p, at)
	return n, errors.Join(err, cached)
}

func TestAWriteThatOnlyTheCacheHoldsIsWrittenAgain(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "disk")
	cache, disk, data := openSectors(t, path+".cached", 1), openSectors(t, path, 1), bytes.Repeat([]byte{7}, 3000)
	first := disk.write(data[:700], 0)
	second := cache.write(data[:700], 0)
	third := cache.write(data[700:], 700)
	cache.File = mirrored{cache.File, disk.File}
	require.NoError(t, errors.Join(first, second, third, cache.rewriteLast(3000)))
	file, err := os.ReadFile(path)
	require.NoError(t, err)
	stored, err := unpackSectors(file, 1)
	require.NoError(t, err)
	require.Equal(t, data, stored)
}
