package fsm

import (
	"bytes"

	"pgregory.net/rapid"

	"github.com/raftmq/raftmq/internal/record"
)

// Names are few, so that drawn commands meet each other.
var (
	testTopics  = []string{"orders", "Orders", "%RETRY%a|b"}
	testGroups  = []string{"a", "b"}
	testClients = []string{"c1", "c2"}
)

const testQueues = 3

func drawTopic(t *rapid.T) string  { return rapid.SampledFrom(testTopics).Draw(t, "topic") }
func drawGroup(t *rapid.T) string  { return rapid.SampledFrom(testGroups).Draw(t, "group") }
func drawClient(t *rapid.T) string { return rapid.SampledFrom(testClients).Draw(t, "client") }
func drawQueue(t *rapid.T) int32   { return rapid.Int32Range(0, testQueues-1).Draw(t, "queue") }

func drawGroupQueue(t *rapid.T) ConsumerGroupQueue {
	return ConsumerGroupQueue{Topic: drawTopic(t), ConsumerGroup: drawGroup(t), Queue: drawQueue(t)}
}

// drawMessage draws sizes that make segments roll.
func drawMessage(t *rapid.T) record.Message {
	return record.Message{
		Topic: drawTopic(t), QueueID: drawQueue(t),
		Body: bytes.Repeat([]byte{rapid.Byte().Draw(t, "fill")}, rapid.SampledFrom([]int{1, 100, 9000, 30_000}).Draw(t, "size")),
		Properties: record.Properties("").
			With(record.PropTags, rapid.SampledFrom([]string{"a", "订单"}).Draw(t, "tag")).
			With(record.PropUniqueKey, rapid.SampledFrom([]string{"k1", "k2", "k3"}).Draw(t, "key")),
	}
}
