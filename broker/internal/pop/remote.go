package pop

import (
	"context"
	"errors"
	"time"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/store"
)

// A receive looks in a group that its node does not hold by asking a holder. It takes without waiting, and waits
// without taking, so that it can wait in several groups and still take from only one.

// operations are what a node asks of a group's holder.
type operations struct {
	take        core.Operation[*relayedReceive, *taken]
	await       core.Operation[*relayedReceive, core.None]
	read        core.Operation[*taken, *taken]
	use         core.Operation[*receiptUse, core.None]
	unconfirmed core.Operation[leasesOf, []uint64]
	renew       core.Operation[leasesOf, core.None]
}

func (s *Service) defineOperations() {
	s.operations = operations{
		take:        core.Define(s.core, "pop/take", s.serveTake).Once(),
		await:       core.Define(s.core, "pop/await", s.serveAwait),
		read:        core.Define(s.core, "pop/read", serveRead),
		use:         core.Define(s.core, "pop/use", useReceipt),
		unconfirmed: core.Define(s.core, "pop/unconfirmed", findUnconfirmed),
		renew:       core.Define(s.core, "pop/renew", renewLeases),
	}
}

// remotePoll is a Receive being served in a group on other nodes.
type remotePoll struct {
	// arrival closes when the holder may have something. It is nil while the group is worth a try.
	arrival chan struct{}
	// fresh has the next try refresh the holder's replica before it says that there is nothing.
	fresh bool
}

// takeRemote returns a batch, or else what to wait for.
func (p *poll) takeRemote(ctx context.Context) (*Batch, <-chan struct{}, error) {
	r, s := p.remote, p.service
	if r.arrival != nil && !r.fresh {
		select {
		case <-r.arrival:
		default:
			return nil, r.arrival, nil
		}
	}
	request := &relayedReceive{Request: *p.Request, session: s.core.Relayed(p.Session, p.ConsumerGroup), lease: p.lease, fresh: r.fresh}
	request.declared = s.core.Declared(request.session, p.ConsumerGroupQueue)
	request.Hold.OnWait = nil // which is for the request's own goroutine
	got, err := s.operations.take.In(ctx, p.broker, request)
	if r.fresh = false; err != nil {
		p.mayHold = p.mayHold || core.KindOf(err) == core.Unavailable && !core.IsUnchanged(core.Unchanged(err))
		return nil, nil, err
	}
	if p.excess = got.excess; len(got.Deliveries) > 0 {
		return &Batch{Popped: got.Popped, Topic: got.topic, broker: p.broker, service: s, consumerGroup: p.ConsumerGroup, entries: got.entries}, nil, nil
	}
	arrival := make(chan struct{})
	if r.arrival = arrival; !p.Hold.Over() {
		go func() {
			defer close(arrival)
			if _, err := s.operations.await.In(ctx, p.broker, request); err != nil {
				s.core.Pause(ctx) // the next try meets the same failure, if it lasts
			}
		}()
	}
	return nil, arrival, nil
}

func (s *Service) serveTake(ctx context.Context, g *core.Group, r *relayedReceive) (*taken, error) {
	// A holder that has not heard of the member would take it for a tool, and pass over the other members' messages.
	if s.core.Declared(r.session, r.ConsumerGroupQueue) != r.declared {
		if err := s.core.Metadata.Refresh(ctx); err != nil {
			return nil, core.Unchanged(err)
		}
	}
	request := r.Request
	request.Session, request.Hold = r.session, core.Hold{}
	polls := s.pollsIn(g, &request, r.lease)
	for _, p := range polls {
		p.waited = !r.fresh
	}
	batch, err := run(ctx, polls)
	if batch != nil && ctx.Err() == nil {
		return &taken{Popped: batch.Popped, topic: batch.Topic, entries: batch.entries}, nil
	}
	none := &taken{}
	for _, p := range polls {
		if p.mayHold {
			go s.release(context.WithoutCancel(ctx), g.Broker, r.ConsumerGroup, r.lease, true)
		}
		if p.excess != nil {
			none.excess = p.excess
		}
	}
	return none, err
}

func (s *Service) serveAwait(ctx context.Context, g *core.Group, r *relayedReceive) (none core.None, _ error) {
	request := r.Request
	request.Session = r.session
	polls := s.pollsIn(g, &request, r.lease)
	for !request.Hold.Over() {
		idle := idleness{hold: request.Hold}
		for _, p := range polls {
			found, err := p.findCandidates(ctx)
			if err != nil || len(found.command.Offers) > 0 || g.Released() {
				return none, err
			}
			p.waited, idle.hold, idle.arrivals = true, p.shorten(idle.hold, found.redelivery), append(idle.arrivals, found.arrival)
		}
		if err := s.core.Wait(ctx, request.ConsumerGroup, idle.hold, idle.arrivals...); err != nil {
			return none, err
		}
	}
	return none, nil
}

// readRemote is Read for a batch that another node has taken.
func (b *Batch) readRemote(ctx context.Context, use func(records []byte)) error {
	read, err := b.service.operations.read.In(ctx, b.broker, &taken{Popped: b.Popped, topic: b.Topic, entries: b.entries})
	if err == nil {
		b.Deliveries, b.entries = read.Deliveries, read.entries
		use(read.records)
	}
	return err
}

func serveRead(ctx context.Context, g *core.Group, t *taken) (*taken, error) {
	if len(t.entries) != len(t.Deliveries) {
		return nil, errors.New("a batch to read lacks its entries")
	}
	b := &Batch{Popped: t.Popped, Topic: t.topic, group: g, entries: t.entries}
	if err := b.awaitReadable(ctx); err != nil { // it may have been taken on another holder
		return nil, err
	}
	read := &taken{}
	err := b.Read(ctx, nil, func(records []byte) { read.records = records })
	read.Popped, read.entries = b.Popped, b.entries
	return read, err
}

type relayedReceive struct {
	Request
	session core.RelayedSession
	// declared is what the member's own node knows of its filter.
	declared fsm.Subscription
	lease    fsm.Lease
	fresh    bool
}

func (r *relayedReceive) Fields(c *codec.Coder) {
	r.ConsumerGroupQueue.Fields(c)
	r.Subscription.Fields(c)
	codec.Int(c, &r.MaxMessages)
	codec.Int(c, &r.InvisibleMillis)
	codec.Bool(c, &r.FromEnd)
	codec.Bool(c, &r.Ordered)
	codec.String(c, &r.Attempt)
	hold := max(time.Until(r.Hold.Until), 0)
	if codec.Int(c, &hold); c.Decoding() {
		r.Hold = core.HoldFor(hold, nil)
	}
	r.session.Registration.Fields(c)
	r.declared.Fields(c)
	r.lease.Fields(c)
	codec.Bool(c, &r.fresh)
}

// taken is a Batch on its way between nodes.
type taken struct {
	fsm.Popped
	topic   string
	entries []store.Entry
	excess  *fsm.Excess
	records []byte
}

func (t *taken) Fields(c *codec.Coder) {
	t.Popped.Fields(c)
	codec.String(c, &t.topic)
	codec.Slice(c, &t.entries, func(c *codec.Coder, e *store.Entry) {
		codec.Int(c, &e.LogOffset)
		codec.Int(c, &e.Size)
		codec.Int(c, &e.TagHash)
	})
	limited := t.excess != nil
	if codec.Bool(c, &limited); limited {
		codec.Pointer(c, &t.excess)
	}
	codec.Rest(c, &t.records)
}
