package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/raftmq/raftmq/cluster/internal/clock"
	"github.com/raftmq/raftmq/cluster/internal/datadir"
	"github.com/raftmq/raftmq/cluster/internal/loop"
	"github.com/raftmq/raftmq/cluster/internal/membership"
	"github.com/raftmq/raftmq/cluster/internal/mesh"
	"github.com/raftmq/raftmq/cluster/internal/replica"
	"github.com/raftmq/raftmq/cluster/internal/space"
)

// metadataIndex is the position of the group that also holds what is cluster-wide.
const metadataIndex = 0

// Directory has the groups that this node has opened. Every node hosts all of them.
type Directory struct {
	config  Config
	loops   *loop.Runner
	dir     *datadir.Dir
	space   *space.Monitor
	clock   *clock.Clock
	mesh    *mesh.Mesh
	roster  *membership.Roster
	mayLead func() error

	opened atomic.Pointer[[]*Group]
}

// All returns the groups in order. The list may grow, and must not be changed.
func (d *Directory) All() []*Group {
	if groups := d.opened.Load(); groups != nil {
		return *groups
	}
	return nil
}

// Metadata returns the group that also holds what is cluster-wide: the roster, settings, users and consumer groups.
func (d *Directory) Metadata() *Group { return d.All()[metadataIndex] }

func (d *Directory) at(index int) (*Group, error) {
	if groups := d.All(); index >= 0 && index < len(groups) {
		return groups[index], nil
	}
	return nil, fmt.Errorf("%s has not opened group %d", d.config.Name, index)
}

func (d *Directory) replica(index int) (*replica.Replica, error) {
	g, err := d.at(index)
	if err != nil {
		return nil, err
	}
	return g.replica(), nil
}

func (d *Directory) named(name string) (*Group, error) {
	var names []string
	for _, g := range d.All() {
		if g.name == name {
			return g, nil
		}
		names = append(names, g.name)
	}
	return nil, fmt.Errorf("there is no group %q; the groups are %v", name, names)
}

// listed returns the index of each group in the roster, open or not.
func (d *Directory) listed() (indexes []int) {
	for i := range d.roster.Current().Groups {
		indexes = append(indexes, i)
	}
	return indexes
}

// leaders returns the node that leads each group, or "".
func (d *Directory) leaders() (nodes []string) {
	for _, g := range d.All() {
		leader, _ := g.Leader()
		nodes = append(nodes, leader)
	}
	return nodes
}

// voters returns this node and those that vote in the metadata group, so that a node on its way in
// or out holds nothing up. An empty replica takes all members for voters.
func (d *Directory) voters() []string {
	g := d.Metadata()
	return slices.DeleteFunc(d.roster.Current().Names(), func(name string) bool {
		return name != d.config.Name && len(g.replica().Servers()) > 0 && len(g.votersOn(name)) == 0
	})
}

// unapplied returns about how many bytes the Raft logs have yet to add to the CommitLogs.
func (d *Directory) unapplied() (bytes int64) {
	for _, g := range d.All() {
		bytes += g.replica().Unapplied()
	}
	return bytes
}

// lastStamp returns the latest of the logs' clocks, or zero.
func (d *Directory) lastStamp() (last time.Time) {
	for _, g := range d.All() {
		if stamp := g.FSM().Now(); stamp > max(last.UnixMilli(), 0) {
			last = time.UnixMilli(stamp)
		}
	}
	return last
}

// openListed opens those groups of the roster that are not open yet, and passes each to opened.
func (d *Directory) openListed(opened func(*Group)) error {
	listed := d.roster.Current().Groups
	for index := len(d.All()); index < len(listed); index++ {
		name := listed[index].Name
		g := &Group{index: index, name: name, log: d.config.Logger.With("group", name), loops: d.loops, space: d.space, clock: d.clock, roster: d.roster}
		g.folder = folder{disk: d.config.Host.Disk, dir: d.dir, index: index, log: g.log, config: func() replica.Config { return d.replicaConfig(g) }}
		r, err := g.folder.open()
		if err != nil {
			return fmt.Errorf("open %s: %w", name, err)
		}
		g.current.Store(r)
		groups := append(slices.Clip(d.All()), g)
		d.opened.Store(&groups)
		opened(g)
		d.loops.AnnounceChange()
	}
	return nil
}

func (d *Directory) replicaConfig(g *Group) replica.Config {
	roster := d.roster.Current()
	return replica.Config{
		Volume: d.config.Host.Disk, Dir: d.dir.Group(g.index), Group: g.name, Logger: d.config.Logger, KeyIndex: d.config.KeyIndex,
		OnChange: d.loops.AnnounceChange, MayLead: d.mayLead, Disk: d.space, Watchdog: &d.space.Watchdog, Now: g.stamp,
		SegmentBytes: roster.SegmentBytes, CheckpointBytes: d.space.CheckpointBytes(len(roster.Groups)),
		MaxLogFileBytes: d.space.MaxLogFileBytes(len(roster.Groups)),
		OnSync: func(took time.Duration) {
			d.space.Wrote()
			d.config.OnSync(g.name, took)
		},
		Dial: func(ctx context.Context, target replica.ID) (net.Conn, error) {
			return d.mesh.DialReplica(ctx, g.index, target)
		},
	}
}

// close closes those groups that are open.
func (d *Directory) close() error {
	return errors.Join(loop.Parallel(d.All(), func(_ int, g *Group) error { return g.close() })...)
}
