package space

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFittedSizesLeaveMostOfAVolumeToMessages(t *testing.T) {
	for volume := int64(200 << 20); volume < 1<<42; volume += volume / 7 {
		for groups := 1; groups <= 16; groups++ {
			reserve := fitReserve(volume)
			logs := fitCheckpoint(volume, groups) * int64(groups) * 3 / 2
			require.Less(t, reserve+min(reserve/8, maxBallastBytes)+logs, volume/3, "%d groups on %d bytes", groups, volume)
			segment := fitSegment(volume, groups, 0)
			require.True(t, segment == MinFittedSegmentBytes || segment*int64(groups) <= volume/32)
		}
	}
	const large = 100 << 30
	require.Equal(t, []int64{1 << 30, 256 << 20, 256 << 20}, []int64{fitReserve(large), fitCheckpoint(large, 3), fitSegment(large, 3, 0)})
	require.EqualValues(t, 32<<20, fitSegment(large, 3, 50<<20))
}

// terabyte is a Dir on a disk of that size, with this many bytes free.
type terabyte int64

func (free terabyte) Space() (int64, int64, error) { return int64(free), 1 << 40, nil }
func (terabyte) KeepBallast(int64) error           { return nil }
func (terabyte) DropBallast() error                { return nil }

func TestANodeWithoutAReserveIsShortBeforeItsDiskIsFull(t *testing.T) {
	for free, short := range map[terabyte]bool{100 << 20: true, 1 << 30: false} {
		shortfall, err := NewMonitor(free, Sizes{}, nil).Shortfall()
		require.NoError(t, err)
		require.Equal(t, short, shortfall > 0)
	}
}
