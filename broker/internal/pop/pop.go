// Package pop hands out messages one by one, to consumers that own no queue. A popped message stays
// in its queue, hidden until it is acknowledged or its invisible time ends.
package pop

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/store"
)

// Limits of one request.
const (
	maxMessages     = 32
	maxInvisible    = 12 * time.Hour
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

func (r *Request) check() error {
	switch {
	case core.IsRetryTopic(r.Topic):
		return core.Forbidden.Errorf("a retry topic cannot be popped; pull it")
	case r.MaxMessages < 1 || r.MaxMessages > maxMessages:
		return core.Invalid.Errorf("a pop asks for %d messages; ask for 1 to %d", r.MaxMessages, maxMessages)
	case len(r.Attempt) > maxAttemptBytes:
		return core.Invalid.Errorf("the attempt id has %d bytes; give at most %d", len(r.Attempt), maxAttemptBytes)
	}
	return checkInvisible(r.InvisibleMillis, 1)
}

func checkInvisible(millis, least int64) error {
	if millis < least || millis > maxInvisible.Milliseconds() {
		return core.Invalid.Errorf("the invisible time is %d ms; give %d to %d", millis, least, maxInvisible.Milliseconds())
	}
	return nil
}

// Service serves the pops that reach one node. Its zero value is ready.
type Service struct {
	// turns has a channel for each turnKey that a woken request is proposing for. It closes afterwards.
	turns sync.Map
}

type turnKey struct {
	group *core.Group
	queue fsm.ConsumerGroupQueue
}

// poll is a Request being served.
type poll struct {
	*Request
	service *Service
	group   *core.Group
	// skew is the log's clock less this node's, once it was measured.
	skew              int64
	waited, refreshed bool
	// excess is the limit that kept new messages from the latest scan, if any did.
	excess *fsm.Excess
}

// Pop takes messages, and waits for one while the hold lasts. It returns nil if there is none, and
// an fsm.Excess if there are some and the consumer group must first acknowledge others.
func (s *Service) Pop(ctx context.Context, g *core.Group, request *Request) (*Batch, error) {
	if err := request.check(); err != nil {
		return nil, err
	}
	p := &poll{Request: request, service: s, group: g}
	batch, err := p.run(ctx)
	if p.excess != nil && err == nil {
		if g.NoteExcess(p.excess); batch == nil {
			return nil, p.excess
		}
	}
	return batch, err
}

func (p *poll) run(ctx context.Context) (*Batch, error) {
	for scanEnds := time.Now().Add(minScanTime); !p.Hold.Over() || time.Now().Before(scanEnds); {
		found, err := p.findCandidates(ctx)
		var batch *Batch
		switch {
		case err != nil:
		case len(found.command.Offers) > 0:
			batch, err = p.take(ctx, found)
		case !p.Hold.Over():
			p.waited = true
			err = p.group.Core.Wait(ctx, p.ConsumerGroup, p.holdUntil(found.redelivery), found.arrival)
		case p.waited || p.refreshed:
			return nil, nil
		default: // only a refreshed replica may tell a request that cannot wait that there is nothing
			err = p.refresh(ctx)
		}
		if batch != nil || err != nil {
			return batch, err
		}
	}
	return nil, nil
}

// take proposes the candidates' offers. If they yield nothing it brings the replica up to date.
func (p *poll) take(ctx context.Context, found *candidates) (*Batch, error) {
	if p.waited {
		// One message wakes every waiting request. They go one at a time, so that most see it gone.
		key, turn := turnKey{p.group, p.ConsumerGroupQueue}, make(chan struct{})
		if other, taken := p.service.turns.LoadOrStore(key, turn); taken {
			return nil, p.group.Core.Wait(ctx, p.ConsumerGroup, core.HoldFor(minScanTime, nil), other.(chan struct{}))
		}
		defer close(turn)
		defer p.service.turns.Delete(key)
	}
	if err := ctx.Err(); err != nil {
		return nil, core.Unavailable.Errorf("the request was abandoned: %w", err)
	}
	var popped fsm.Popped
	err := p.propose(ctx, found, &popped)
	switch {
	case len(popped.Deliveries) > 0:
		return p.collect(ctx, &popped, found)
	case err != nil && !errors.Is(err, fsm.ErrStaleOffer) && !errors.Is(err, store.ErrOffsetTooSmall):
		return nil, err
	}
	return nil, p.refresh(ctx)
}

// refresh also reads the log's clock, which the barrier has just set.
func (p *poll) refresh(ctx context.Context) error {
	err := p.group.RefreshQueues(ctx)
	p.refreshed, p.skew = true, p.group.Tables().Now()-p.group.Core.Clock.Now().UnixMilli()
	return err
}

// now estimates the time that the leader would stamp on an entry.
func (p *poll) now() int64 {
	return max(p.group.Core.Clock.Now().UnixMilli()+p.skew, p.group.Tables().Now())
}

// holdUntil shortens the hold to a time of the log's clock.
func (p *poll) holdUntil(logTime int64) core.Hold {
	hold := p.Hold
	if left := logTime - p.now(); left <= time.Until(hold.Until).Milliseconds() {
		hold.Until = time.Now().Add(time.Duration(left) * time.Millisecond)
	}
	return hold
}

func checkNames(receipt fsm.PopReceipt) error {
	return errors.Join(core.CheckTopicName(receipt.Topic), core.CheckGroupName(receipt.ConsumerGroup))
}

// Acknowledge ends the delivery of messages. It acknowledges all that it can, and reports one receipt
// that it could not use: one whose outcome is unknown, if there is any, so that the caller repeats it.
func Acknowledge(g *core.Group, receipts ...fsm.PopReceipt) error {
	for _, receipt := range receipts {
		if err := checkNames(receipt); err != nil {
			return err
		}
	}
	outcomes := make(chan error, len(receipts))
	for _, receipt := range receipts {
		g.Submit(&fsm.Acknowledge{PopReceipt: receipt}, nil, func(err error) { outcomes <- explain(receipt, err) })
	}
	var reported error
	failed := 0
	for range receipts {
		if err := <-outcomes; err != nil {
			if failed++; reported == nil || core.KindOf(err) == core.Unavailable {
				reported = err
			}
		}
	}
	if failed > 0 && len(receipts) > 1 {
		return fmt.Errorf("%d of %d acknowledgements failed; %w", failed, len(receipts), reported)
	}
	return reported
}

// ChangeInvisibility hides a message for a time from now, and returns the stamp of its new receipt.
func ChangeInvisibility(g *core.Group, receipt fsm.PopReceipt, millis int64) (int64, error) {
	if err := errors.Join(checkNames(receipt), checkInvisible(millis, 0)); err != nil {
		return 0, err
	}
	var renewed fsm.Popped
	err := g.Do(&fsm.ChangeInvisibility{PopReceipt: receipt, Invisible: millis}, &renewed)
	return renewed.PopTime, explain(receipt, err)
}

func explain(receipt fsm.PopReceipt, err error) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("offset %d in queue %d of %q: %w", receipt.Offset, receipt.Queue, receipt.Topic, err)
	if errors.Is(err, fsm.ErrNoQueue) { // RocketMQ's class for it
		return core.IllegalMessage.Errorf("%w", err)
	}
	return err
}
