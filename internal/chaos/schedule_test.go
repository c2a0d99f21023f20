package chaos

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func deal(seed uint64, names []string, count int) (kinds, details []string) {
	for s := range schedule(seed, names) {
		if kinds, details = append(kinds, s.name), append(details, fmt.Sprint(s.name, s.calm, s.hold, s.dice.Uint64())); len(kinds) == count {
			break
		}
	}
	return kinds, details
}

func TestASeedFixesAScheduleThatHasEveryFault(t *testing.T) {
	kinds, first := deal(7, FaultNames(), len(faults))
	_, again := deal(7, FaultNames(), len(faults))
	_, other := deal(8, FaultNames(), len(faults))
	require.Equal(t, first, again)
	require.NotEqual(t, first, other)
	require.ElementsMatch(t, FaultNames(), kinds)

	kinds, _ = deal(7, []string{"wipe"}, 2)
	require.Equal(t, []string{"wipe", "wipe"}, kinds)
}
