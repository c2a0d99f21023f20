package cluster

import (
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/dustin/go-humanize"

	"github.com/raftmq/raftmq/cluster/internal/gossip"
)

const maxBallastBytes = 64 << 20

// space watches the disk of the data directory. Raft cannot refuse an entry that it has no room
// for, so a node says that it is full well before it is.
type space struct {
	full    atomic.Bool
	trouble notice
}

// CheckRoom returns why no message should be added now, or nil. Every node stores every message, so the
// fullest running node decides.
func (n *Node) CheckRoom() error { return n.view.Load().noRoom }

// Disk returns the free space and the size of the disk that holds the data directory.
func (n *Node) Disk() (free, size int64, err error) { return n.dir.Space() }

func noRoom(peers []Peer) error {
	if at := slices.IndexFunc(peers, func(p Peer) bool { return p.Full }); at >= 0 {
		return fmt.Errorf("the disk of node %s is nearly full (--min-free-disk); free some space there or shorten the retention, and sending resumes", peers[at].Name)
	}
	return nil
}

// hasSpaceToRun reports whether the disk could take a group's offset commits for a while.
func (n *Node) hasSpaceToRun() bool {
	free, _, err := n.Disk()
	return err == nil && free >= max(n.config.MinFreeBytes/16, 1<<20)
}

func (n *Node) watchSpace() {
	n.space.trouble.report(n.log, slog.LevelWarn, "cannot guard against a full disk", n.measureSpace())
}

func (n *Node) measureSpace() error {
	free, _, err := n.Disk()
	if err != nil {
		return err
	}
	reserve := n.config.MinFreeBytes
	ballast := min(reserve/8, maxBallastBytes)
	roomy := free >= reserve+2*ballast // so that neither the ballast nor the next send makes it full again
	switch {
	case free < reserve/4:
		err = n.dir.DropBallast()
	case roomy:
		err = n.dir.KeepBallast(ballast)
	}
	was := n.space.full.Load()
	if full := free < reserve || was && !roomy; full != was {
		n.announceSpace(full, free)
	}
	return err
}

func (n *Node) announceSpace(full bool, free int64) {
	if full {
		n.log.Error("the disk is nearly full, so the cluster refuses sends", "free", humanize.IBytes(uint64(free)),
			"min_free_disk", humanize.IBytes(uint64(n.config.MinFreeBytes)))
	} else {
		n.log.Info("the disk has room again", "free", humanize.IBytes(uint64(free)))
	}
	n.space.full.Store(full)
	n.gossip.Update(func(card *gossip.Card) { card.Full = full })
	n.stirred.fire()
}
