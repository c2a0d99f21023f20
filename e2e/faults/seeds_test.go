//go:build heavy

package faults

import "testing"

// These run one after another, since each keeps a core busy.
func TestSeedsOnThreeNodesFindNothing(t *testing.T) {
	t.Parallel()
	for _, seed := range []string{"1", "2"} {
		t.Run("seed "+seed, func(t *testing.T) { requireCleanSeed(t, seed, "3") })
	}
}
