package pop

import (
	"errors"
	"fmt"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
)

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
