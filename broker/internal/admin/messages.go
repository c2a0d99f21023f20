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
	admin    *Admin
	messages []api.Message
	room     int
	// unqueued says that a search also finds messages that are in no queue.
	unqueued bool
}

// newPage refuses a topic whose messages a strict administrator is denied.
func (a *Admin) newPage(topic string, size PageSize) (*page, error) {
	return &page{size, a, []api.Message{}, MaxBodyBytes, a.caller.SeesUnqueued(topic)}, a.caller.MayUseTopic(topic, fsm.Subscribe)
}

// readRequest asks for a message that was found, or else for one in a queue.
type readRequest struct {
	Found *lookup.Found
	queueOffset
	BodyBytes int
}

// readMessage returns none for a message that was found and has expired since.
func readMessage(ctx context.Context, g *core.Group, request readRequest) (messages []api.Message, _ error) {
	found := cmp.Or(request.Found, &lookup.Found{State: lookup.Queued})
	describe := func(r record.Record) {
		m := api.NewMessage(g.Name(), r, request.BodyBytes)
		if m.State = string(found.State); found.State != lookup.Queued {
			m.Offset, m.OffsetID = -1, record.OffsetID(r.Message().StoreHost, int64(found.ID))
		}
		if found.State == lookup.Delayed {
			m.Due = time.UnixMilli(found.Due)
		}
		messages = append(messages, m)
	}
	if request.Found != nil {
		var err error
		if found.Group = g; found.At >= g.Store().Dispatched() { // it was found on another holder
			err = g.RefreshQueues(ctx)
		}
		if err == nil {
			err = found.Read(ctx, describe)
		}
		return messages, err
	}
	if err := request.await(ctx, g); err != nil {
		return nil, err
	}
	r, grant, err := g.RecordIn(ctx, request.Topic, request.Queue, request.Offset)
	if err == nil {
		describe(r)
		grant.Release()
	}
	return messages, err
}

func (p *page) add(b *core.Broker, request readRequest) error {
	request.BodyBytes = min(p.BodyBytes, p.room)
	messages, err := p.admin.services.operations.read.In(p.admin.ctx, b, request)
	for _, m := range messages {
		p.messages, p.room = append(p.messages, m), p.room-len(m.Body)-len(m.BodyBase64)
	}
	return err
}

// hit is a message that a search has found in a group.
type hit struct {
	lookup.Found
	broker *core.Broker
}

func (p *page) addAll(hits []hit) error {
	for _, h := range hits {
		if err := p.add(h.broker, readRequest{Found: &h.Found}); err != nil {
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
	merged := p.admin.newMerger(topic, spans, newest)
	for len(p.messages) < p.Limit && !merged.empty() {
		from, offset, err := merged.take()
		if err == nil {
			err = p.add(from.group, readRequest{queueOffset: queueOffset{topic, from.queue, offset}})
		}
		if err != nil {
			return err
		}
	}
	if !merged.empty() {
		p.cut("")
	}
	return nil
}

// Messages returns those of a topic that a search finds.
func (a *Admin) Messages(topic string, search Search) ([]api.Message, error) {
	page, err := a.newPage(topic, search.PageSize)
	var places []core.Place
	if err == nil {
		places, err = a.existingTopic(topic)
	}
	switch brokers := core.BrokersOf(places); {
	case err != nil:
	case search.ID != "":
		err = a.findByID(page, brokers, topic, search.ID, search.After)
	case search.Key != "":
		err = a.findByKey(page, brokers, findRequest{Topic: topic, Key: []byte(search.Key)}, search.After)
	case search.After != "":
		err = core.Invalid.Errorf("the parameter after needs id or key")
	case search.Offset != nil:
		err = a.findByOffset(page, brokers[0], topic, search)
	default:
		var spans []span
		if spans, err = a.spans(topic, brokers...); err == nil {
			err = page.merge(topic, spans, true)
		}
	}
	return page.messages, err
}

func (a *Admin) spans(topic string, brokers ...*core.Broker) (spans []span, _ error) {
	byGroup, err := a.services.operations.queues.InEach(a.ctx, brokers, topic)
	for i, queues := range byGroup {
		for id, queue := range queues {
			spans = append(spans, span{brokers[i], int32(id), queue.Min, queue.Dispatched})
		}
	}
	return spans, err
}

// findRequest is a search in one group: by an offset id, or by a key.
type findRequest struct {
	Topic string
	// Key is no string, since JSON would change one that is not valid text.
	Key                        []byte
	OffsetID, Unique, Unqueued bool
	Below                      store.LogOffset
	Limit                      int
}

func (s *Services) findIn(ctx context.Context, g *core.Group, r findRequest) ([]lookup.Found, error) {
	if err := g.RefreshQueues(ctx); err != nil {
		return nil, err
	}
	if r.OffsetID {
		return lookup.ByOffsetID(ctx, g, s.Routes.ServedAt, r.Topic, string(r.Key), r.Unqueued)
	}
	return lookup.ByKey(ctx, g, store.Query{Topic: r.Topic, Key: string(r.Key), Unique: r.Unique, Below: r.Below}, r.Unqueued, r.Limit)
}

func (a *Admin) find(p *page, b *core.Broker, request findRequest) (hits []hit, _ error) {
	request.Unqueued, request.Limit = p.unqueued, p.Limit+1
	all, err := a.services.operations.find.In(a.ctx, b, request)
	for _, found := range all {
		hits = append(hits, hit{found, b})
	}
	return hits, err
}

// findByID takes either of a message's ids, which look alike.
func (a *Admin) findByID(p *page, brokers []*core.Broker, topic, id, after string) error {
	for _, b := range brokers {
		if hits, err := a.find(p, b, findRequest{Topic: topic, Key: []byte(id), OffsetID: true}); err != nil || hits != nil {
			return cmp.Or(err, p.addAll(hits))
		}
	}
	return a.findByKey(p, brokers, findRequest{Topic: topic, Key: []byte(id), Unique: true}, after)
}

// findByKey takes the newest of all the topic's groups, or those that follow an earlier page.
func (a *Admin) findByKey(p *page, brokers []*core.Broker, request findRequest, after string) error {
	next, err := parseCursor(after, len(a.core.Metadata.Roster().Groups))
	if err != nil {
		return err
	}
	var all []hit
	for _, b := range brokers {
		request.Below = next[b.Index()]
		hits, err := a.find(p, b, request)
		if err != nil {
			return err
		}
		all = append(all, hits...)
	}
	slices.SortStableFunc(all, func(a, b hit) int { return cmp.Compare(b.Time, a.Time) })
	if len(all) <= p.Limit {
		return p.addAll(all)
	}
	for _, h := range all[:p.Limit] {
		next[h.broker.Index()] = h.Below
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

func (a *Admin) findByOffset(p *page, example *core.Broker, topic string, search Search) error {
	b := a.core.BrokerNamed(search.Broker)
	if b == nil {
		return core.Invalid.Errorf("there is no broker name %.127q; give one such as %s", search.Broker, example.Name())
	}
	spans, err := a.spans(topic, b)
	if err != nil || search.Queue < 0 || int(search.Queue) >= len(spans) || *search.Offset < spans[search.Queue].from {
		return err
	}
	return p.merge(topic, []span{{b, search.Queue, *search.Offset, spans[search.Queue].to}}, false)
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
