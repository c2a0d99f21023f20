package pop

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/retry"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/store"
)

func checkNames(receipt fsm.PopReceipt) error {
	return errors.Join(core.CheckTopicName(receipt.Topic), core.CheckGroupName(receipt.ConsumerGroup))
}

// Acknowledge ends the delivery of a message without blocking, and then calls done, which must not block.
func Acknowledge(g *core.Group, receipt fsm.PopReceipt, done func(error)) {
	if err := checkNames(receipt); err != nil {
		done(err)
		return
	}
	command := &fsm.Acknowledge{PopReceipt: receipt}
	g.Submit(command, nil, func(err error) { done(explain(command.PopReceipt, err)) })
}

// AcknowledgeAll acknowledges all that it can, and reports one receipt that it could not use: one whose
// outcome is unknown, if there is any, so that the caller repeats it.
func AcknowledgeAll(g *core.Group, receipts ...fsm.PopReceipt) error {
	for _, receipt := range receipts {
		if err := checkNames(receipt); err != nil {
			return err
		}
	}
	outcomes := make(chan error, len(receipts))
	for _, receipt := range receipts {
		Acknowledge(g, receipt, func(err error) { outcomes <- err })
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
	if err := errors.Join(checkNames(receipt), CheckInvisible(millis, 0)); err != nil {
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

// Receipt is one that stands alone, so that any node can use it. What is done with it can be repeated,
// and is repeated until it has outlasted an election.
type Receipt struct {
	fsm.PopReceipt
	// Group is the index of the one that holds the message.
	Group int
}

// Settle acknowledges a message. One that has been acknowledged already is a success too.
func (s *Service) Settle(ctx context.Context, r Receipt) error {
	return s.use(ctx, r.Group, &receiptUse{receipt: r.PopReceipt, action: settle})
}

// SettleAll is Settle for each receipt, all at once. Only those that are relayed, or fail at first, take a goroutine.
func (s *Service) SettleAll(ctx context.Context, receipts []Receipt) []error {
	outcomes := make([]error, len(receipts))
	var pending sync.WaitGroup
	for i, r := range receipts {
		var g *core.Group
		if b := s.core.BrokerAt(r.Group); b != nil {
			g = b.Local()
		}
		again := func() { outcomes[i] = s.Settle(ctx, r) }
		if g == nil {
			pending.Go(again)
			continue
		}
		pending.Add(1)
		Acknowledge(g, r.PopReceipt, func(err error) {
			defer pending.Done()
			if err != nil {
				pending.Go(again)
			}
		})
	}
	pending.Wait()
	return outcomes
}

// Postpone hides a message for a time from now. Its receipt stays valid.
func (s *Service) Postpone(ctx context.Context, r Receipt, millis int64) error {
	if err := CheckInvisible(millis, 0); err != nil {
		return err
	}
	return s.use(ctx, r.Group, &receiptUse{receipt: r.PopReceipt, action: postpone, millis: millis})
}

// GiveUp is retry.GiveUp, also for a message that has been delivered again since. One that is no longer
// in flight is a success, since a client repeats a refused request for ever.
func (s *Service) GiveUp(ctx context.Context, r Receipt, deliveries int32, reason string) error {
	return s.use(ctx, r.Group, &receiptUse{receipt: r.PopReceipt, action: giveUp, deliveries: deliveries, reason: reason})
}

func (s *Service) use(ctx context.Context, group int, use *receiptUse) error {
	b := s.core.BrokerAt(group)
	if err := checkNames(use.receipt); err != nil {
		return err
	} else if b == nil {
		return fsm.ErrStaleReceipt
	}
	err := s.core.Insist(ctx, func() error {
		_, err := s.operations.use.In(ctx, b, use)
		return err
	})
	if errors.Is(err, fsm.ErrNoTopic) || errors.Is(err, fsm.ErrNoQueue) {
		return core.NoMessage.Errorf("the receipt is not valid: %w", err)
	}
	return explain(use.receipt, err)
}

type receiptAction uint8

const (
	settle receiptAction = iota
	postpone
	giveUp
)

// receiptUse is one of those three, as it goes to the group.
type receiptUse struct {
	receipt    fsm.PopReceipt
	action     receiptAction
	millis     int64
	deliveries int32
	reason     string
}

func (u *receiptUse) Fields(c *codec.Coder) {
	u.receipt.Fields(c)
	codec.Int(c, &u.action)
	codec.Int(c, &u.millis)
	codec.Int(c, &u.deliveries)
	codec.String(c, &u.reason)
}

func useReceipt(ctx context.Context, g *core.Group, u *receiptUse) (none core.None, _ error) {
	switch u.action {
	case settle:
		return none, settleIn(ctx, g, u.receipt)
	case postpone:
		return none, g.Do(&fsm.ChangeInvisibility{PopReceipt: u.receipt, Invisible: u.millis, KeepReceipt: true}, nil)
	default:
		return none, giveUpIn(ctx, g, u.receipt, u.deliveries, u.reason)
	}
}

func settleIn(ctx context.Context, g *core.Group, r fsm.PopReceipt) error {
	err := g.Do(&fsm.Acknowledge{PopReceipt: r}, nil)
	if !errors.Is(err, fsm.ErrStaleReceipt) {
		return err
	}
	if err := g.Refresh(ctx); err != nil {
		return err
	}
	if _, done := g.Tables().Delivered(r.ConsumerGroupQueue, r.Offset); done {
		return nil
	}
	return err
}

func giveUpIn(ctx context.Context, g *core.Group, r fsm.PopReceipt, deliveries int32, reason string) error {
	for {
		if err := g.RefreshQueues(ctx); err != nil {
			return err
		}
		valid, _ := g.Tables().Delivered(r.ConsumerGroupQueue, r.Offset)
		if valid == nil || r.PopTime < g.Tables().PopEpoch() && valid.PopTime != r.PopTime { // after a reset, the offset may be another message's
			return nil
		}
		var err error
		if r.Topic == protocol.DeadLetterPrefix+r.ConsumerGroup { // it is a dead letter already, and a copy would come back
			err = g.Do(&fsm.Acknowledge{PopReceipt: *valid}, nil)
		} else {
			err = retry.GiveUp(ctx, g, *valid, deliveries, reason)
		}
		if errors.Is(err, store.ErrOffsetTooSmall) {
			return nil
		} else if !errors.Is(err, fsm.ErrStaleReceipt) {
			return err
		}
	}
}
