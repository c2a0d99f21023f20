package admin

import (
	"context"
	"slices"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/store"
)

// span is the offsets [from, to) of a queue.
type span struct {
	group    *core.Broker
	queue    int32
	from, to store.QueueOffset
}

func size(spans []span) (messages int64) {
	for _, s := range spans {
		messages += int64(s.to - s.from)
	}
	return messages
}

// queueOffset is where a message is queued in a group.
type queueOffset struct {
	Topic  string
	Queue  int32
	Offset store.QueueOffset
}

// await refreshes a replica that is behind the one on which the offset was found.
func (at queueOffset) await(ctx context.Context, g *core.Group) error {
	if at.Offset < g.Store().Bounds(at.Topic, at.Queue).Dispatched {
		return nil
	}
	return g.RefreshQueues(ctx)
}

func readStoreTime(ctx context.Context, g *core.Group, at queueOffset) (int64, error) {
	if err := at.await(ctx, g); err != nil {
		return 0, err
	}
	return g.StoreTimeIn(ctx, at.Topic, at.Queue, at.Offset)
}

// merger takes the messages of some spans of a topic in the order of their store times.
type merger struct {
	admin  *Admin
	topic  string
	spans  []span // what is left; none is empty
	newest bool
	// ranks orders spans by their next messages, the lowest first.
	ranks map[span]int64
}

func (a *Admin) newMerger(topic string, spans []span, newest bool) *merger {
	return &merger{a, topic, slices.DeleteFunc(slices.Clone(spans), func(s span) bool { return s.from >= s.to }), newest, map[span]int64{}}
}

func (m *merger) empty() bool { return len(m.spans) == 0 }

func (m *merger) next(s span) store.QueueOffset {
	if m.newest {
		return s.to - 1
	}
	return s.from
}

// take returns the next message's offset, and the span that held it.
func (m *merger) take() (span, store.QueueOffset, error) {
	best := 0
	for i, s := range m.spans {
		if _, known := m.ranks[s]; !known && len(m.spans) > 1 {
			stored, err := m.admin.services.operations.storeTime.In(m.admin.ctx, s.group, queueOffset{m.topic, s.queue, m.next(s)})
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
func (a *Admin) oldest(topic string, spans []span, count int64) ([]span, error) {
	if count >= size(spans) {
		return spans, nil
	}
	merged, ends := a.newMerger(topic, spans, false), map[*core.Broker]store.QueueOffset{}
	for range count {
		from, offset, err := merged.take()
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
