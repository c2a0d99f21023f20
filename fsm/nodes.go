package fsm

import (
	"slices"

	"github.com/raftmq/raftmq/internal/codec"
)

func init() { defineCommand[PutRoster](50, level1) }

// errRosterChanged refuses a change that was based on an outdated Roster.
var errRosterChanged = refusal(50, "another change to the cluster came first; check `raftmq node list` and try again")

// Roster says what a cluster consists of. Version 1 is the founding record, and the first group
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
}

// RosterNode is a member of the cluster.
type RosterNode struct {
	Name    string
	Leaving bool // its servers are being removed from the groups
}

// RosterGroup is one Raft group.
type RosterGroup struct {
	Name     string
	Founders []string // the server ids of its first voters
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
}

// Fields implements codec.Value.
func (n *RosterNode) Fields(c *codec.Coder) {
	codec.String(c, &n.Name)
	codec.Bool(c, &n.Leaving)
}

// Fields implements codec.Value.
func (g *RosterGroup) Fields(c *codec.Coder) {
	codec.String(c, &g.Name)
	codec.Slice(c, &g.Founders, codec.String)
}

// Clone returns a copy whose nodes, tombstones and list of groups may be changed.
func (r Roster) Clone() Roster {
	r.Nodes, r.Removed, r.Groups = slices.Clone(r.Nodes), slices.Clone(r.Removed), slices.Clone(r.Groups)
	return r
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

// PutRoster replaces the roster with its next version. The first change under a cluster id
// always succeeds, as the version before it came from founding or recovery and is in no log.
type PutRoster struct{ Roster }

func (p *PutRoster) apply(s *state) (codec.Value, error) {
	if p.ClusterID == s.roster.ClusterID && p.Version != s.roster.Version+1 {
		return nil, errRosterChanged
	}
	s.roster = p.Roster
	return nil, nil
}

// Roster returns the latest roster in this group's log; the zero Roster if there is none.
func (v MetadataView) Roster() Roster {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.state.roster
}
