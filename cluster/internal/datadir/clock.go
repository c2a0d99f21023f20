package datadir

import (
	"encoding/json"

	"github.com/raftmq/raftmq/cluster/internal/clock"
)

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
