package cluster

import (
	"cmp"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/raftmq/raftmq/cluster/internal/clock"
	"github.com/raftmq/raftmq/internal/disk"
	"github.com/raftmq/raftmq/internal/network"
)

// Host is the machine that a node runs on. A field that is nil means the real one; a simulation sets them all.
type Host struct {
	Network network.Network
	// Disk holds the data directory.
	Disk disk.Volume
	// Gossip carries memberlist's packets and streams. It serves one run of the node.
	Gossip memberlist.Transport
	// Clock reads the system clock, and a monotonic one.
	Clock func() (system time.Time, monotonic time.Duration)
}

func (h Host) complete() Host {
	h.Network = cmp.Or[network.Network](h.Network, network.TCP{})
	h.Disk = cmp.Or[disk.Volume](h.Disk, disk.OS{})
	if h.Clock == nil {
		h.Clock = clock.System()
	}
	return h
}
