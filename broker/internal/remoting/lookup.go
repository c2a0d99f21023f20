package remoting

import (
	"cmp"
	"fmt"
	"math"

	"github.com/raftmq/raftmq/broker/internal/admin"
	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/service"
	"github.com/raftmq/raftmq/store"
	"github.com/raftmq/raftmq/transport"
)

// Limits of the answer to a query, which must fit in a frame of 16 MiB. Its first match is taken
// whatever its size.
const (
	maxQueryMessages = 1024
	maxQueryBytes    = 15 << 20
)

// maxQueueEntries bounds the entries that one request shows.
const maxQueueEntries = 10_000

func viewMessage(c *call) {
	c.detach(func() {
		matches, err := c.FindByOffset(store.LogOffset(c.int64("offset")), c.Fields.Get("topic"))
		if err != nil {
			c.answer(nil, err)
			return
		}
		c.show(new(transport.Command), matches)
	})
}

func decodeQuery(c *call) (query store.Query, wanted int) {
	query = store.Query{
		Topic:  c.text("topic"),
		Key:    c.text("key"),
		Unique: c.isSet("_UNIQUE_KEY_QUERY") || c.Fields.Get("indexType") == "U",
		Begin:  c.int64("beginTimestamp"),
		End:    c.int64("endTimestamp"),
	}
	if query.Unique && query.End == math.MaxInt64 {
		query.Begin = 0 // which the client has guessed: three days ago, or from the key and its own time zone
	}
	if index := c.Fields.Get("indexType"); index != "" && index != "K" && index != "U" {
		c.reject("there is no index of type %.10q; query by key or by unique key", index)
	}
	if wanted = int(c.int32("maxNum")); wanted < 1 {
		c.reject("a query asks for %d messages; ask for at least 1", wanted)
	}
	return query, min(wanted, maxQueryMessages)
}

func queryMessages(c *call) {
	query, wanted := decodeQuery(c)
	c.detach(func() {
		matches, err := c.FindByKey(query, wanted, maxQueryBytes)
		if err != nil {
			c.answer(nil, err)
			return
		}
		response := new(transport.Command)
		response.Fields.AddInt("indexLastUpdateTimestamp", matches.Time)
		response.Fields.AddInt("indexLastUpdatePhyoffset", int64(matches.Offset))
		if matches.CutAt > 0 {
			response.Remark = fmt.Sprintf("more messages match than these %d, the newest; set an earlier end to get the others", matches.CutAt)
		}
		c.show(response, matches)
	})
}

func (c *call) show(response *transport.Command, matches *service.Matches) {
	c.replyLazily(matches.Bytes(), func() error {
		return c.ReadMatches(matches, func(records []byte) {
			response.Body = records
			c.Reply(response)
		})
	})
}

// consumeQueue shows a queue's entries, and what a consumer group wants of them if one is named.
func consumeQueue(c *call, a *admin.Admin) (*transport.Command, error) {
	topic, queue, from, count := c.text("topic"), c.int32("queueId"), store.QueueOffset(c.int64("index")), c.int32("count")
	if count > maxQueueEntries {
		c.reject("count is %d; ask for at most %d entries at a time", count, maxQueueEntries)
	}
	if c.Malformed != nil {
		return nil, c.Malformed
	}
	entries, bounds, err := a.QueueEntries(topic, queue, from, count)
	rows := make([]map[string]int64, len(entries))
	for i, e := range entries {
		rows[i] = map[string]int64{"physicOffset": int64(e.LogOffset), "physicSize": int64(e.Size), "tagsCode": e.TagHash}
	}
	body := map[string]any{"minQueueIndex": bounds.Min, "maxQueueIndex": bounds.Max, "queueData": rows}
	if consumerGroup := c.Fields.Get("consumerGroup"); consumerGroup != "" {
		_, unreached := a.Metadata()
		err = cmp.Or(err, core.CheckGroupName(consumerGroup), unreached)
		if subscription, ok := a.Subscriptions(consumerGroup)[topic]; ok {
			body["subscriptionData"] = subscription
		} else {
			body["filterData"] = fmt.Sprintf("no member of %q subscribes to this topic", consumerGroup)
		}
	}
	return withJSON(body, err)
}
