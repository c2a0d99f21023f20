package admin

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/lookup"
	"github.com/raftmq/raftmq/internal/api"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/store"
)

const (
	defaultMessages = 20
	maxMessages     = 64
	// maxBodyBytes bounds the bodies in one answer.
	maxBodyBytes = 4 << 20
)

// page gathers the messages of an answer.
type page struct {
	ctx                    context.Context
	messages               []api.Message
	limit, bodyBytes, room int
	// unqueued says that a search also finds messages that are in no queue.
	unqueued bool
}

func newPage(r *request) (*page, error) {
	limit, badLimit := r.number("limit", defaultMessages, 1, maxMessages)
	bodyBytes, badBytes := r.number("bodyBytes", maxBodyBytes, 0, maxBodyBytes)
	return &page{ctx: r.ctx, messages: []api.Message{}, limit: int(limit), bodyBytes: int(bodyBytes), room: maxBodyBytes}, cmp.Or(badLimit, badBytes)
}

func (r *request) number(name string, absent, least, most int64) (int64, error) {
	text := r.URL.Query().Get(name)
	if text == "" {
		return absent, nil
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < least || n > most {
		return 0, core.Invalid.Errorf("%s is %.40q; give a whole number from %d to %d", name, text, least, most)
	}
	return n, nil
}

func (p *page) add(found lookup.Found, r record.Record) {
	m := api.NewMessage(found.Group.Name(), r, min(p.bodyBytes, p.room))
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
	for len(p.messages) < p.limit && !merged.empty() {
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

func (a *API) findMessages(r *request) (any, error) {
	page, err := newPage(r)
	if err == nil {
		_, err = a.existingTopic(r, r.name)
	}
	if err != nil {
		return nil, err
	}
	page.unqueued = r.caller.SeesUnqueued(r.name)
	switch query := r.URL.Query(); {
	case query.Has("id"):
		err = a.findByID(page, r.name, query.Get("id"), query.Get("after"))
	case query.Has("key"):
		err = a.findByKey(page, store.Query{Topic: r.name, Key: query.Get("key")}, query.Get("after"))
	case query.Has("after"):
		err = core.Invalid.Errorf("the parameter after needs id or key")
	case query.Has("offset"):
		err = a.findByOffset(page, r)
	default:
		err = page.merge(r.name, a.spans(r.name), true)
	}
	return page.messages, err
}

func (a *API) spans(name string) (spans []span) {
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
func (a *API) findByID(p *page, topic, id, after string) error {
	for _, g := range a.core.Groups() {
		if found, err := lookup.ByOffsetID(p.ctx, g, a.servedAt, topic, id, p.unqueued); err != nil || found != nil {
			return cmp.Or(err, p.addAll(found))
		}
	}
	return a.findByKey(p, store.Query{Topic: topic, Key: id, Unique: true}, after)
}

// findByKey takes the newest of all groups, or those that follow an earlier page.
func (a *API) findByKey(p *page, query store.Query, after string) error {
	groups := a.core.Groups()
	next, err := parseBookmark(after, len(groups))
	if err != nil {
		return err
	}
	var all []lookup.Found
	for i, g := range groups {
		query.Below = next[i]
		found, err := lookup.ByKey(p.ctx, g, query, p.unqueued, p.limit+1)
		if err != nil {
			return err
		}
		all = append(all, found...)
	}
	slices.SortStableFunc(all, func(a, b lookup.Found) int { return cmp.Compare(b.Time, a.Time) })
	if len(all) <= p.limit {
		return p.addAll(all)
	}
	for _, found := range all[:p.limit] {
		next[found.Group.Index()] = found.Below
	}
	err = p.addAll(all[:p.limit])
	p.cut(next.String())
	return err
}

// bookmark is where a search by key goes on in each group.
type bookmark []store.LogOffset

func (b bookmark) String() string {
	parts := make([]string, len(b))
	for i, below := range b {
		parts[i] = strconv.FormatInt(int64(below), 10)
	}
	return strings.Join(parts, ".")
}

// parseBookmark starts at the newest in the groups that text leaves out.
func parseBookmark(text string, groups int) (bookmark, error) {
	b := make(bookmark, groups)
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

func (a *API) findByOffset(p *page, r *request) error {
	queue, badQueue := r.number("queue", 0, 0, math.MaxInt32)
	offset, badOffset := r.number("offset", 0, 0, math.MaxInt64)
	if err := cmp.Or(badQueue, badOffset); err != nil {
		return err
	}
	name := r.URL.Query().Get("broker")
	g := a.group(name)
	if g == nil {
		return core.Invalid.Errorf("there is no broker name %.127q; give one such as %s", name, a.core.Groups()[0].Name())
	}
	if bounds := g.Store().Bounds(r.name, int32(queue)); store.QueueOffset(offset) >= bounds.Min {
		return p.merge(r.name, []span{{g, int32(queue), store.QueueOffset(offset), bounds.Dispatched}}, false)
	}
	return nil
}
