package raftstore

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/disk"
)

// history is what the release aa9b6e2 did to the folders in testdata, each a copy of the one before.
var history = []struct {
	folder      string
	first, last uint64 // what the log then holds
	change      func(t *testing.T, s *Store, dir string)
}{
	{"01-open-segment", 1, 6, func(t *testing.T, s *Store, _ string) { appendBatches(t, s, 2, 1, 100, 1, 3, 1) }},
	{"02-sealed-segments", 1, 21, func(t *testing.T, s *Store, _ string) {
		appendBatches(t, s, 7, 1, 33_000, 2)
		appendBatches(t, s, 9, 1, 901, 2, 3, 5, 1, 2)
	}},
	{"03-open-segment-cut", 1, 22, func(t *testing.T, s *Store, _ string) {
		require.NoError(t, errors.Join(s.Log.DeleteRange(21, 21), s.Votes.SetTerm(2)))
		appendBatches(t, s, 21, 2, 0, 2)
	}},
	{"04-sealed-segment-cut", 1, 15, func(t *testing.T, s *Store, _ string) { require.NoError(t, s.Log.DeleteRange(16, 22)) }},
	{"05-compacted", 11, 15, func(t *testing.T, s *Store, dir string) {
		k := Checkpoint{Position: Position{Index: 12, Term: 1, Servers: members, ConfigurationIndex: 1}, State: []byte("state")}
		require.NoError(t, errors.Join(WriteCheckpoint(disk.OS{}, dir, k), s.Log.DeleteRange(1, 10)))
	}},
	{"06-spares-reused", 11, 23, func(t *testing.T, s *Store, _ string) { appendBatches(t, s, 16, 2, 1500, 3, 1, 2, 2) }},
	{"07-emptied", 0, 0, func(t *testing.T, s *Store, dir string) {
		k := Checkpoint{Position: Position{Index: 300, Term: 2}, Received: true}
		require.NoError(t, errors.Join(WriteCheckpoint(disk.OS{}, dir, k), s.Log.Reset(300, 2)))
	}},
	{"08-continued", 301, 303, func(t *testing.T, s *Store, _ string) { appendBatches(t, s, 301, 2, 496, 1, 2) }},
}

// appendBatches appends commands from index on, with one write for each count.
func appendBatches(t *testing.T, s *Store, index, term uint64, size int, counts ...int) {
	for _, count := range counts {
		var batch []Entry
		for range count {
			batch, index = append(batch, command(index, term, size)), index+1
		}
		require.NoError(t, errors.Join(s.Log.Append(batch...), s.Log.Sync()))
	}
}

// released returns a copy of one of those folders.
func released(t *testing.T, folder string) string {
	archive, err := zip.OpenReader("testdata/aa9b6e2.zip")
	require.NoError(t, err)
	defer archive.Close()
	files, err := fs.Sub(archive, folder)
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, files))
	return dir
}

func TestTheReleasesLogsOpenWhole(t *testing.T) {
	t.Parallel()
	for _, h := range history {
		s := mustOpen(t, released(t, h.folder))
		first, last := s.Log.Bounds()
		require.Equal(t, []uint64{h.first, h.last}, []uint64{first, last}, h.folder)
		s.Log.Uncache(last)
		for index := max(first, 2); index <= last; index++ {
			data, err := s.Log.Data(index, s.Log.Term(index))
			require.NoError(t, err, h.folder)
			require.True(t, bytes.Equal(command(index, s.Log.Term(index), len(data)).Data, data), "%s, entry %d", h.folder, index)
		}
		require.NoError(t, s.Close())
	}
}

// A node must be able to go back to the release.
func TestWeWriteTheReleasesBytes(t *testing.T) {
	t.Parallel()
	dir := released(t, "00-created")
	require.Equal(t, digests(t, dir), digests(t, create(t)))
	for _, h := range history {
		s := mustOpen(t, dir)
		h.change(t, s, dir)
		require.NoError(t, s.Close())
		require.Equal(t, digests(t, released(t, h.folder)), digests(t, dir), h.folder)
	}
}

// digests returns a hash of each file, or in place of Bolt's file its value.
func digests(t *testing.T, dir string) map[string]string {
	votes, err := disk.OS{}.OpenKV(filepath.Join(dir, votesFile), true)
	require.NoError(t, err)
	ballot, err := votes.Get(ballotKey)
	require.NoError(t, errors.Join(err, votes.Close()))
	found := map[string]string{ballotKey: string(ballot)}
	logged, err := filepath.Glob(filepath.Join(dir, logDir, "*"))
	require.NoError(t, err)
	for _, path := range append(logged, filepath.Join(dir, checkpointFile)) {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		found[filepath.Base(path)] = fmt.Sprintf("%x", sha256.Sum256(data))
	}
	return found
}
