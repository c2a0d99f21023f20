package assignment

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestStrategiesShareAsClientsDo(t *testing.T) {
	for _, test := range []struct {
		name    string
		members int
		owners  []int
	}{
		{"AVG", 3, []int{0, 0, 0, 1, 1, 1, 2, 2}},
		{"AVG", 3, []int{0, 0, 0, 1, 1, 2, 2}},
		{"AVG", 2, []int{0, 0, 1, 1}},
		{"AVG", 5, []int{0, 1}},
		{"AVG_BY_CIRCLE", 3, []int{0, 1, 2, 0}},
	} {
		for position, owner := range test.owners {
			require.Equal(t, owner, strategies[test.name](position, len(test.owners), test.members), "%v, queue %d", test, position)
		}
	}
}
