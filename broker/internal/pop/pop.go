// Package pop hands out messages one by one, to consumers that own no queue. A popped message stays
// in its queue, hidden until it is acknowledged or its invisible time ends.
package pop

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/loop"
	"github.com/raftmq/raftmq/store"
)

// Limits of one request.
const (
	MaxMessages     = 32
	MaxInvisible    = 12 * time.Hour
	maxAttemptBytes = 255
	// minScanTime is how long a request may work through rejected or contested messages, even if it
	// may not wait for new ones.
	minScanTime = time.Second
)

// Request asks for messages from one queue, or from core.AnyQueue.
type Request struct {
	fsm.ConsumerGroupQueue
	// Session is the connection that the request came on, which tells its member.
	Session         core.Session
	Subscription    fsm.Subscription
	MaxMessages     int
	InvisibleMillis int64
	// FromEnd starts a group that has no offset at a queue's end, unless the queue is young.
	FromEnd bool
	Ordered bool
	// Attempt lets an ordered pop whose answer was lost be repeated.
	Attempt string
	// Hold is zero for a request that may not wait.
	Hold core.Hold
}

// Check refuses a request that is outside the limits.
func (r *Request) Check() error {
	switch {
	case core.IsRetryTopic(r.Topic):
		return core.Forbidden.Errorf("a retry topic cannot be popped; pull it")
	case r.MaxMessages < 1 || r.MaxMessages > MaxMessages:
		return core.Invalid.Errorf("a pop asks for %d messages; ask for 1 to %d", r.MaxMessages, MaxMessages)
	case len(r.Attempt) > maxAttemptBytes:
		return core.Invalid.Errorf("the attempt id has %d bytes; give at most %d", len(r.Attempt), maxAttemptBytes)
	}
	return CheckInvisible(r.InvisibleMillis, 1)
}

// CheckInvisible refuses an invisible time that is too long, or shorter than least.
func CheckInvisible(millis, least int64) error {
	if millis < least || millis > MaxInvisible.Milliseconds() {
		return core.Invalid.Errorf("the invisible time is %d ms; give %d to %d", millis, least, MaxInvisible.Milliseconds())
	}
	return nil
}

// Service serves the pops that reach one node.
type Service struct {
	core   *core.Core
	claims claims
	// receives numbers this node's receives, and pending has the numbers of those that may yet be confirmed.
	receives   atomic.Uint64
	pending    sync.Map
	operations operations
}

// Serve returns the service of a node.
func Serve(c *core.Core) *Service {
	s := &Service{core: c}
	s.receives.Store(rand.Uint64()) // apart from those of the node's last run
	c.Network.Handle(pendingService, s.answerPending)
	s.defineOperations()
	return s
}

// poll is a Request being served in one group.
type poll struct {
	*Request
	service *Service
	broker  *core.Broker
	// Of group and remote, one is set.
	group  *core.Group
	remote *remotePoll
	lease  fsm.Lease
	// receives says that it is part of a Receive.
	receives bool
	// mayHold says that messages may have been taken for it.
	mayHold bool
	// skew is the log's clock less this node's, once it was measured.
	skew              int64
	waited, refreshed bool
	// hides says that the latest scan found messages in flight.
	hides bool
	// excess is the limit that kept new messages from the latest scan, if any did.
	excess *fsm.Excess
}

// Pop takes messages, and waits for one while the hold lasts. It returns nil if there is none, and
// an fsm.Excess if there are some and the consumer group must first acknowledge others.
func (s *Service) Pop(ctx context.Context, g *core.Group, request *Request) (*Batch, error) {
	if err := request.Check(); err != nil {
		return nil, err
	}
	return serve(ctx, []*poll{{Request: request, service: s, broker: g.Broker, group: g}})
}

// serve returns the first batch that one of a request's polls gets.
func serve(ctx context.Context, polls []*poll) (*Batch, error) {
	batch, err := run(ctx, polls)
	for _, p := range polls {
		if p.excess != nil && err == nil {
			if p.broker.NoteExcess(p.excess); batch == nil {
				return nil, p.excess
			}
		}
	}
	return batch, err
}

func run(ctx context.Context, polls []*poll) (*Batch, error) {
	request, c := polls[0].Request, polls[0].service.core
	for scanEnds := time.Now().Add(minScanTime); !request.Hold.Over() || time.Now().Before(scanEnds); {
		batch, idle, err := takeAny(ctx, polls)
		switch {
		case batch != nil || err != nil || idle == nil:
		case slices.ContainsFunc(polls, func(p *poll) bool { return p.group != nil && p.group.Released() }):
			if !polls[0].receives { // the client's next pop is relayed
				return nil, nil
			}
			err = core.Unavailable.Errorf("a group has just moved from node %s; try again", c.NodeName)
		case !request.Hold.Over():
			for _, p := range polls {
				p.waited = true
			}
			err = c.Wait(ctx, request.ConsumerGroup, idle.hold, idle.arrivals...)
		case !slices.ContainsFunc(polls, func(p *poll) bool { return !p.waited && !p.refreshed }):
			return nil, nil
		default: // only a refreshed replica may tell a request that cannot wait that there is nothing
			err = errors.Join(loop.Parallel(polls, func(_ int, p *poll) error { return p.noted(ctx, p.refreshIdle(ctx)) })...)
		}
		if batch != nil || err != nil {
			return batch, err
		}
	}
	return nil, nil
}

// idleness says when polls that have nothing to offer are worth another look.
type idleness struct {
	hold     core.Hold
	arrivals []<-chan struct{}
}

// takeAny tries each poll once. It returns neither a batch nor idleness if they should be tried again at once.
func takeAny(ctx context.Context, polls []*poll) (*Batch, *idleness, error) {
	idle, tried := &idleness{polls[0].Hold, make([]<-chan struct{}, 0, len(polls))}, false
	for _, p := range polls {
		if p.remote != nil {
			batch, arrival, err := p.takeRemote(ctx)
			if batch != nil || err != nil {
				return batch, nil, p.noted(ctx, err)
			}
			idle.arrivals = append(idle.arrivals, arrival)
			continue
		}
		found, err := p.findCandidates(ctx)
		if err != nil {
			return nil, nil, err
		}
		if p.hides = found.redelivery != math.MaxInt64; len(found.command.Offers) == 0 {
			idle.hold, idle.arrivals = p.shorten(idle.hold, found.redelivery), append(idle.arrivals, found.arrival)
			continue
		}
		if batch, err := p.take(ctx, found); batch != nil || err != nil {
			return batch, nil, p.noted(ctx, err)
		}
		tried = true
	}
	if tried {
		return nil, nil, nil
	}
	return nil, idle, nil
}

// noted passes on a failure, after which other receives may leave the group out.
func (p *poll) noted(ctx context.Context, err error) error {
	if ctx.Err() == nil {
		p.broker.NoteOutcome(err)
	}
	return err
}

// take proposes the candidates' offers. If they yield nothing it brings the replica up to date.
func (p *poll) take(ctx context.Context, found *candidates) (*Batch, error) {
	if err := ctx.Err(); err != nil {
		return nil, core.Unavailable.Errorf("the request was abandoned: %w", err)
	}
	var popped fsm.Popped
	submitted, err := p.propose(ctx, found, &popped)
	p.mayHold = p.mayHold || len(popped.Deliveries) > 0 || core.KindOf(err) == core.Unavailable && !core.IsUnchanged(core.Unchanged(err))
	switch {
	case len(popped.Deliveries) > 0:
		batch, err := p.collect(ctx, &popped, found)
		if err != nil || len(batch.Deliveries) == 0 {
			return nil, err
		}
		return batch, nil
	case err != nil && !errors.Is(err, fsm.ErrStaleOffer) && !errors.Is(err, store.ErrOffsetTooSmall):
		return nil, err
	case !submitted && err == nil:
		return nil, nil
	}
	return nil, p.refresh(ctx, submitted)
}

// refreshIdle needs the log's clock only if a message may have become visible by it.
func (p *poll) refreshIdle(ctx context.Context) error {
	if p.remote != nil {
		p.remote.fresh, p.refreshed = true, true
		return nil
	}
	if p.hides {
		if err := p.group.RefreshClock(ctx); err != nil {
			return err
		}
	}
	return p.refresh(ctx, p.hides)
}

// refresh also reads the log's clock, if an entry has just set it.
func (p *poll) refresh(ctx context.Context, clockSet bool) error {
	err := p.group.RefreshQueues(ctx)
	if p.refreshed = true; clockSet {
		p.skew = p.group.Tables().Now() - p.group.Core.Clock.Now().UnixMilli()
	}
	return err
}

// now estimates the time that the leader would stamp on an entry.
func (p *poll) now() int64 {
	return max(p.group.Core.Clock.Now().UnixMilli()+p.skew, p.group.Tables().Now())
}

// shorten ends a hold no later than a time of the log's clock.
func (p *poll) shorten(hold core.Hold, logTime int64) core.Hold {
	if left := logTime - p.now(); left <= time.Until(hold.Until).Milliseconds() {
		hold.Until = time.Now().Add(time.Duration(left) * time.Millisecond)
	}
	return hold
}
