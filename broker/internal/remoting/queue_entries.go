package remoting

import (
	"fmt"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/store"
	"github.com/raftmq/raftmq/transport"
)

// maxQueueEntries bounds the entries that one request shows.
const maxQueueEntries = 10_000

// consumeQueue shows a queue's entries, and what a consumer group wants of them if one is named.
func consumeQueue(c *call) (*transport.Command, error) {
	topic, queue, from, count := c.text("topic"), c.int32("queueId"), store.QueueOffset(c.int64("index")), c.int32("count")
	if count > maxQueueEntries {
		c.reject("count is %d; ask for at most %d entries at a time", count, maxQueueEntries)
	}
	bounds, err := queueBounds(c)
	if err != nil {
		return nil, err
	}
	if from < bounds.Min || from >= bounds.Max {
		return nil, core.Invalid.Errorf("queue %d of %q has no entry %d; it holds those from %d up to %d", queue, topic, from, bounds.Min, bounds.Max)
	}
	rows := []map[string]int64{}
	for end := min(from+store.QueueOffset(count), bounds.Max); from < end; {
		entries, err := c.group.Store().Entries(nil, topic, queue, from, int(end-from)) // which may give only some
		if err != nil {
			return nil, err
		} else if len(entries) == 0 {
			break
		}
		for _, e := range entries {
			rows = append(rows, map[string]int64{"physicOffset": int64(e.LogOffset), "physicSize": int64(e.Size), "tagsCode": e.TagHash})
		}
		from += store.QueueOffset(len(entries))
	}
	body := map[string]any{"minQueueIndex": bounds.Min, "maxQueueIndex": bounds.Max, "queueData": rows}
	if consumerGroup := c.Fields.Get("consumerGroup"); consumerGroup != "" {
		if _, err := c.broker.Core.Consumers(c.ctx, consumerGroup); err != nil {
			return nil, err
		}
		if subscription, ok := c.broker.subscriptionTable(consumerGroup)[topic]; ok {
			body["subscriptionData"] = subscription
		} else {
			body["filterData"] = fmt.Sprintf("no member of %q subscribes to this topic", consumerGroup)
		}
	}
	return withJSON(body)
}
