package space

import (
	"cmp"
	"math"
	"math/bits"

	"github.com/dustin/go-humanize"
)

const (
	// FitReserve as Sizes.MinFree makes the reserve follow the size of the volume.
	FitReserve = -1
	// MinFittedSegmentBytes is the least that a cluster chooses for itself. It holds the largest message.
	MinFittedSegmentBytes = 16 << 20
)

// Sizes are the operator's choices, in bytes, as cluster.Config describes them.
type Sizes struct{ MinFree, Checkpoint, Segment, MaxFittedSegment int64 }

// fitReserve gives a tenth of a volume, and 1 GiB from 10 GiB on. The floor of 32 MiB takes a few of the
// largest messages, each of which is written twice.
func fitReserve(volume int64) int64 {
	return min(max(volume/10, min(32<<20, volume/4)), 1<<30) &^ (1<<20 - 1)
}

// fitCheckpoint keeps all Raft logs with their spares, at 1.5 checkpoints each, under a tenth of a volume.
func fitCheckpoint(volume int64, groups int) int64 {
	return min(max(volume/16/int64(groups), 1<<20), 256<<20)
}

// fitSegment gives a power of two at which one segment of each group, which is what may have expired and
// cannot go yet, is at most a thirty-second of a volume.
func fitSegment(volume int64, groups int, limit int64) int64 {
	share := max(min(volume/32/int64(groups), 256<<20, cmp.Or(limit, math.MaxInt64)), MinFittedSegmentBytes)
	return 1 << (bits.Len64(uint64(share)) - 1)
}

// Reserve returns the free space below which this node is full.
func (m *Monitor) Reserve() int64 {
	if m.sizes.MinFree == FitReserve {
		return fitReserve(m.volume.Load())
	}
	return m.sizes.MinFree
}

// BytesToRun returns the space that takes a group's offset commits for a while.
func (m *Monitor) BytesToRun() int64 { return max(min(m.Reserve(), 1<<30)/16, 1<<20) }

// CanRun asks the disk whether it has BytesToRun.
func (m *Monitor) CanRun() bool {
	free, _, err := m.Usage()
	return err == nil && free >= m.BytesToRun()
}

// CheckpointBytes returns how much each of that many groups applies between checkpoints.
func (m *Monitor) CheckpointBytes(groups int) int64 {
	return cmp.Or(m.sizes.Checkpoint, fitCheckpoint(m.volume.Load(), groups))
}

// MaxLogFileBytes fits the volume whatever the checkpoint size, since a Raft log never gives up its last file.
func (m *Monitor) MaxLogFileBytes(groups int) int64 {
	return fitCheckpoint(m.volume.Load(), groups) / 8
}

// SegmentBytes returns the size that this node would found a cluster with.
func (m *Monitor) SegmentBytes(groups int) int64 {
	return cmp.Or(m.sizes.Segment, fitSegment(m.volume.Load(), max(groups, 1), m.sizes.MaxFittedSegment))
}

// LogSizes logs the sizes in force, with a warning if the cluster's segments are too large for this volume.
func (m *Monitor) LogSizes(segmentBytes int64, groups int) {
	volume := m.volume.Load()
	facts := []any{
		"volume", formatBytes(volume), "min_free_disk", formatBytes(m.Reserve()),
		"segment_size", formatBytes(segmentBytes), "checkpoint_size", formatBytes(m.CheckpointBytes(groups)),
	}
	if open := segmentBytes * int64(groups); open > volume/2 {
		m.log.Warn("the cluster's segments are large for this volume, which expired messages in the open ones may fill; give it "+
			formatBytes(2*open)+" or more", facts...)
	} else {
		m.log.Info("sizes on disk", facts...)
	}
}

func formatBytes(n int64) string { return humanize.IBytes(uint64(n)) }
