package admin

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/lookup"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/api"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/store"
)

// MaxBodyBytes bounds the bodies in one answer.
const MaxBodyBytes = 4 << 20

// PageSize is how many messages an answer takes, and how much of each body.
type PageSize struct{ Limit, BodyBytes int }

// Search selects a topic's messages by ID, by Key, or from an Offset of a broker name's queue; else it takes the newest.
type Search struct {
	PageSize
	ID, Key string
	// After goes on with a search by ID or Key.
	After  string
	Offset *store.QueueOffset
	Broker string
	Queue  int32
}

// page gathers the messages of an answer.
type page struct {
	PageSize
	ctx      context.Context
	messages []api.Message
	room     int
	// unqueued says that a search also finds messages that are in no queue.
	unqueued bool
}

// newPage refuses a topic whose messages a strict administrator is denied.
func (a *Admin) newPage(topic string, size PageSize) (*page, error) {
	return &page{size, a.ctx, []api.Message{}, MaxBodyBytes, a.caller.SeesUnqueued(topic)}, a.caller.MayUseTopic(topic, fsm.Subscribe)
}

func (p *page) add(found lookup.Found, r record.Record) {
	m := api.NewMessage(found.Group.Name(), r, min(p.BodyBytes, p.room))
	if m.State = string(found.State); found.State != lookup.Queued {
		m.Offset, m.OffsetID = -1, record.OffsetID(r.Message().StoreHost, int64(found.ID))
	}
	if found.State == lookup.Delayed {
		m.Due = time.UnixMilli(found.Due)
	}
	p.messages, p.room = append(p.messages, m), p.room-len(m.Body)-len(m.BodyBase64)
}

func (p *page) addAll(all []lookup.Found) error {
	for _, found := range all {
		if err := found.Read(p.ctx, func(r record.Record) { p.add(found, r) }); err != nil {
			return err
		}
	}
	return nil
}

// cut says that there are more messages than the page has.
func (p *page) cut(next string) {
	if last := len(p.messages) - 1; last >= 0 {
		p.messages[last].More, p.messages[last].Next = true, next
	}
}

// merge fills the page with the oldest messages of some spans, or the newest. It holds one record at a time.
func (p *page) merge(topic string, spans []span, newest bool) error {
	merged := newMerger(topic, spans, newest)
	for len(p.messages) < p.Limit && !merged.empty() {
		from, offset, err := merged.take(p.ctx)
		if err != nil {
			return err
		}
		r, grant, err := from.group.RecordIn(p.ctx, topic, from.queue, offset)
		if err != nil {
			return err
		}
		p.add(lookup.Found{Group: from.group, State: lookup.Queued}, r)
		grant.Release()
	}
	if !merged.empty() {
		p.cut("")
	}
	return nil
}

// Messages returns those of a topic that a search finds.
func (a *Admin) Messages(topic string, search Search) ([]api.Message, error) {
	page, err := a.newPage(topic, search.PageSize)
	if err == nil {
		_, err = a.existingTopic(topic)
	}
	switch {
	case err != nil:
	case search.ID != "":
		err = a.findByID(page, topic, search.ID, search.After)
	case search.Key != "":
		err = a.findByKey(page, store.Query{Topic: topic, Key: search.Key}, search.After)
	case search.After != "":
		err = core.Invalid.Errorf("the parameter after needs id or key")
	case search.Offset != nil:
		err = a.findByOffset(page, topic, search)
	default:
		err = page.merge(topic, a.spans(topic), true)
	}
	return page.messages, err
}

func (a *Admin) spans(name string) (spans []span) {
	for _, g := range a.core.Groups() {
		topic, _ := g.Tables().Topic(name)
		for queue := range topic.Queues() {
			bounds := g.Store().Bounds(name, queue)
			spans = append(spans, span{g, queue, bounds.Min, bounds.Dispatched})
		}
	}
	return spans
}

// findByID takes either of a message's ids, which look alike.
func (a *Admin) findByID(p *page, topic, id, after string) error {
	for _, g := range a.core.Groups() {
		if found, err := lookup.ByOffsetID(p.ctx, g, a.services.Routes.ServedAt, topic, id, p.unqueued); err != nil || found != nil {
			return cmp.Or(err, p.addAll(found))
		}
	}
	return a.findByKey(p, store.Query{Topic: topic, Key: id, Unique: true}, after)
}

// findByKey takes the newest of all groups, or those that follow an earlier page.
func (a *Admin) findByKey(p *page, query store.Query, after string) error {
	groups := a.core.Groups()
	next, err := parseCursor(after, len(groups))
	if err != nil {
		return err
	}
	var all []lookup.Found
	for i, g := range groups {
		query.Below = next[i]
		found, err := lookup.ByKey(p.ctx, g, query, p.unqueued, p.Limit+1)
		if err != nil {
			return err
		}
		all = append(all, found...)
	}
	slices.SortStableFunc(all, func(a, b lookup.Found) int { return cmp.Compare(b.Time, a.Time) })
	if len(all) <= p.Limit {
		return p.addAll(all)
	}
	for _, found := range all[:p.Limit] {
		next[found.Group.Index()] = found.Below
	}
	err = p.addAll(all[:p.Limit])
	p.cut(next.String())
	return err
}

// cursor is where a search by key goes on in each group.
type cursor []store.LogOffset

func (b cursor) String() string {
	parts := make([]string, len(b))
	for i, below := range b {
		parts[i] = strconv.FormatInt(int64(below), 10)
	}
	return strings.Join(parts, ".")
}

// parseCursor starts at the newest in the groups that text leaves out.
func parseCursor(text string, groups int) (cursor, error) {
	b := make(cursor, groups)
	if text == "" {
		return b, nil
	}
	for i, part := range strings.SplitN(text, ".", groups) {
		below, err := strconv.ParseInt(part, 10, 64)
		if err != nil {
			return nil, core.Invalid.Errorf("after is %.40q; give the field next of the last message that you got", text)
		}
		b[i] = store.LogOffset(below)
	}
	return b, nil
}

func (a *Admin) findByOffset(p *page, topic string, search Search) error {
	g := a.core.GroupNamed(search.Broker)
	if g == nil {
		return core.Invalid.Errorf("there is no broker name %.127q; give one such as %s", search.Broker, a.core.Groups()[0].Name())
	}
	if bounds := g.Store().Bounds(topic, search.Queue); *search.Offset >= bounds.Min {
		return p.merge(topic, []span{{g, search.Queue, *search.Offset, bounds.Dispatched}}, false)
	}
	return nil
}

// QueuedMessage returns the record at an offset of the group, for handing to a consumer. It must be in the named topic, if any.
func (a *Admin) QueuedMessage(offset store.LogOffset, named string) (record.Record, core.Grant, error) {
	var found lookup.Found
	err := a.group.RefreshQueues(a.ctx)
	if err == nil {
		found, err = lookup.ByOffset(a.ctx, a.group, offset)
	}
	if err != nil || found.State != lookup.Queued {
		return nil, core.Grant{}, cmp.Or(err, core.IllegalOperation.Errorf("the message is %s, so no consumer may have it", found.State))
	}
	r, grant, err := a.group.Message(a.ctx, core.Reporting, found.At)
	if err != nil {
		return nil, grant, err
	}
	if err := a.caller.MayView(r.Topic(), named, found.At); err != nil {
		grant.Release()
		return nil, core.Grant{}, err
	}
	return r, grant, nil
}

// QueueEntries returns up to count entries of a queue in the group, from an offset that it holds.
func (a *Admin) QueueEntries(topic string, queue int32, from store.QueueOffset, count int32) (all []store.Entry, _ store.Bounds, _ error) {
	bounds, err := a.group.QueueBounds(a.ctx, topic, queue)
	if err != nil || from < bounds.Min || from >= bounds.Max {
		return nil, bounds, cmp.Or(err, core.Invalid.Errorf("queue %d of %q has no entry %d; it holds those from %d up to %d", queue, topic, from, bounds.Min, bounds.Max))
	}
	for end := min(from+store.QueueOffset(count), bounds.Max); from < end; {
		entries, err := a.group.Store().Entries(nil, topic, queue, from, int(end-from)) // which may give only some
		if err != nil || len(entries) == 0 {
			return all, bounds, err
		}
		all, from = append(all, entries...), from+store.QueueOffset(len(entries))
	}
	return all, bounds, nil
}

// ResumeChecks has the producer asked again about a transaction that was given up, and lies at an offset of the group.
func (a *Admin) ResumeChecks(offset store.LogOffset) error {
	return a.services.Transactions.Resume(a.ctx, a.group, offset)
}
