package cli

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestGarbageStopsGrowingUntilTheHeapIsAsLarge(t *testing.T) {
	for liveMiB, percent := range map[uint64]int{0: 200, 48: 200, 64: 150, 96: 100, 4096: 100} {
		require.Equal(t, percent, gcPercent(liveMiB<<20))
	}
}
