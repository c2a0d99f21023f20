package remoting

import (
	"cmp"
	"fmt"
	"math"
	"net/netip"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/lookup"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/store"
	"github.com/raftmq/raftmq/transport"
)

// Limits of the answer to a query, which must fit in a frame of 16 MiB. Its first match is taken
// whatever its size.
const (
	maxQueryMessages = 1024
	maxQueryBytes    = 15 << 20
)

func serveLookups(b *Server) {
	b.brokerRequests.inOrder(protocol.ViewMessage, byHandler, func(c *call) { c.detach(func() { viewMessage(c) }) })
	b.brokerRequests.inOrder(protocol.QueryMessage, subscribes, func(c *call) { c.detach(func() { queryMessages(c) }) })
}

func viewMessage(c *call) {
	offset := store.LogOffset(c.int64("offset"))
	var found lookup.Found
	err := cmp.Or(c.invalid, c.group.RefreshQueues(c.ctx))
	if err == nil {
		found, err = lookup.ByOffset(c.ctx, c.group, offset)
	}
	if err != nil {
		c.answer(nil, err)
		return
	}
	c.show(new(transport.Command), []lookup.Found{found}, func(m *record.Message) error {
		if err := c.mayView(m.Topic, offset); err != nil || found.State == lookup.Queued || c.caller.SeesUnqueued(m.Topic) {
			return err
		}
		return core.Forbidden.Errorf("the message at offset %d is in no queue, so user %q also needs the right pub on its topic", offset, c.caller.User.Name)
	})
}

func (c *call) mayView(topic string, offset store.LogOffset) error {
	if c.caller.MayUseTopic(topic, fsm.Subscribe) != nil { // whose remark would name the topic
		return core.Forbidden.Errorf("user %q lacks the right sub on the topic of the message at offset %d", c.caller.User.Name, offset)
	}
	if named := c.Fields.Get("topic"); named != "" && named != topic {
		return core.Failed.Errorf("the message at offset %d is not in topic %.127q", offset, named)
	}
	return nil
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
	var all []lookup.Found
	err := cmp.Or(c.invalid, c.group.RefreshQueues(c.ctx))
	if err == nil {
		all, err = c.search(query, wanted+1)
	}
	if err != nil {
		c.answer(nil, err)
		return
	}
	response := new(transport.Command)
	response.Fields.AddInt("indexLastUpdateTimestamp", c.group.Tables().Now())
	response.Fields.AddInt("indexLastUpdatePhyoffset", int64(c.group.Tables().ConfirmOffset()))
	if shown := fitting(all[:min(len(all), wanted)]); len(shown) < len(all) {
		all, response.Remark = shown, fmt.Sprintf("more messages match than these %d, the newest; set an earlier end to get the others", len(shown))
	}
	c.show(response, all, func(m *record.Message) error {
		if own := m.Properties.Get(record.PropUniqueKey); query.Unique && own != query.Key { // or the client would drop it
			m.Properties = m.Properties.With(record.PropOwnUniqueKey, own).With(record.PropUniqueKey, query.Key)
		}
		return nil
	})
}

// search takes a key that no message has for a unique key, and that in turn for an offset id, which is
// how tools ask when the host in the id does not answer.
func (c *call) search(query store.Query, limit int) ([]lookup.Found, error) {
	unqueued := c.caller.SeesUnqueued(query.Topic)
	all, err := lookup.ByKey(c.ctx, c.group, query, unqueued, limit)
	switch {
	case err != nil || len(all) > 0:
		return all, err
	case !query.Unique:
		query.Unique = true
		return c.search(query, limit)
	}
	if all, err = lookup.ByOffsetID(c.ctx, c.group, c.broker.Routes.ServedAt, query.Topic, query.Key, unqueued); err == nil && len(all) == 0 {
		err = core.NotFound.Errorf("no message of %q has that key in that time", query.Topic)
	}
	return all, err
}

// fitting returns as many messages, from the first on, as one answer takes.
func fitting(all []lookup.Found) []lookup.Found {
	size := 0
	for i, found := range all {
		if size += found.Size; size > maxQueryBytes && i > 0 {
			return all[:i]
		}
	}
	return all
}

// show answers with messages, each of which prepare may change or refuse. It reads them only once
// the client is ready for the answer, so that one that never reads pins no bodies.
func (c *call) show(response *transport.Command, all []lookup.Found, prepare func(*record.Message) error) {
	master, size := c.broker.Routes.MasterHost(c.group, c.listener, c.storeHost), 0
	for _, found := range all {
		size += found.Size
	}
	c.replyLazily(size, func() {
		grant, err := c.broker.Core.Admit(c.ctx, core.Reading, size)
		defer grant.Release()
		if err == nil {
			response.Body, err = present(all, size, master, prepare)
		}
		c.answer(response, err)
	})
}

// present encodes messages so that RocketMQ's tools read them right. Those take a message for consumed
// once a group's offset has passed its own, so one that is in no queue gets an offset that none passes.
func present(all []lookup.Found, size int, master netip.AddrPort, prepare func(*record.Message) error) ([]byte, error) {
	body := make([]byte, 0, size)
	for _, found := range all {
		r, err := found.Record()
		if err != nil {
			return nil, err
		} else if r == nil {
			continue
		}
		m, queueOffset := r.Message(), r.QueueOffset()
		m.StoreHost, m.Properties = master, m.Properties.Without(record.PropState)
		if found.State != lookup.Queued {
			m.Properties, queueOffset = m.Properties.With(record.PropState, string(found.State)), math.MaxInt64
		}
		if err := prepare(&m); err != nil {
			return nil, err
		}
		body = appendStamped(body, &m, queueOffset, int64(found.ID), r.StoreTime())
	}
	if len(body) == 0 {
		return nil, core.NotFound.Errorf("the message has just expired")
	}
	return body, nil
}
