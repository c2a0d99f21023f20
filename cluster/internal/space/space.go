// Package space watches the disk that holds a node's data directory. Raft cannot refuse an entry
// that it has no space for, so a node says that it is full well before it is.
package space

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/raftmq/raftmq/cluster/internal/replica"
	"github.com/raftmq/raftmq/internal/loop"
	"github.com/raftmq/raftmq/internal/metronome"
)

const (
	maxBallastBytes = 64 << 20
	// Within nearBytes of the reserve a tick's writes could overrun it, so the disk is measured
	// after writes too, at most once in nearInterval.
	nearBytes    = 1 << 30
	nearInterval = 5 * time.Millisecond
	// unknownVolume stands in for the size of a disk that cannot be measured.
	unknownVolume = 1 << 50

	// countedBytes is the size from which a command counts against the space that is left.
	countedBytes = 4 << 10
	// unknownLingers is how long a command still counts after its proposer has given up on it.
	unknownLingers = 5 * time.Second
)

// Dir is the data directory. Its ballast is a file that can be removed to get space in an emergency.
type Dir interface {
	Space() (free, size int64, err error)
	KeepBallast(bytes int64) error
	DropBallast() error
}

// Monitor knows how much space the disk has and, through the Watchdog that the replicas share, whether it hangs.
type Monitor struct {
	replica.Watchdog
	dir   Dir
	sizes Sizes
	log   *slog.Logger

	volume, free      atomic.Int64
	near, short, full atomic.Bool
	written           loop.Signal
	proposed          atomic.Int64
	lag               lag
}

// NewMonitor must come before the node writes anything, since it may have to give up its ballast to start.
func NewMonitor(dir Dir, sizes Sizes, log *slog.Logger) *Monitor {
	m := &Monitor{dir: dir, sizes: sizes, log: log, written: loop.NewSignal()}
	free, size, err := dir.Space()
	if err != nil {
		free, size = unknownVolume, unknownVolume
	}
	m.free.Store(free)
	m.volume.Store(size)
	if free < m.Reserve()/4 {
		_ = dir.DropBallast() // measure tries again, and reports
	}
	return m
}

// Start measures the disk now and from then on. unapplied returns the bytes that the Raft logs have
// yet to add to the CommitLogs, and onFull hears of each change of Full.
func (m *Monitor) Start(loops *loop.Runner, unapplied func() int64, onFull func(bool)) {
	var trouble loop.Notice
	check := func() {
		trouble.Report(m.log, slog.LevelWarn, "cannot guard against a full disk", m.measure(unapplied, onFull))
	}
	check()
	loops.Go(func(ctx context.Context) {
		for {
			select {
			case <-m.written:
				time.Sleep(nearInterval)
			case <-metronome.Next(loop.Tick):
			case <-ctx.Done():
				return
			}
			check()
		}
	})
}

func (m *Monitor) measure(unapplied func() int64, onFull func(bool)) error {
	free, size, err := m.Usage()
	if err != nil {
		return err
	}
	// A volume may be enlarged. One that shares a pool seems to shrink as the pool fills.
	m.volume.Store(max(size, m.volume.Load()))
	free = max(free-unapplied(), 0)
	m.free.Store(free)
	reserve := m.Reserve()
	m.near.Store(free-reserve < nearBytes)
	m.short.Store(free-reserve < reserve)
	ballast := min(reserve/8, maxBallastBytes)
	ample := free-reserve >= 2*ballast // so that neither the ballast nor the next send makes it full again
	if full := free < reserve || m.Full() && !ample; full != m.Full() {
		m.setFull(full)
		onFull(full)
	}
	switch {
	case free < reserve/4:
		return m.dir.DropBallast()
	case ample:
		return m.dir.KeepBallast(ballast)
	}
	return nil
}

func (m *Monitor) setFull(full bool) {
	m.KeepFollowing(false)
	m.full.Store(full)
	if full {
		m.log.Error("the disk is nearly full, so this node takes no more messages", "free", formatBytes(m.Free()),
			"min_free_disk", formatBytes(m.Reserve()), "volume", formatBytes(m.volume.Load()))
	} else {
		m.log.Info("the disk has room again", "free", formatBytes(m.Free()))
	}
}

// Usage asks the disk for its free space and its size.
func (m *Monitor) Usage() (free, size int64, err error) { return m.dir.Space() }

// Free returns the free space as last measured, less what the Raft logs have yet to add.
func (m *Monitor) Free() int64 { return m.free.Load() }

// Size returns the volume's.
func (m *Monitor) Size() int64 { return m.volume.Load() }

// Full reports whether the free space is below the reserve, or has not yet risen well above it again.
func (m *Monitor) Full() bool { return m.full.Load() }

// Short implements replica.Disk.
func (m *Monitor) Short() bool { return m.short.Load() }

// Wrote implements replica.Disk.
func (m *Monitor) Wrote() {
	if m.near.Load() {
		m.written.Notify()
	}
}

// Proposed returns the bytes of this node's large commands that have no outcome yet.
func (m *Monitor) Proposed() int64 { return m.proposed.Load() }

// Count has a command count as Proposed until the returned function, which wraps done, hears its outcome.
func (m *Monitor) Count(command []byte, done func([]byte, error)) func([]byte, error) {
	size := int64(len(command))
	if size < countedBytes {
		return done
	}
	m.proposed.Add(size)
	return func(result []byte, err error) {
		if errors.Is(err, replica.ErrUnknown) {
			time.AfterFunc(unknownLingers, func() { m.proposed.Add(-size) })
		} else {
			m.proposed.Add(-size)
		}
		done(result, err)
	}
}

// Shortfall returns how many bytes would have to be freed to be half a reserve above the reserve, which
// is above where Full ends. A node without a reserve is never full, and must still be relieved before
// its last block goes.
func (m *Monitor) Shortfall() (int64, error) {
	free, _, err := m.Usage()
	return max(m.Reserve()-free+cmp.Or(m.Reserve(), fitReserve(m.volume.Load()))/2, 0), err
}
