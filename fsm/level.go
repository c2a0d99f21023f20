package fsm

import (
	"fmt"

	"github.com/raftmq/raftmq/internal/codec"
)

func init() { register[RaiseLevel](60) }

// Level is the highest feature level that this binary supports. A release that adds a command, or
// changes what one does or what a checkpoint holds, raises it and keeps the old behaviour until the
// group's level has followed.
const Level = 1

// levelTable holds the feature level in force, less one, so that an empty group is at level 1.
type levelTable struct{ raised int }

func (t *levelTable) Fields(c *codec.Coder) { codec.Int(c, &t.raised) }

func (t *levelTable) current() int { return 1 + t.raised }

// RaiseLevel puts a feature level in force. A level never falls.
type RaiseLevel struct{ To int }

// Fields implements codec.Value.
func (r *RaiseLevel) Fields(c *codec.Coder) { codec.Int(c, &r.To) }

func (r *RaiseLevel) apply(s *state) (codec.Value, error) {
	if err := CheckLevel(r.To); err != nil {
		return nil, err
	}
	s.level.raised = max(s.level.current(), r.To) - 1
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
func (f *FSM) Level() int {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.state.level.current()
}
