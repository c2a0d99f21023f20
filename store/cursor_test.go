package store

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestTheCursorKeepsAMarkOlderThanWriteback(t *testing.T) {
	start := time.Unix(0, 0)
	c := cursor{agingSince: start}
	for second := 1; second < 400; second++ {
		c = c.with(mark{offset: LogOffset(second)}, start.Add(time.Duration(second)*time.Second))
		require.EqualValues(t, second, c.newest())
		require.LessOrEqual(t, len(c.marks), 3)
		if age := second - int(c.marks[0].offset); second > 61 {
			require.GreaterOrEqual(t, age, 58)
			require.LessOrEqual(t, age, 122)
		}
	}
}
