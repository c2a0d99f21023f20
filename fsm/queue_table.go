package fsm

import "github.com/raftmq/raftmq/internal/codec"

// ConsumerGroupQueue is one queue as one consumer group reads it.
type ConsumerGroupQueue struct {
	Topic, ConsumerGroup string
	Queue                int32
}

// Fields implements codec.Value.
func (q *ConsumerGroupQueue) Fields(c *codec.Coder) {
	codec.String(c, &q.Topic)
	codec.String(c, &q.ConsumerGroup)
	codec.Int(c, &q.Queue)
}

// queueTable holds a V by topic, consumer group and queue. A table that embeds it loses its rows
// with their topic or group.
type queueTable[V any] struct {
	rows map[string]map[string]map[int32]V
}

func (t *queueTable[V]) get(q ConsumerGroupQueue) (V, bool) {
	value, ok := t.rows[q.Topic][q.ConsumerGroup][q.Queue]
	return value, ok
}

func (t *queueTable[V]) set(q ConsumerGroupQueue, value V) {
	groups := inner(&t.rows, q.Topic)
	inner(&groups, q.ConsumerGroup)[q.Queue] = value
}

func (t *queueTable[V]) remove(q ConsumerGroupQueue) {
	groups := t.rows[q.Topic]
	if delete(groups[q.ConsumerGroup], q.Queue); len(groups[q.ConsumerGroup]) == 0 {
		if delete(groups, q.ConsumerGroup); len(groups) == 0 {
			delete(t.rows, q.Topic)
		}
	}
}

func (t *queueTable[V]) dropTopic(topic string) { delete(t.rows, topic) }

func (t *queueTable[V]) dropConsumerGroup(consumerGroup string) { dropGroupFrom(t.rows, consumerGroup) }

// dropGroupFrom removes a consumer group from rows that are by topic and consumer group.
func dropGroupFrom[V any](rows map[string]map[string]V, consumerGroup string) {
	for topic, groups := range rows {
		if delete(groups, consumerGroup); len(groups) == 0 {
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
