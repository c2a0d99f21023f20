package datadir

import (
	"encoding/json"

	"github.com/raftmq/raftmq/cluster/internal/clock"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/internal/disk"
)

// envelope holds the State. Its version is that of the whole directory.
var envelope = disk.Envelope{Version: 1}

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
	// Built counts the groups whose replica was created here once. None is created as a founder again.
	Built int
}

// Fields implements codec.Value.
func (s *State) Fields(c *codec.Coder) {
	codec.String(c, &s.Name)
	codec.String(c, &s.Seed)
	s.Accepted.Fields(c)
	s.Roster.Fields(c)
	codec.Int(c, &s.Built)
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
