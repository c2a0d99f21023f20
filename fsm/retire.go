package fsm

import (
	"maps"
	"slices"

	"github.com/raftmq/raftmq/internal/codec"
)

func init() { defineCommand[Retire](3, level2) }

// ErrRetired refuses a topic in a group that has been retired.
var ErrRetired = refusal(4, "the group has been retired; ask for the topic's route again")

type retiredTable bool

func (t *retiredTable) Fields(c *codec.Coder) { codec.Bool(c, (*bool)(t)) }

// Retire deletes the topics of a group that is empty, and has it take no other. Its result is a Retirement.
type Retire struct {
	// Standard are the topics that every group has. Like retries and dead letters, they count only if they hold a message.
	Standard []string
}

// Fields implements codec.Value.
func (r *Retire) Fields(c *codec.Coder) { codec.Slice(c, &r.Standard, codec.String) }

// Retirement says what keeps a group from being retired. It is zero if nothing did.
type Retirement struct {
	// Topic is the first that counts, and Holds says that it holds a message.
	Topic string
	Holds bool
	// Waiting counts the delayed messages and undecided transactions.
	Waiting int
}

// Fields implements codec.Value.
func (r *Retirement) Fields(c *codec.Coder) {
	codec.String(c, &r.Topic)
	codec.Bool(c, &r.Holds)
	codec.Int(c, &r.Waiting)
}

func (r *Retire) apply(s *state) (codec.Value, error) {
	names := slices.Sorted(maps.Keys(s.topics))
	for _, name := range names {
		if holds := s.store.QueuesInUse(name) > 0; holds || !s.topics[name].Leaving && !isDerivedTopic(name) && !slices.Contains(r.Standard, name) {
			return &Retirement{Topic: name, Holds: holds}, nil
		}
	}
	if waiting := s.timers.held.total + s.halves.held.total; waiting > 0 {
		return &Retirement{Waiting: waiting}, nil
	}
	for _, name := range names {
		if _, err := (&DeleteTopic{Name: name}).apply(s); err != nil {
			return nil, err
		}
	}
	s.retired = true
	return &Retirement{}, nil
}

// Retired reports whether the group has been.
func (v GroupView) Retired() bool {
	v.tables.RLock()
	defer v.tables.RUnlock()
	return bool(v.state.retired)
}
