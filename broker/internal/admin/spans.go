package admin

import (
	"context"
	"slices"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/store"
)

// span is the offsets [from, to) of a queue.
type span struct {
	group    *core.Group
	queue    int32
	from, to store.QueueOffset
}

func size(spans []span) (messages int64) {
	for _, s := range spans {
		messages += int64(s.to - s.from)
	}
	return messages
}

// merger takes the messages of some spans of a topic in the order of their store times.
type merger struct {
	topic  string
	spans  []span // what is left; none is empty
	newest bool
	// ranks orders spans by their next messages, the lowest first.
	ranks map[span]int64
}

func newMerger(topic string, spans []span, newest bool) *merger {
	return &merger{topic, slices.DeleteFunc(slices.Clone(spans), func(s span) bool { return s.from >= s.to }), newest, map[span]int64{}}
}

func (m *merger) empty() bool { return len(m.spans) == 0 }

func (m *merger) next(s span) store.QueueOffset {
	if m.newest {
		return s.to - 1
	}
	return s.from
}

// take returns the next message's offset, and the span that held it.
func (m *merger) take(ctx context.Context) (span, store.QueueOffset, error) {
	best := 0
	for i, s := range m.spans {
		if _, known := m.ranks[s]; !known && len(m.spans) > 1 {
			stored, err := s.group.StoreTimeIn(ctx, m.topic, s.queue, m.next(s))
			if err != nil {
				return s, 0, err
			}
			if m.ranks[s] = stored; m.newest {
				m.ranks[s] = -stored
			}
		}
		if m.ranks[s] < m.ranks[m.spans[best]] {
			best = i
		}
	}
	taken := m.spans[best]
	delete(m.ranks, taken)
	switch {
	case taken.to-taken.from == 1:
		m.spans = slices.Delete(m.spans, best, best+1)
	case m.newest:
		m.spans[best].to--
	default:
		m.spans[best].from++
	}
	return taken, m.next(taken), nil
}

// oldest cuts spans, of which each group has at most one, to their oldest count messages.
func oldest(ctx context.Context, topic string, spans []span, count int64) ([]span, error) {
	if count >= size(spans) {
		return spans, nil
	}
	merged, ends := newMerger(topic, spans, false), map[*core.Group]store.QueueOffset{}
	for range count {
		from, offset, err := merged.take(ctx)
		if err != nil {
			return nil, err
		}
		ends[from.group] = offset + 1
	}
	var cut []span
	for _, s := range spans {
		if s.to = ends[s.group]; s.from < s.to {
			cut = append(cut, s)
		}
	}
	return cut, nil
}
