package cluster

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/raftmq/raftmq/cluster/internal/gossip"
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
)

// space watches the disk of the data directory. Raft cannot refuse an entry that it has no room
// for, so a node says that it is full well before it is.
type space struct {
	volume, free      atomic.Int64
	near, short, full atomic.Bool
	written           chan struct{}
	trouble           notice

	proposed atomic.Int64 // bytes of large commands that have no outcome yet
	lag      lag
	keepers  sync.Map // *Group to Keeper
}

// Short implements replica.Disk.
func (s *space) Short() bool { return s.short.Load() }

// wrote is told of each write of a Raft log.
func (s *space) wrote() {
	if s.near.Load() {
		select {
		case s.written <- struct{}{}:
		default:
		}
	}
}

// Disk returns the free space and the size of the disk that holds the data directory.
func (n *Node) Disk() (free, size int64, err error) { return n.dir.Space() }

// hasSpaceToRun reports whether the disk could take a group's offset commits for a while.
func (n *Node) hasSpaceToRun() bool {
	free, _, err := n.Disk()
	return err == nil && free >= n.bytesToRun()
}

func (n *Node) bytesToRun() int64 { return max(min(n.Reserve(), 1<<30)/16, 1<<20) }

// sizeUpDisk comes before the node writes anything, since it may have to give up its ballast to start.
func (n *Node) sizeUpDisk() {
	s := &n.space
	s.written = make(chan struct{}, 1)
	free, size, err := n.Disk()
	if err != nil {
		free, size = unknownVolume, unknownVolume
	}
	s.free.Store(free)
	s.volume.Store(size)
	if free < n.Reserve()/4 {
		_ = n.dir.DropBallast() // measureSpace tries again, and reports
	}
}

func (n *Node) watchSpace() {
	for n.life.Err() == nil {
		select {
		case <-n.space.written:
			time.Sleep(nearInterval)
		case <-metronome.Next(tick):
		case <-n.life.Done():
		}
		n.checkSpace()
	}
}

func (n *Node) checkSpace() {
	n.space.trouble.report(n.log, slog.LevelWarn, "cannot guard against a full disk", n.measureSpace())
}

func (n *Node) measureSpace() error {
	s := &n.space
	free, size, err := n.Disk()
	if err != nil {
		return err
	}
	// A volume may be enlarged. One that shares a pool seems to shrink as the pool fills.
	s.volume.Store(max(size, s.volume.Load()))
	for _, g := range n.Groups() {
		free = max(free-g.replica().Unapplied(), 0) // that room is spoken for
	}
	s.free.Store(free)
	reserve := n.Reserve()
	s.near.Store(free-reserve < nearBytes)
	s.short.Store(free-reserve < reserve)
	ballast := min(reserve/8, maxBallastBytes)
	roomy := free-reserve >= 2*ballast // so that neither the ballast nor the next send makes it full again
	was := s.full.Load()
	if full := free < reserve || was && !roomy; full != was {
		n.announceSpace(full, free)
	}
	switch {
	case free < reserve/4:
		return n.dir.DropBallast()
	case roomy:
		return n.dir.KeepBallast(ballast)
	}
	return nil
}

func (n *Node) announceSpace(full bool, free int64) {
	n.space.lag.excused.Store(false)
	n.space.full.Store(full)
	n.gossip.Update(func(card *gossip.Card) { card.Full = full })
	n.stirred.fire()
	if full {
		n.log.Error("the disk is nearly full, so this node takes no more messages", "free", formatBytes(free),
			"min_free_disk", formatBytes(n.Reserve()), "volume", formatBytes(n.space.volume.Load()))
	} else {
		n.log.Info("the disk has room again", "free", formatBytes(free))
	}
}
