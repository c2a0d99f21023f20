package fsm

import (
	"fmt"

	"github.com/raftmq/raftmq/internal/codec"
)

func init() { defineCommand[RaiseLevel](60, level1) }

// The feature levels. Every command, table and added field names the one that introduces it. Below
// that level a group neither accepts nor writes it, and its commands do what they did, so that the
// release before can share the group and can come back.
const (
	level1 = 1
	level2 = 2
)

// Level is the highest feature level that this binary supports.
const Level = 2

// ErrLevelTooLow refuses a command that the group's feature level does not have.
var ErrLevelTooLow = refusal(60, "this needs a higher feature level than the cluster has; "+
	"run the new raftmq on every node, then `raftmq cluster upgrade`")

// levelTable holds the feature level in force, less one, so that an empty group is at level 1.
type levelTable struct{ raised int }

func (t *levelTable) Fields(c *codec.Coder) { codec.Int(c, &t.raised) }

func (t *levelTable) current() int { return 1 + t.raised }

// at reports whether a feature level is in force.
func (s *state) at(level int) bool { return s.level.current() >= level }

// A converter is a table whose rows must change when a feature level comes into force.
type converter interface{ convert(s *state, level int) }

// RaiseLevel puts a feature level in force. A level never falls.
type RaiseLevel struct{ To int }

// Fields implements codec.Value.
func (r *RaiseLevel) Fields(c *codec.Coder) { codec.Int(c, &r.To) }

func (r *RaiseLevel) apply(s *state) (codec.Value, error) {
	if err := CheckLevel(r.To); err != nil {
		return nil, err
	}
	for !s.at(r.To) {
		s.level.raised++
		eachTable(s, func(table converter) { table.convert(s, s.level.current()) })
	}
	return nil, nil
}

// CheckLevel fails for a feature level that this binary does not support.
func CheckLevel(level int) error {
	if level > Level {
		return fmt.Errorf("the cluster is at feature level %d and this raftmq supports up to %d; run a newer one on this node", level, Level)
	}
	return nil
}

// Level returns the feature level in force in this group.
func (v *view) Level() int {
	v.tables.RLock()
	defer v.tables.RUnlock()
	return v.state.level.current()
}

// Accepts reports whether the level in force has a command.
func (v *view) Accepts(command Command) bool { return LevelOf(Encode(command)) <= v.Level() }
