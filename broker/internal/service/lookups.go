package service

import (
	"math"
	"net/netip"

	"github.com/raftmq/raftmq/broker/internal/access"
	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/lookup"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/store"
)

// Matches are the messages that a lookup found, newest first. They hold no bodies.
type Matches struct {
	// CutAt, unless 0, is how many they are, and says that more messages match.
	CutAt int
	// Time and Offset say how far the replica had come.
	Time   int64
	Offset store.LogOffset

	found  []lookup.Found
	master netip.AddrPort
	// prepare may change or refuse a message that has been read.
	prepare func(*record.Message) error
}

func (c *Call) matches(found []lookup.Found, prepare func(*record.Message) error) *Matches {
	return &Matches{Time: c.group.Tables().Now(), Offset: c.group.Tables().ConfirmOffset(), found: found, master: c.masterHost(), prepare: prepare}
}

// cut keeps up to limit messages and maxBytes, and the first whatever its size.
func (m *Matches) cut(limit, maxBytes int) *Matches {
	size := 0
	for i, found := range m.found {
		if size += found.Size; i == limit || size > maxBytes && i > 0 {
			m.found, m.CutAt = m.found[:i], i
			break
		}
	}
	return m
}

// Bytes returns the size of the records.
func (m *Matches) Bytes() (size int) {
	for _, found := range m.found {
		size += found.Size
	}
	return size
}

// FindByOffset finds the message at a CommitLog offset. ReadMatches checks the rights on its topic, which must be the named one, if any.
func (c *Call) FindByOffset(offset store.LogOffset, named string) (*Matches, error) {
	if err := c.authorizeFresh(access.Caller.Known); err != nil {
		return nil, err
	}
	found, err := lookup.ByOffset(c.ctx, c.group, offset)
	if err != nil {
		return nil, err
	}
	return c.matches([]lookup.Found{found}, func(m *record.Message) error {
		if err := c.caller.MayView(m.Topic, named, offset); err != nil || found.State == lookup.Queued || c.caller.SeesUnqueued(m.Topic) {
			return err
		}
		return core.Forbidden.Errorf("the message at offset %d is in no queue, so user %q also needs the right pub on its topic", offset, c.caller.User.Name)
	}), nil
}

// FindByKey finds at least one message, and as many as fit limit and maxBytes.
func (c *Call) FindByKey(query store.Query, limit, maxBytes int) (*Matches, error) {
	if err := c.authorizeFresh(toUse(query.Topic, fsm.Subscribe)); err != nil {
		return nil, err
	}
	all, err := c.search(query, limit+1)
	if err != nil {
		return nil, err
	}
	return c.matches(all, func(m *record.Message) error {
		if own := m.Properties.Get(record.PropUniqueKey); query.Unique && own != query.Key { // or the client would drop it
			m.Properties = m.Properties.With(record.PropOwnUniqueKey, own).With(record.PropUniqueKey, query.Key)
		}
		return nil
	}).cut(limit, maxBytes), nil
}

// search takes a key that no message has for a unique key, and that in turn for an offset id, which is
// how tools ask when the host in the id does not answer.
func (c *Call) search(query store.Query, limit int) ([]lookup.Found, error) {
	unqueued := c.caller.SeesUnqueued(query.Topic)
	all, err := lookup.ByKey(c.ctx, c.group, query, unqueued, limit)
	switch {
	case err != nil || len(all) > 0:
		return all, err
	case !query.Unique:
		query.Unique = true
		return c.search(query, limit)
	}
	if all, err = lookup.ByOffsetID(c.ctx, c.group, c.routes.ServedAt, query.Topic, query.Key, unqueued); err == nil && len(all) == 0 {
		err = core.NotFound.Errorf("no message of %q has that key in that time", query.Topic)
	}
	return all, err
}

// ReadMatches calls use with the records, as RocketMQ's tools need them. Those take a message for consumed once
// a consumer group's offset has passed its own, so one that is in no queue gets an offset that none passes.
func (c *Call) ReadMatches(matches *Matches, use func(records []byte)) error {
	grant, err := c.core.Admit(c.ctx, core.Reading, matches.Bytes())
	if err != nil {
		return err
	}
	defer grant.Release()
	body := make([]byte, 0, matches.Bytes())
	for _, found := range matches.found {
		r, err := found.Record()
		if err != nil {
			return err
		} else if r == nil {
			continue
		}
		m, queueOffset := r.Message(), r.QueueOffset()
		m.StoreHost, m.Properties = matches.master, m.Properties.Without(record.PropState)
		if found.State != lookup.Queued {
			m.Properties, queueOffset = m.Properties.With(record.PropState, string(found.State)), math.MaxInt64
		}
		if err := matches.prepare(&m); err != nil {
			return err
		}
		body = core.AppendStamped(body, &m, queueOffset, int64(found.ID), r.StoreTime())
	}
	if len(body) == 0 {
		return core.NotFound.Errorf("the message has just expired")
	}
	use(body)
	return nil
}

func (c *Call) masterHost() netip.AddrPort {
	return c.routes.MasterHost(c.group.Broker, c.session.Listener, c.session.storeHost)
}

// forTools returns pulled records with the store host that a lookup gives.
func (c *Call) forTools(records []byte) []byte {
	master, differs := c.masterHost(), false
	for r, rest, err := record.Cut(records); err == nil && !differs; r, rest, err = record.Cut(rest) {
		differs = r.StoreHost() != master
	}
	if !differs {
		return records
	}
	shown := make([]byte, 0, len(records))
	for r, rest, err := record.Cut(records); err == nil; r, rest, err = record.Cut(rest) {
		if m := r.Message(); m.StoreHost == master {
			shown = append(shown, r...)
		} else {
			m.StoreHost = master
			shown = core.AppendStamped(shown, &m, r.QueueOffset(), r.LogOffset(), r.StoreTime())
		}
	}
	return shown
}
