package fsm

import (
	"slices"

	"github.com/raftmq/raftmq/internal/codec"
)

func init() { defineMetadataCommand[PutRoster](50, level1) }

// ErrRosterChanged refuses a change that was based on an outdated Roster.
var ErrRosterChanged = refusal(50, "another change to the cluster came first; check `raftmq node list` and try again")

// The metadata group's index, and its name, which no other group can have.
const (
	MetadataIndex = -1
	MetadataName  = "_metadata"
)

// Roster says what a cluster consists of. Version 1 is the founding record, and the metadata
// orders every later one. Its slices are shared, so change only a Clone.
type Roster struct {
	ClusterID    string
	Version      uint64
	ClusterName  string
	SegmentBytes int64
	Level        int           // the feature level that every group is to have
	Nodes        []RosterNode  // sorted by name
	Removed      []string      // tombstones: the names of removed nodes, oldest first
	Groups       []RosterGroup // only ever appended to

	// The rest, and each group's Placement, exist from PlacementLevel on.

	// Metadata is the metadata group. Every member follows it, and its holders vote.
	Metadata RosterGroup `json:",omitzero"`
	// Migrating says that the metadata is on its way there from the first group.
	Migrating bool `json:",omitempty"`
	// AllCopies says that the cluster began below PlacementLevel, so that by default every node holds every group.
	AllCopies bool `json:",omitempty"`
	// Paused says that no replica is to move.
	Paused bool `json:",omitempty"`
	// Successor says that the cluster has taken another's place, by a restore or a recovery.
	Successor bool `json:",omitempty"`
}

// PlacementLevel is the feature level from which a group has a Placement, and the metadata a group of its own.
const PlacementLevel = level2

// RosterNode is a member of the cluster.
type RosterNode struct {
	Name    string
	Leaving bool // its replicas are being moved or removed
	// Lingers says that it leaves only once its clients have gone elsewhere.
	Lingers bool   `json:",omitempty"`
	Zone    string `json:",omitempty"`
}

// RosterGroup is one Raft group.
type RosterGroup struct {
	Name      string
	Founders  []string  // the server ids of its first voters
	Placement Placement `json:",omitzero"`
	// Retired says that it is gone. It keeps its name and its index, and so its ports, from any other.
	Retired bool `json:",omitempty"`
}

// Placement says which nodes have a group. A move goes through two steps, in one of which Arriving is set
// and in the other Leaving. One that only adds or only drops a replica takes just that step.
type Placement struct {
	// Holders vote, and serve clients. They are sorted.
	Holders []string
	// Arriving is catching up. Once it votes, it becomes a holder, and Replaces, if set, becomes Leaving.
	Arriving, Replaces string `json:",omitempty"`
	// Leaving serves no more, and keeps its files until the group has committed its removal.
	Leaving string `json:",omitempty"`
	// Reason says why the move was planned.
	Reason string `json:",omitempty"`
}

// Moving reports whether a move is under way.
func (p Placement) Moving() bool { return p.Arriving != "" || p.Leaving != "" }

// Serves reports whether a node is a holder.
func (p Placement) Serves(node string) bool { return slices.Contains(p.Holders, node) }

// Has reports whether a node is to keep a replica.
func (p Placement) Has(node string) bool {
	return p.Serves(node) || node == p.Arriving || node == p.Leaving
}

// Fields implements codec.Value.
func (r *Roster) Fields(c *codec.Coder) {
	codec.String(c, &r.ClusterID)
	codec.Int(c, &r.Version)
	codec.String(c, &r.ClusterName)
	codec.Int(c, &r.SegmentBytes)
	codec.Int(c, &r.Level)
	codec.Slice(c, &r.Nodes, codec.Struct)
	codec.Slice(c, &r.Removed, codec.String)
	codec.Slice(c, &r.Groups, codec.Struct)
	if c.Added(level2, r.Metadata.Name != "" || r.Migrating || r.AllCopies || r.Paused || r.Successor) {
		r.Metadata.Fields(c)
		codec.Bool(c, &r.Migrating)
		codec.Bool(c, &r.AllCopies)
		codec.Bool(c, &r.Paused)
		codec.Bool(c, &r.Successor)
	}
}

// Fields implements codec.Value.
func (n *RosterNode) Fields(c *codec.Coder) {
	codec.String(c, &n.Name)
	codec.Bool(c, &n.Leaving)
	if c.Added(level2, n.Zone != "" || n.Lingers) {
		codec.Bool(c, &n.Lingers)
		codec.String(c, &n.Zone)
	}
}

// Fields implements codec.Value.
func (g *RosterGroup) Fields(c *codec.Coder) {
	codec.String(c, &g.Name)
	codec.Slice(c, &g.Founders, codec.String)
	if p := &g.Placement; c.Added(level2, len(p.Holders) > 0 || g.Retired) {
		codec.Slice(c, &p.Holders, codec.String)
		for _, text := range []*string{&p.Arriving, &p.Replaces, &p.Leaving, &p.Reason} {
			codec.String(c, text)
		}
		codec.Bool(c, &g.Retired)
	}
}

// Clone returns a copy whose nodes, tombstones and list of groups may be changed. A group's holders may only be replaced.
func (r Roster) Clone() Roster {
	r.Nodes, r.Removed, r.Groups = slices.Clone(r.Nodes), slices.Clone(r.Removed), slices.Clone(r.Groups)
	return r
}

// Placed reports whether the groups have a Placement, and the metadata a group.
func (r Roster) Placed() bool { return r.Metadata.Name != "" }

// HasDirectory reports whether the metadata lists every group's topics. Until then every node holds every group.
func (r Roster) HasDirectory() bool { return r.Placed() && !r.Migrating }

// Succeed makes it the roster of a cluster that takes this one's place.
func (r *Roster) Succeed(clusterID string) { r.ClusterID, r.Successor = clusterID, r.Placed() }

// MovesMetadata reports whether the metadata is on its way to a group of its own.
func (r Roster) MovesMetadata() bool { return r.Level >= PlacementLevel && !r.HasDirectory() }

// Group returns the group with an index, which may be MetadataIndex.
func (r *Roster) Group(index int) *RosterGroup {
	if index == MetadataIndex {
		return &r.Metadata
	}
	return &r.Groups[index]
}

// Active returns the indexes of the groups that hold messages and have not been retired.
func (r Roster) Active() (indexes []int) {
	for i := range r.Groups {
		if !r.Groups[i].Retired {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// ServedBy returns the indexes of the groups that a node is a holder of, and of the metadata group.
func (r Roster) ServedBy(node string) []int {
	indexes := slices.DeleteFunc(r.Active(), func(index int) bool { return r.Placed() && !r.Groups[index].Placement.Serves(node) })
	if r.Placed() {
		indexes = append(indexes, MetadataIndex)
	}
	return indexes
}

// Keeps reports whether a member is to have a replica of a group.
func (r Roster) Keeps(node string, index int) bool {
	if index == MetadataIndex {
		return r.Placed()
	}
	return !r.Placed() || r.Groups[index].Placement.Has(node)
}

// PlacementOf returns a group's. Below PlacementLevel every member is a holder.
func (r Roster) PlacementOf(index int) Placement {
	if !r.Placed() {
		return Placement{Holders: r.Names()}
	}
	return r.Group(index).Placement
}

// Node returns the member of that name, or nil.
func (r Roster) Node(name string) *RosterNode {
	if i := slices.IndexFunc(r.Nodes, func(n RosterNode) bool { return n.Name == name }); i >= 0 {
		return &r.Nodes[i]
	}
	return nil
}

// Names returns the members' names, sorted.
func (r Roster) Names() []string {
	names := make([]string, len(r.Nodes))
	for i, node := range r.Nodes {
		names[i] = node.Name
	}
	return names
}

// RosterChanged says that the log has a newer roster.
type RosterChanged struct{}

// PutRoster replaces the roster with its next version. The first change under a cluster id
// always succeeds, as the version before it came from founding or recovery and is in no log.
type PutRoster struct{ Roster }

func (p *PutRoster) apply(s *state) (codec.Value, error) {
	if p.ClusterID == s.roster.ClusterID && p.Version != s.roster.Version+1 {
		return nil, ErrRosterChanged
	}
	s.roster = p.Roster
	s.emit(RosterChanged{})
	for index, group := range p.Groups {
		if group.Retired {
			s.directory.dropGroup(s, index)
		}
	}
	return nil, nil
}

// Roster returns the latest roster in this group's log; the zero Roster if there is none.
func (v MetadataView) Roster() Roster {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.state.roster
}

// GroupsEver counts the groups in that roster, retired ones too. It waits for no disk.
func (v MetadataView) GroupsEver() int {
	v.tables.RLock()
	defer v.tables.RUnlock()
	return len(v.state.roster.Groups)
}
