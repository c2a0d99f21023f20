package replica

import (
	"errors"

	"github.com/raftmq/raftmq/cluster/internal/link"
)

// Disk tells a replica how much room its disk has. No method may block.
type Disk interface {
	// Short reports whether the Raft log should take as little as it can.
	Short() bool
	// Closed reports whether a follower must take nothing more from its leader. It goes on answering
	// heartbeats, voting and forwarding proposals.
	Closed() bool
	// Wrote is told of each write of entries, or of records during a catch-up.
	Wrote()
}

type unlimitedDisk struct{}

func (unlimitedDisk) Short() bool  { return false }
func (unlimitedDisk) Closed() bool { return false }
func (unlimitedDisk) Wrote()       {}

var errDiskClosed = errors.New("the disk is full")

// Unapplied returns about how many bytes the entries in the Raft log have yet to add to the CommitLog.
func (r *Replica) Unapplied() int64 { return r.log.WeightAfter(r.machine.applied.Load()) }

// checkRoom refuses the messages that would have a follower write entries or CommitLog records.
func (r *Replica) checkRoom(kind link.Kind) error {
	switch kind {
	case kindAppend, kindState, kindOffer, kindRecords:
		if r.config.Disk.Closed() {
			return errDiskClosed
		}
	}
	return nil
}
