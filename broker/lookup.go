package broker

import (
	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/store"
	"github.com/raftmq/raftmq/transport"
)

func serveLookups(b *Broker) {
	b.brokerRequests.inOrder(protocol.ViewMessage, byHandler, func(c *call) { c.detach(func() { readLazily(c, viewMessage) }) })
	b.brokerRequests.inOrder(protocol.QueryMessage, subscribes, func(c *call) { c.detach(func() { readLazily(c, queryMessages) }) })
}

// readLazily refreshes the replica, then reads only once the client is ready for the answer, so
// that one that never reads pins no bodies.
func readLazily(c *call, read func(*call) (*transport.Command, error)) {
	if err := c.group.RefreshQueues(c.ctx); err != nil {
		c.answer(nil, err)
		return
	}
	c.replyLazily(func() { c.answer(read(c)) })
}

func viewMessage(c *call) (*transport.Command, error) {
	offset := store.LogOffset(c.int64("offset"))
	if c.invalid != nil {
		return nil, c.invalid
	}
	r, err := c.group.Message(offset)
	if err != nil {
		return nil, err
	}
	if c.caller.MayUseTopic(r.Topic(), fsm.Subscribe) != nil { // whose remark would name the topic
		return nil, core.Forbidden.Errorf("user %q lacks the right sub on the topic of the message at offset %d", c.caller.User.Name, offset)
	}
	if topic := c.Fields.Get("topic"); topic != "" && topic != r.Topic() {
		return nil, core.Failed.Errorf("the message at offset %d is not in topic %.127q", offset, topic)
	}
	return &transport.Command{Body: r}, nil
}

func queryMessages(c *call) (*transport.Command, error) {
	query := store.Query{
		Topic:    c.text("topic"),
		Key:      c.text("key"),
		Unique:   c.isSet("_UNIQUE_KEY_QUERY") || c.Fields.Get("indexType") == "U",
		Begin:    c.int64("beginTimestamp"),
		End:      c.int64("endTimestamp"),
		MaxCount: int(c.int32("maxNum")),
	}
	if index := c.Fields.Get("indexType"); index != "" && index != "K" && index != "U" {
		c.reject("there is no index of type %.10q; query by key or by unique key", index)
	}
	if c.invalid != nil {
		return nil, c.invalid
	}
	records, err := c.group.Query(query)
	if err != nil {
		return nil, err
	}
	response := &transport.Command{}
	for _, r := range records {
		response.Body = append(response.Body, r...)
	}
	response.Fields.AddInt("indexLastUpdateTimestamp", c.group.FSM().Now())
	response.Fields.AddInt("indexLastUpdatePhyoffset", int64(c.group.FSM().ConfirmOffset()))
	return response, nil
}
