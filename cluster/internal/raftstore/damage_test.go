package raftstore

import (
	"bytes"
	"errors"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/disk"
)

// populate returns a folder with a vote, a checkpoint, a sealed segment and a tail.
func populate(t testing.TB) string {
	dir := create(t)
	s := mustOpen(t, dir)
	appendCommands(t, s.Log, 3, 10)
	require.NoError(t, s.Log.DeleteRange(4, 4))
	appendCommands(t, s.Log, 2, 10)
	require.NoError(t, errors.Join(s.Votes.SetTerm(7), s.Votes.SetVote(7, "n2/other")))
	require.NoError(t, WriteCheckpoint(disk.OS{}, dir, Checkpoint{Position: Position{Index: 2, Term: 1, Servers: members}, State: []byte("state")}))
	require.NoError(t, s.Close())
	return dir
}

func logFiles(t testing.TB, dir string) []string {
	return append(segments(t, dir), filepath.Join(dir, checkpointFile), filepath.Join(dir, logDir, manifestFile))
}

func TestAFlipInAnyByteIsReported(t *testing.T) {
	t.Parallel()
	dir := populate(t)
	for _, path := range logFiles(t, dir) {
		sound, err := os.ReadFile(path)
		require.NoError(t, err)
		for i := range bytes.TrimRight(sound, "\x00") {
			for _, bit := range []byte{1, 128} {
				flipped := bytes.Clone(sound)
				flipped[i] ^= bit
				overwrite(t, path, flipped)
				// These are Open's checks, without its syncs.
				err := (&segmentFiles{fsys: disk.OS{}, dir: filepath.Join(dir, logDir)}).scan(func(Entry) {})
				if err == nil {
					_, err = ReadCheckpoint(disk.OS{}, dir)
				}
				require.ErrorIs(t, err, ErrDamaged, "%s, byte %d", path, i)
				require.ErrorContains(t, err, path)
			}
		}
		overwrite(t, path, sound)
	}
}

func overwrite(t testing.TB, path string, data []byte) {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	require.NoError(t, err)
	_, err = f.Write(data)
	require.NoError(t, err)
	require.NoError(t, f.Close())
}

func TestAMissingOrEmptiedFileIsReported(t *testing.T) {
	t.Parallel()
	dir := populate(t)
	tail := segments(t, dir)[1]
	for _, path := range append(logFiles(t, dir), filepath.Join(dir, votesFile)) {
		sound, err := os.ReadFile(path)
		require.NoError(t, err)
		damages := []func() error{func() error { return os.Remove(path) }}
		if path != tail { // which is empty after every rotation
			damages = append(damages, func() error { return os.WriteFile(path, nil, 0o644) }, func() error { return os.WriteFile(path, sound[:len(bytes.TrimRight(sound, "\x00"))/16], 0o644) })
		}
		for _, damage := range damages {
			require.NoError(t, damage())
			_, _, err = open(dir)
			require.ErrorIs(t, err, ErrDamaged, path)
			require.ErrorContains(t, err, path)
		}
		require.NoError(t, os.WriteFile(path, sound, 0o644))
	}
}

// Most of a Bolt file is unused, so a flip may be harmless. It must never change the ballot.
func TestAFlipInTheVotesNeverForgetsAVote(t *testing.T) {
	t.Parallel()
	sound, err := os.ReadFile(filepath.Join(populate(t), votesFile))
	require.NoError(t, err)
	dir, reported := t.TempDir(), 0
	path := filepath.Join(dir, votesFile)
	for i := range sound {
		if i%os.Getpagesize() > 200 || i%3 > 0 || sound[i-i%os.Getpagesize()+8] == 0 {
			continue
		}
		flipped := bytes.Clone(sound)
		flipped[i] ^= 1 << (i % 8)
		_ = os.Remove(path) // a new file, since Bolt keeps one locked that made it panic
		require.NoError(t, os.WriteFile(path, flipped, 0o644))
		v, err := openVotes(disk.OS{}, dir, false, func(error) {})
		if err != nil {
			require.ErrorIs(t, err, ErrDamaged, "byte %d", i)
			require.ErrorContains(t, err, path)
			reported++
			continue
		}
		require.Equal(t, Ballot{Server: server, Term: 7, VoteTerm: 7, Candidate: "n2/other"}, v.ballot, "byte %d", i)
		require.NoError(t, v.close())
	}
	require.NotZero(t, reported)
}

func TestDamageAtRunTimeIsReported(t *testing.T) {
	t.Parallel()
	dir := populate(t)
	var failure error
	s, _, err := Open(Options{Volume: disk.OS{}, Dir: dir, Fail: func(err error) { failure = err }})
	require.NoError(t, err)
	defer s.Close()
	s.Log.Uncache(5)
	path := segments(t, dir)[1]
	sound, err := os.ReadFile(path)
	require.NoError(t, err)
	for i := range bytes.TrimRight(sound, "\x00") {
		flipped := bytes.Clone(sound)
		flipped[i] ^= 0x81
		overwrite(t, path, flipped)
		if data, err := s.Log.Data(4, 1); err == nil {
			require.Equal(t, command(4, 1, 10).Data, data)
		} else {
			require.ErrorIs(t, err, ErrDamaged)
			require.ErrorContains(t, err, path)
			require.Equal(t, err, failure)
		}
	}
	require.Error(t, failure)
}

func TestAFailedTermIsLatched(t *testing.T) {
	t.Parallel()
	var failure error
	s, _, err := Open(Options{Volume: disk.OS{}, Dir: create(t), Fail: func(err error) { failure = err }})
	require.NoError(t, err)
	require.NoError(t, s.Close())
	require.Error(t, s.Votes.SetTerm(9))
	require.Error(t, failure)
	require.Equal(t, failure, s.Votes.SetVote(9, server))
}

// The fuzzer cannot forge checksums, so its sectors are given right ones: as one write, or with trailers of its own choice.
func FuzzParseSegment(f *testing.F) {
	file, err := os.ReadFile(segments(f, populate(f))[0])
	require.NoError(f, err)
	f.Add(file[:2*sectorBytes], true)
	f.Add(file[:2*sectorBytes], false)
	f.Fuzz(func(t *testing.T, file []byte, ownTrailers bool) {
		file = bytes.Clone(file[:len(file)-len(file)%sectorBytes])
		for sector := range slices.Chunk(file, sectorBytes) {
			s := trailer{to: uint32(len(file) / sectorBytes * sectorData)}
			if ownTrailers {
				s = trailerOf(sector)
			}
			s.put(sector)
		}
		s := segment{base: 1, first: 1}
		_ = s.scan(file, func(Entry) {})
		require.LessOrEqual(t, int(s.end), len(file))
	})
}

// This one is given a right commit frame too, so that it reaches the entries.
func FuzzBatch(f *testing.F) {
	batch, _ := (&segment{base: 1}).encodeBatch(nil, []Entry{command(1, 1, 9), {Index: 2, Term: 300, Kind: Noop}})
	f.Add(batch[:len(batch)-frameHeaderBytes])
	f.Fuzz(func(t *testing.T, frames []byte) {
		data := le.AppendUint32(le.AppendUint32(bytes.Clone(frames), commitFrame), crc32.Checksum(frames, castagnoli))
		s := segment{base: 1}
		s.contents, _ = parseBatches(data)
		for index := s.base; index < s.next(); index++ {
			from, to := s.extent(index)
			if e, err := decodeEntry(data[from:to], index); err == nil {
				again, err := decodeEntry(e.appendTo(nil), index)
				require.NoError(t, err)
				require.Equal(t, e, again)
			}
		}
	})
}
