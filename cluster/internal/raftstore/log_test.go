package raftstore

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/raftmq/raftmq/internal/disk"
)

const server = "n1/test"

var (
	members = []Server{{ID: server, Voter: true}}
	// configuration is members, as Raft encodes it in an entry.
	configuration = fmt.Appendf(nil, "\x81\xa7Servers\x91\x83\xa7Address%[1]s%[2]s\xa2ID%[1]s%[2]s\xa8Suffrage\x00", []byte{0xa0 + byte(len(server))}, server)
)

func create(t testing.TB) string {
	dir := filepath.Join(t.TempDir(), "raft")
	require.NoError(t, Create(disk.OS{}, dir, server, configuration))
	return dir
}

func open(dir string) (*Store, Checkpoint, error) {
	return Open(Options{Volume: disk.OS{}, Dir: dir, SegmentBytes: 4 << 10, Fail: func(error) {}})
}

func mustOpen(t require.TestingT, dir string) *Store {
	s, _, err := open(dir)
	require.NoError(t, err)
	return s
}

func command(index, term uint64, size int) Entry {
	return Entry{Index: index, Term: term, Data: bytes.Repeat(fmt.Appendf(nil, "%d.%d ", index, term), size)[:size]}
}

func appendCommands(t require.TestingT, l *Log, count, size int) {
	for range count {
		last, _ := l.Last()
		require.NoError(t, l.Append(command(last+1, 1, size)))
		require.NoError(t, l.Sync())
	}
}

func segments(t testing.TB, dir string) []string {
	paths, err := filepath.Glob(filepath.Join(dir, logDir, "*.wal"))
	require.NoError(t, err)
	return paths
}

func TestLogAgreesWithASlice(t *testing.T) {
	t.Parallel()
	for seed := range 4 {
		steps := rapid.SliceOfN(rapid.IntRange(0, 1<<20), 150, 150).Example(seed)
		m := &model{t: t, dir: create(t), term: 1}
		m.store = mustOpen(t, m.dir)
		m.entries = []Entry{{Index: 1, Term: 1, Kind: Configuration, Data: configuration}}
		for i, step := range steps {
			m.step((step+i)%10, step+i*7919)
			m.check()
		}
		require.NoError(t, m.store.Close())
	}
}

// model is a Store, and the entries that it should hold.
type model struct {
	t             *testing.T
	dir           string
	store         *Store
	entries       []Entry
	covered, term uint64
}

func (m *model) step(action, n int) {
	t, l := m.t, m.store.Log
	last, _ := l.Last()
	switch {
	case action < 4:
		batch := []Entry{command(last+1, m.term, 1+n%3000), command(last+2, m.term, 1+n%70_000)}[:1+n%2]
		require.NoError(t, l.Append(batch...))
		m.entries = append(m.entries, batch...)
	case action < 6 && last > max(m.covered, 1): // a new leader overwrites the end
		from := max(m.covered+1, last-uint64(n%4), 2)
		from = min(from, last)
		require.NoError(t, l.DeleteRange(from, last))
		m.entries = m.entries[:from-m.entries[0].Index]
		m.term++
		require.NoError(t, m.store.Votes.SetTerm(m.term))
	case action == 6 && len(m.entries) > 0:
		kept := m.entries[n%len(m.entries):]
		if kept[0].Index >= m.covered {
			m.covered, m.entries = kept[0].Index, kept
			require.NoError(t, WriteCheckpoint(disk.OS{}, m.dir, Checkpoint{Position: Position{Index: m.covered, Term: kept[0].Term}}))
			require.NoError(t, l.DeleteRange(0, m.covered-1))
		}
	case action == 7 && n%3 == 0:
		m.covered, m.entries = last+uint64(n%5)+1, nil
		require.NoError(t, WriteCheckpoint(disk.OS{}, m.dir, Checkpoint{Position: Position{Index: m.covered, Term: m.term}, Received: true}))
		require.NoError(t, l.Reset(m.covered, m.term))
	default:
		require.NoError(t, m.store.Close())
		m.store = mustOpen(t, m.dir)
		m.store.Log.Uncache(last)
	}
}

func (m *model) check() {
	t, l := m.t, m.store.Log
	var weight int64
	for _, want := range m.entries {
		got, held := l.Header(want.Index)
		require.True(t, held)
		require.Equal(t, []any{want.Term, want.Kind}, []any{got.Term, got.Kind})
		data, err := l.Data(want.Index, want.Term)
		require.NoError(t, err)
		require.True(t, bytes.Equal(want.Data, data))
		_, err = l.Data(want.Index, want.Term+1)
		require.ErrorIs(t, err, ErrNotFound)
		weight += Weight(len(data))
	}
	require.Equal(t, weight, l.WeightAfter(0))
	first, last := l.Bounds()
	if len(m.entries) == 0 {
		require.Zero(t, last)
		last, _ = l.Last()
		require.Equal(t, m.covered, last)
	} else {
		require.Equal(t, []uint64{m.entries[0].Index, m.entries[len(m.entries)-1].Index}, []uint64{first, last})
	}
	_, held := l.Header(last + 1)
	require.False(t, held)
}

func TestTheCacheIsBoundedInBytes(t *testing.T) {
	t.Parallel()
	s := mustOpen(t, create(t))
	defer s.Close()
	appendCommands(t, s.Log, 12, 1<<20)
	require.Equal(t, cacheBytes, s.Log.cached)
	entry, held := s.Log.Header(13)
	require.True(t, held)
	require.Nil(t, entry.Data, "Raft's queues must hold no command data")
	require.EqualValues(t, 11, s.Log.StartOfTail(13, 2*Weight(1<<20)))
	s.Log.Uncache(13)
	require.Zero(t, s.Log.cached)
}

func TestATornWriteIsCutOff(t *testing.T) {
	t.Parallel()
	dir := create(t)
	s := mustOpen(t, dir)
	appendCommands(t, s.Log, 2, 50)
	path := segments(t, dir)[0]
	synced, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, s.Log.Append(command(4, 1, 900), command(5, 1, 900)))
	require.NoError(t, s.Close())
	whole, err := os.ReadFile(path)
	require.NoError(t, err)

	for at := 0; at < len(bytes.TrimRight(whole, "\x00")); at += sectorBytes {
		for _, lost := range []int{sectorBytes, len(whole) - at} {
			torn := bytes.Clone(whole)
			copy(torn[at:at+lost], synced[at:])
			require.NoError(t, os.WriteFile(path, torn, 0o644))
			s = mustOpen(t, dir)
			appendCommands(t, s.Log, 1, 5)
			require.NoError(t, s.Close())
			s = mustOpen(t, dir)
			last, _ := s.Log.Last()
			require.EqualValues(t, 4, last)
			require.NoError(t, s.Close())
		}
	}
}

func TestAGapOrAHoleIsRefused(t *testing.T) {
	t.Parallel()
	for want, change := range map[string]func(*Log) error{
		"entry 6 was appended in place of entry 5": func(l *Log) error { return errors.Join(l.Append(command(6, 1, 1)), l.Sync()) },
		"at neither end": func(l *Log) error { return l.DeleteRange(2, 3) },
	} {
		s := mustOpen(t, create(t))
		appendCommands(t, s.Log, 3, 1)
		require.ErrorContains(t, change(s.Log), want)
		require.NoError(t, s.Close())
	}
}

func TestACrashInRotationIsFinished(t *testing.T) {
	t.Parallel()
	dir := create(t)
	path := filepath.Join(dir, logDir, manifestFile)
	before, err := os.ReadFile(path)
	require.NoError(t, err)
	s := mustOpen(t, dir)
	appendCommands(t, s.Log, 1, MinSegmentBytes)
	require.NoError(t, s.Close())
	require.Len(t, segments(t, dir), 2)
	require.NoError(t, os.WriteFile(path, before, 0o644))

	s = mustOpen(t, dir)
	defer s.Close()
	appendCommands(t, s.Log, 1, 10)
	s.Log.Uncache(3)
	data, err := s.Log.Data(2, 1)
	require.NoError(t, err)
	require.Len(t, data, MinSegmentBytes)
}

func TestACrashAfterAReceivedCheckpointEmptiesTheLog(t *testing.T) {
	t.Parallel()
	for name, at := range map[string]Position{"beyond the log": {Index: 9, Term: 2}, "at a conflicting entry": {Index: 3, Term: 2}} {
		t.Run(name, func(t *testing.T) {
			dir := create(t)
			s := mustOpen(t, dir)
			appendCommands(t, s.Log, 4, 10)
			require.NoError(t, s.Votes.SetTerm(2))
			require.NoError(t, s.Close())

			require.NoError(t, WriteCheckpoint(disk.OS{}, dir, Checkpoint{Position: at}))
			_, _, err := open(dir)
			require.ErrorIs(t, err, ErrDamaged, "a replica's own checkpoint is always in its log")

			require.NoError(t, WriteCheckpoint(disk.OS{}, dir, Checkpoint{Position: at, Received: true}))
			s = mustOpen(t, dir)
			defer s.Close()
			index, term := s.Log.Last()
			require.Equal(t, at, Position{Index: index, Term: term})
			require.NoError(t, s.Log.Append(command(at.Index+1, 2, 10)))
		})
	}
}
