package store_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/disk"
	"github.com/raftmq/raftmq/store"
)

func TestOpenCutsBackToTheCheckpoint(t *testing.T) {
	clean := newNode(t)
	clean.fill(0, 30)
	checkpoint := clean.stop()
	tail := int64(checkpoint.ConfirmOffset % segmentBytes)

	for name, injure := range map[string]injury{
		"whole records":          func(string) error { return nil },
		"record cut mid-body":    cutTo(tail + 89),
		"garbage":                overwrite(tail, bytes.Repeat([]byte{0xFF}, 300)),
		"crash within a cutback": cutTo(tail),
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			n.fill(0, 100)
			n.add(message("t", 7, "new queue"))
			n.add(message("new topic", 0, "x"))
			n.commit()
			n.stop()
			require.NoError(t, injure(n.segment(1)))

			n.open(checkpoint)
			n.requireFilled(0, 30)
			require.Equal(t, clean.replicated(), n.replicated())
			require.Empty(t, n.reported())
			n.fill(30, 60)
			n.requireFilled(0, 60)
		})
	}
}

func TestDerivedFilesAreRebuilt(t *testing.T) {
	const run = "index/00000000000000000000"
	for name, c := range map[string]struct {
		path   string
		injure injury
	}{
		"all queues missing":          {"consumequeue", os.RemoveAll},
		"topic missing":               {"consumequeue/t@0", os.RemoveAll},
		"queue file missing":          {firstQueueFile, os.Remove},
		"queue file empty":            {firstQueueFile, cutTo(0)},
		"queue cut mid-entry":         {firstQueueFile, cutTo(210)},
		"zeros in a queue":            {firstQueueFile, overwrite(200, make([]byte, 100))},
		"zeros at a queue's end":      {firstQueueFile, overwrite(900, make([]byte, 100))},
		"entry points past the log":   {firstQueueFile, flipBit(200 + 2)},
		"entry points inside record":  {firstQueueFile, flipBit(200 + 7)},
		"entry points at its partner": {firstQueueFile, overwrite(0, []byte{0, 0, 0, 0, 0, 0, 0, byte(len(message("t", 0, "0")))})},
		"wrong size":                  {firstQueueFile, flipBit(200 + 11)},
		"wrong tag hash":              {firstQueueFile, flipBit(200 + 19)},
		"short with a bad last entry": {firstQueueFile, func(path string) error { _ = flipBit(200 + 6)(path); return cutTo(220)(path) }},
		"index missing":               {"index", os.RemoveAll},
		"first run missing":           {run, os.Remove},
		"run cut short":               {run, cutTo(100)},
		"run zeroed":                  {run, overwrite(0, make([]byte, 2000))},
		"run's entries zeroed":        {run, overwrite(100, make([]byte, 2000))},
	} {
		for _, when := range []string{"stopped", "running"} {
			t.Run(name+" while "+when, func(t *testing.T) {
				n := newNode(t)
				n.fill(0, 50)
				n.open(n.stop())
				n.fill(50, 100)
				checkpoint := n.stop()
				want := n.replicated()
				if when == "running" {
					n.open(checkpoint)
				}
				require.NoError(t, c.injure(n.path(filepath.FromSlash(c.path))))
				if when == "stopped" {
					n.open(checkpoint)
				}
				n.requireFilled(0, 100)
				n.stop()
				require.Equal(t, want, n.replicated())
				require.Empty(t, n.reported())
			})
		}
	}
}

func TestADamagedCursorIsIgnored(t *testing.T) {
	n := newNode(t)
	n.fill(0, 50)
	checkpoint := n.stop()
	require.NoError(t, flipBit(16)(n.path("cursor")))
	require.NoError(t, cutTo(100)(n.path(filepath.FromSlash(firstQueueFile))))
	n.open(checkpoint)
	n.requireFilled(0, 50)
}

func TestRestartReadsOnlyWhatFollowsTheCursor(t *testing.T) {
	fsys := new(countingFS)
	n := newNode(t, withFS(fsys))
	n.add(message("quiet", 0, "early"))
	n.fill(0, 1100)
	require.Greater(t, n.ConfirmOffset(), store.LogOffset(40*segmentBytes))
	n.open(n.stop())
	n.add(message("quiet", 0, "late"))
	n.commit()
	checkpoint := n.stop()

	// The newest entry never reached the disk, and the one before is 40 segments back.
	require.NoError(t, cutTo(20)(n.path("consumequeue", "quiet@0", "0", disk.Name(0))))
	fsys.maps.Store(0)
	n.open(checkpoint)
	require.Equal(t, []string{"early", "late"}, n.bodies("quiet", 0))
	require.LessOrEqual(t, fsys.maps.Load(), int64(3))
}

func TestTheCursorAndIndexAreSavedWithoutAClose(t *testing.T) {
	t.Parallel()
	n := newNode(t, withSegments(64<<20))
	r := message("t", 0, strings.Repeat("x", 1<<20))
	for range 260 {
		n.add(r)
	}
	n.commit()
	require.Eventually(t, func() bool { _, err := os.Stat(n.path("cursor")); return err == nil }, patience, tick)
	require.Len(t, n.files("index"), 1)
}

func TestOpenRefusesAnotherFormat(t *testing.T) {
	n := newNode(t)
	n.fill(0, 10)
	checkpoint := n.stop()
	before := n.replicated()
	refused := func(options store.Options, reason string) {
		_, err := store.Open(options, store.Checkpoint{})
		require.ErrorContains(t, err, reason)
		require.Equal(t, before, n.replicated())
	}

	options := n.options
	options.SegmentBytes = 8192
	refused(options, "segments of 4096 bytes, which cannot change to 8192")
	options.SegmentBytes = 100
	refused(options, "outside 4096 to")

	newer := disk.Envelope{Magic: "raftmq store", Version: 2}.Wrap(nil)
	require.NoError(t, os.WriteFile(n.path("format"), newer, 0o600))
	refused(n.options, "format version 2")
	require.NoError(t, os.WriteFile(n.path("format"), []byte(strings.Repeat("?", 30)), 0o600))
	refused(n.options, "delete it")

	require.NoError(t, os.Remove(n.path("format")))
	n.open(checkpoint)
	n.requireFilled(0, 10)
}
