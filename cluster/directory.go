package cluster

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/raftmq/raftmq/cluster/internal/replica"
	"github.com/raftmq/raftmq/internal/loop"
)

// metadataIndex is the position of the group that also holds what is cluster-wide.
const metadataIndex = 0

// Directory has the groups that this node has opened. Every node hosts all of them.
type Directory struct {
	*base
	health *Health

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
// or out holds nothing up. An empty replica takes all members for voters. It never waits for the disk.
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

// openListed opens those groups of the roster that are not open yet, and passes each to opened.
func (d *Directory) openListed(opened func(*Group)) error {
	listed := d.roster.Current().Groups
	for index := len(d.All()); index < len(listed); index++ {
		name := listed[index].Name
		g := &Group{base: d.base, health: d.health, index: index, name: name, log: d.log.With("group", name)}
		if err := g.open(); err != nil {
			return fmt.Errorf("open %s: %w", name, err)
		}
		groups := append(slices.Clip(d.All()), g)
		d.opened.Store(&groups)
		opened(g)
		d.loops.AnnounceChange()
	}
	return nil
}

// close closes those groups that are open.
func (d *Directory) close() error {
	return errors.Join(loop.Parallel(d.All(), func(_ int, g *Group) error { return g.close() })...)
}
