package admin

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/raftmq/raftmq/broker/internal/core"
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

func (p *page) add(g *core.Group, r record.Record) {
	m := api.NewMessage(g.Name(), r, min(p.bodyBytes, p.room))
	p.messages, p.room = append(p.messages, m), p.room-len(m.Body)-len(m.BodyBase64)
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
		p.add(from.group, r)
		grant.Release()
	}
	if !merged.empty() {
		p.messages[len(p.messages)-1].More = true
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
	switch query := r.URL.Query(); {
	case query.Has("id"):
		err = a.findByID(page, r.name, query.Get("id"))
	case query.Has("key"):
		err = a.findByKey(page, store.Query{Topic: r.name, Key: query.Get("key")})
	case query.Has("offset"):
		err = a.findByOffset(page, r)
	default:
		err = page.merge(r.name, a.spans(r.name), true)
	}
	return page.messages, err
}

func (a *API) spans(name string) (spans []span) {
	for _, g := range a.core.Groups() {
		topic, _ := g.FSM().Topic(name)
		for queue := range topic.Queues() {
			bounds := g.Store().Bounds(name, queue)
			spans = append(spans, span{g, queue, bounds.Min, bounds.Dispatched})
		}
	}
	return spans
}

// findByID takes either of a message's ids, which look alike.
func (a *API) findByID(p *page, topic, id string) error {
	if _, offset, err := record.ParseOffsetID(id); err == nil {
		for _, g := range a.core.Groups() {
			r, grant, err := g.Message(p.ctx, core.Reading, store.LogOffset(offset))
			if err == nil && r.Topic() == topic && strings.EqualFold(id, record.OffsetID(r.Message().StoreHost, offset)) {
				p.add(g, r)
			}
			if grant.Release(); len(p.messages) > 0 || err != nil && !errors.Is(err, store.ErrNoRecord) {
				return err
			}
		}
	}
	return a.findByKey(p, store.Query{Topic: topic, Key: id, Unique: true})
}

func (a *API) findByKey(p *page, query store.Query) error {
	for _, g := range a.core.Groups() {
		if query.MaxCount = p.limit - len(p.messages); query.MaxCount == 0 {
			break
		}
		records, grant, err := g.Query(p.ctx, query)
		if err != nil && core.KindOf(err) != core.NotFound {
			return err
		}
		for _, r := range records {
			p.add(g, r)
		}
		grant.Release()
	}
	slices.SortStableFunc(p.messages, func(a, b api.Message) int { return b.Time.Compare(a.Time) })
	return nil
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
		return core.Invalid.Errorf("there is no broker name %.127q; give one such as %s", name, a.core.First().Name())
	}
	if bounds := g.Store().Bounds(r.name, int32(queue)); store.QueueOffset(offset) >= bounds.Min {
		return p.merge(r.name, []span{{g, int32(queue), store.QueueOffset(offset), bounds.Dispatched}}, false)
	}
	return nil
}
