package retry

import (
	"context"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
)

const strayReason = "members disagree: one subscribes to this message, and another with a different filter read its queue"

// StrayBytes returns what Letters must be admitted for.
func StrayBytes(strays []core.Selected) (size int) {
	for _, stray := range strays {
		size += int(stray.Size)
	}
	return size
}

// Letters reads a queue's strays and makes dead letters of them, for a command that is submitted next.
func Letters(g *core.Group, q fsm.ConsumerGroupQueue, strays []core.Selected) ([]fsm.Stray, error) {
	if len(strays) == 0 {
		return nil, nil
	}
	if err := g.Core.CheckSpace(); err != nil {
		return nil, err
	}
	topic := protocol.DeadLetterPrefix + q.ConsumerGroup
	letters := make([]fsm.Stray, len(strays))
	for i, stray := range strays {
		r, err := g.Store().Read(nil, q.Topic, q.Queue, stray.Offset, stray.Entry)
		if err != nil {
			return nil, err
		}
		m := Copy(r)
		m.Topic, m.QueueID, m.ReconsumeTimes = topic, 0, 0
		m.Properties = m.Properties.With(record.PropDeadLetterReason, strayReason)
		letters[i] = fsm.Stray{Offset: stray.Offset, Letter: core.Encode(m, record.TransactionNone)}
	}
	g.Core.OfferTopic(core.NewTopic(topic, 1))
	return letters, nil
}

// SetAside is a core.PullRule. It stores a pull's strays before the consumer can move past them.
func SetAside(ctx context.Context, g *core.Group, pull *core.Pull, pulled *core.Pulled) error {
	return KeepStrays(ctx, g, pull.ConsumerGroupQueue, pulled.Strays)
}

// KeepStrays makes dead letters of those of a queue's strays that have none yet.
func KeepStrays(ctx context.Context, g *core.Group, q fsm.ConsumerGroupQueue, strays []core.Selected) error {
	if len(strays) == 0 {
		return nil
	}
	grant, err := g.Core.Admit(ctx, core.Copying, StrayBytes(strays))
	if err != nil {
		return err
	}
	defer grant.Release()
	history, _ := g.Store().TopicID(q.Topic)
	letters, err := Letters(g, q, strays)
	if err != nil {
		return err
	}
	return g.Do(&fsm.SetAside{ConsumerGroupQueue: q, History: history, Strays: letters}, nil)
}
