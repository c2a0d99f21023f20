package chaos

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func apply(seed uint64, names []string, count int) (kinds, details []string) {
	for s := range schedule(seed, names) {
		if kinds, details = append(kinds, s.name), append(details, fmt.Sprint(s.name, s.delay, s.duration, s.random.Uint64(), s.second != nil)); len(kinds) == count {
			break
		}
	}
	return kinds, details
}

func TestASeedFixesAScheduleThatHasEveryFault(t *testing.T) {
	kinds, first := apply(7, FaultNames(), len(faults))
	_, again := apply(7, FaultNames(), len(faults))
	_, other := apply(8, FaultNames(), len(faults))
	require.Equal(t, first, again)
	require.NotEqual(t, first, other)
	require.ElementsMatch(t, FaultNames(), kinds)

	kinds, _ = apply(7, []string{"wipe"}, 2)
	require.Equal(t, []string{"wipe", "wipe"}, kinds)
}

func TestFaultsOverlapOnlyWhereNoDataIsRightlyLost(t *testing.T) {
	steps, overlaps := 0, 0
	for s := range schedule(1, FaultNames()) {
		if s.second != nil {
			overlaps++
			require.NotEqual(t, s.name, s.second.name, "two wrong clocks are a majority")
			require.NotContains(t, []string{"wipe", "flip", "dissent", "resize"}, s.second.name)
			require.NotEqual(t, "kill-all", s.name)
		}
		if steps++; steps == 1000 {
			break
		}
	}
	require.InDelta(t, 290, overlaps, 60)
}
