package fsm

import "github.com/raftmq/raftmq/internal/codec"

// GroupQueue is one queue as one consumer group reads it.
type GroupQueue struct {
	Topic, Group string
	Queue        int32
}

// Fields implements codec.Value.
func (q *GroupQueue) Fields(c *codec.Coder) {
	codec.String(c, &q.Topic)
	codec.String(c, &q.Group)
	codec.Int(c, &q.Queue)
}

// queueTable holds a V by topic, consumer group and queue. A table that embeds it loses its rows
// with their topic or group.
type queueTable[V any] struct {
	rows map[string]map[string]map[int32]V
}

func (t *queueTable[V]) get(q GroupQueue) (V, bool) {
	value, ok := t.rows[q.Topic][q.Group][q.Queue]
	return value, ok
}

func (t *queueTable[V]) set(q GroupQueue, value V) {
	groups := inner(&t.rows, q.Topic)
	inner(&groups, q.Group)[q.Queue] = value
}

func (t *queueTable[V]) remove(q GroupQueue) {
	groups := t.rows[q.Topic]
	if delete(groups[q.Group], q.Queue); len(groups[q.Group]) == 0 {
		if delete(groups, q.Group); len(groups) == 0 {
			delete(t.rows, q.Topic)
		}
	}
}

func (t *queueTable[V]) dropTopic(topic string) { delete(t.rows, topic) }

func (t *queueTable[V]) dropConsumerGroup(group string) { dropGroupFrom(t.rows, group) }

// dropGroupFrom removes a consumer group from rows that are by topic and consumer group.
func dropGroupFrom[V any](rows map[string]map[string]V, group string) {
	for topic, groups := range rows {
		if delete(groups, group); len(groups) == 0 {
			delete(rows, topic)
		}
	}
}

func (t *queueTable[V]) fields(c *codec.Coder, value func(*codec.Coder, *V)) {
	codec.Map(c, &t.rows, codec.String, func(c *codec.Coder, groups *map[string]map[int32]V) {
		codec.Map(c, groups, codec.String, func(c *codec.Coder, queues *map[int32]V) {
			codec.Map(c, queues, codec.Int, value)
		})
	})
}
