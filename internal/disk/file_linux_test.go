package disk

import (
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAllocateTakesBlocksAndNotOnlyASize(t *testing.T) {
	path := filepath.Join(t.TempDir(), "ballast")
	for _, bytes := range []int64{1 << 20, 64 << 10} {
		require.NoError(t, OS{}.Allocate(path, bytes))
		var info syscall.Stat_t
		require.NoError(t, syscall.Stat(path, &info))
		require.Equal(t, bytes, info.Size)
		require.GreaterOrEqual(t, info.Blocks*512, bytes)
	}
}
