package datadir

import (
	"encoding/json"

	"github.com/raftmq/raftmq/cluster/internal/clock"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/internal/disk"
)

// envelope holds the State. Its version is that of the whole directory.
var envelope = disk.Envelope{Version: 2, Oldest: 1}

// State is what a node must remember outside its groups.
type State struct {
	Name string
	// Seed is this node's server id in each group that it helps to found. It goes with the
	// directory, so an emptied node is no founder of anything.
	Seed string
	// Accepted is the founding record that this node has promised to, until it has a Roster.
	Accepted fsm.Roster
	// Roster is the newest one known. Its ClusterID is empty until the node has a cluster.
	Roster fsm.Roster
	// Built counts the groups that this node has had its chance to found, and MetadataBuilt says the same of
	// the metadata group. It creates none as a founder again.
	Built         int
	MetadataBuilt bool
	// Heritage is set from a restore or a recovery onto several nodes until they have founded their cluster.
	Heritage Heritage `json:",omitzero"`
}

// Heritage is what a founder brings of an earlier cluster.
type Heritage struct {
	// Roster is that cluster's, with the new founders as its nodes.
	Roster fsm.Roster
	// BackupTime is that of the backup that it was restored from, in Unix ms, or 0 for a recovery.
	BackupTime int64
	// Logs has the end of each replica here, by its group's index.
	Logs map[int]Log
}

// Log is a replica that has been stopped.
type Log struct {
	Server      string
	Term, Index uint64
}

// Fields implements codec.Value.
func (l *Log) Fields(c *codec.Coder) {
	codec.String(c, &l.Server)
	codec.Int(c, &l.Term)
	codec.Int(c, &l.Index)
}

// Exists reports whether there is one.
func (h Heritage) Exists() bool { return h.Roster.ClusterID != "" }

// HasBuilt reports whether the node has had its chance to found a group.
func (s State) HasBuilt(index int) bool {
	if index == fsm.MetadataIndex {
		return s.MetadataBuilt
	}
	return index < s.Built
}

// NoteBuilt says that the node has had that chance in each group of a roster.
func (s *State) NoteBuilt(roster fsm.Roster) {
	s.Built, s.MetadataBuilt = len(roster.Groups), roster.Placed()
}

// Fields implements codec.Value.
func (s *State) Fields(c *codec.Coder) {
	codec.String(c, &s.Name)
	codec.String(c, &s.Seed)
	s.Accepted.Fields(c)
	s.Roster.Fields(c)
	codec.Int(c, &s.Built)
	if c.Added(2, s.MetadataBuilt || s.Heritage.Exists()) {
		codec.Bool(c, &s.MetadataBuilt)
		s.Heritage.Roster.Fields(c)
		codec.Int(c, &s.Heritage.BackupTime)
		codec.Map(c, &s.Heritage.Logs, codec.Int, codec.Struct)
	}
}

// clockKey is a key of its own in node.db, which a release that does not know it leaves alone.
const clockKey = "clock"

// Clock returns what SaveClock stored last, or the zero Memory.
func (d *Dir) Clock() (m clock.Memory, err error) {
	data, err := d.db.Get(clockKey)
	if data != nil {
		err = json.Unmarshal(data, &m)
	}
	return m, err
}

// SaveClock stores m durably.
func (d *Dir) SaveClock(m clock.Memory) error {
	data, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return d.db.Set(clockKey, data)
}
