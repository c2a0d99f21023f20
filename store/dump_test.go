package store_test

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/store"
)

const firstSegment = "commitlog/00000000000000000000"

func TestDumpPrintsEveryKindOfFile(t *testing.T) {
	n := newNode(t)
	n.add(message("t", 0, "a\n\x1b"))
	n.fill(1, 30)
	require.NoError(t, n.Scrub(1))
	n.stop()
	dump := func(name string) (string, error) {
		var out strings.Builder
		err := store.Dump(&out, n.path(filepath.FromSlash(name)))
		return out.String(), err
	}

	for name, want := range map[string][]string{
		firstSegment:                 {`byte=0 offset=0 size=`, `topic="t" queue=1 queueOffset=0`, `"TAGS=tag-1"`, `body(3)="a\n\x1b"`, "blank size="},
		firstQueueFile:               {"queueOffset=0 offset=0 size=", "queueOffset=14 "},
		"index/00000000000000000000": {"from=0", "entries=91", " offset=0\n"},
		firstSumsFile:                {"checksums: entries=15"},
		"scrub":                      {"scrub: end=", "offset=4096"},
		"cursor":                     {"topicID=0 queue=1 next=15"},
		"format":                     {"version=1 segmentBytes=4096"},
	} {
		out, err := dump(name)
		require.NoError(t, err, name)
		require.NotContains(t, out, "\x1b")
		for _, text := range want {
			require.Contains(t, out, text, name)
		}
	}

	require.NoError(t, flipBit(88)(n.segment(0)))
	out, err := dump(firstSegment)
	require.ErrorIs(t, err, store.ErrCorrupt)
	require.Contains(t, out, "byte=0 DAMAGED")
	require.Contains(t, out, `body(2)="20"`)

	require.NoError(t, os.WriteFile(n.path("notes"), []byte("hello"), 0o600))
	_, err = dump("notes")
	require.ErrorIs(t, err, store.ErrUnknownFile)
}

// FuzzDamagedFile puts any bytes in place of a derived file: Dump must survive
// them, and so must the messages.
func FuzzDamagedFile(f *testing.F) {
	names := []string{firstQueueFile, "index/00000000000000000000", "cursor", firstSumsFile, "scrub"}
	seed := newNode(f)
	seed.fill(0, 6)
	checkpoint := seed.stop()
	for i, name := range append(names, firstSegment) {
		f.Add(uint8(i), []byte(seed.files(".")[name]))
	}
	f.Fuzz(func(t *testing.T, which uint8, data []byte) {
		dir := t.TempDir()
		require.NoError(t, os.CopyFS(dir, os.DirFS(seed.options.Dir)))
		path := filepath.Join(dir, filepath.FromSlash(names[int(which)%len(names)]))
		require.NoError(t, os.WriteFile(path, data, 0o600))
		_ = store.Dump(io.Discard, path)
		n := openNode(t, dir, checkpoint)
		require.NoError(t, n.Scrub(1<<20))
		n.requireFilled(0, 6)
	})
}
