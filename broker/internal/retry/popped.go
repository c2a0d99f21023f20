package retry

import (
	"context"
	"math"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/record"
)

// GiveUp makes a popped message a dead letter and acknowledges it, in one command. The letter counts
// the deliveries as retries. A reason says that the broker decided it, and not the consumer.
func GiveUp(ctx context.Context, g *core.Group, receipt fsm.PopReceipt, deliveries int32, reason string) error {
	if err := g.CheckSpace(); err != nil {
		return err
	}
	entries, err := g.Store().Entries(nil, receipt.Topic, receipt.Queue, receipt.Offset, 1)
	if err != nil {
		return err
	} else if len(entries) == 0 {
		return fsm.ErrStaleReceipt
	}
	grant, err := g.Core.Admit(ctx, core.Copying, int(entries[0].Size))
	if err != nil {
		return err
	}
	defer grant.Release()
	r, err := g.Store().Read(nil, receipt.Topic, receipt.Queue, receipt.Offset, entries[0])
	if err != nil {
		return err
	}
	retries := min(int64(max(record.Record(r).Message().ReconsumeTimes, 0))+int64(max(deliveries, 0)), math.MaxInt32)
	letter := encodeLetter(r, offerDeadLetterTopic(g, receipt.ConsumerGroup), int32(retries), reason)
	return g.Do(&fsm.DeadLetterPopped{PopReceipt: receipt, DeadLetter: letter}, nil)
}

func encodeLetter(r record.Record, topic string, retries int32, reason string) []byte {
	m := Copy(r)
	m.Topic, m.QueueID, m.ReconsumeTimes = topic, 0, retries
	if m.Properties = m.Properties.Without(record.PropDeadLetterReason); reason != "" {
		m.Properties = m.Properties.With(record.PropDeadLetterReason, reason)
	}
	return core.Encode(m, record.TransactionNone)
}
