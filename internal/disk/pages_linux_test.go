package disk

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestPagesAreWrittenDirectlyOrElseThroughTheCache(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	file, err := OS{}.OpenFile(path, Create)
	require.NoError(t, err)
	defer func() { require.NoError(t, file.Close()) }()
	w, pages := NewPageWriter(file), NewPages(2*PageBytes)
	defer w.Close()
	if w.direct != nil {
		flags, err := unix.FcntlInt(w.direct.(osFile).Fd(), unix.F_GETFL, 0)
		require.NoError(t, err)
		require.Equal(t, unix.O_DSYNC, flags&unix.O_DSYNC, "without it a write is not durable")
	}
	direct := w.direct
	copy(pages, bytes.Repeat([]byte{1}, len(pages)))
	require.NoError(t, w.Write(pages, 0))
	require.Equal(t, direct, w.direct, "the memory is aligned")

	require.NoError(t, w.Write([]byte{2, 2, 2}, 1), "a write that the filesystem does not take directly")
	copy(pages[1:], []byte{2, 2, 2})
	stored, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, pages, stored)
}
