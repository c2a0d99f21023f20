package store

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestTheCursorKeepsAResumePointOlderThanWriteback(t *testing.T) {
	start := time.Unix(0, 0)
	c := cursor{agingSince: start}
	for second := 1; second < 400; second++ {
		c = c.with(resumePoint{offset: LogOffset(second)}, start.Add(time.Duration(second)*time.Second))
		require.EqualValues(t, second, c.newest())
		require.LessOrEqual(t, len(c.points), 3)
		if age := second - int(c.points[0].offset); second > 61 {
			require.GreaterOrEqual(t, age, 58)
			require.LessOrEqual(t, age, 122)
		}
	}
}
