package retry

import (
	"context"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
)

// SkippedReason is that of a dead letter which its consumer group never got.
const SkippedReason = "members disagree: one subscribes to this message, and another with a different filter read its queue"

// DeadLetters makes dead letters of a queue's skipped messages, for a command that is submitted next. The
// caller has admitted their Bytes.
func DeadLetters(g *core.Group, q fsm.ConsumerGroupQueue, skipped core.SelectedList) ([]fsm.Skipped, error) {
	if len(skipped) == 0 {
		return nil, nil
	}
	if err := g.CheckSpace(); err != nil {
		return nil, err
	}
	topic := offerDeadLetterTopic(g, q.ConsumerGroup)
	letters := make([]fsm.Skipped, len(skipped))
	for i, message := range skipped {
		r, err := g.Store().Read(nil, q.Topic, q.Queue, message.Offset, message.Entry)
		if err != nil {
			return nil, err
		}
		letters[i] = fsm.Skipped{Offset: message.Offset, DeadLetter: encodeLetter(r, topic, 0, SkippedReason)}
	}
	return letters, nil
}

// deadLetterSkipped makes dead letters of those of a queue's skipped messages that have none yet.
func deadLetterSkipped(ctx context.Context, g *core.Group, q fsm.ConsumerGroupQueue, skipped core.SelectedList) error {
	if len(skipped) == 0 {
		return nil
	}
	grant, err := g.Core.Admit(ctx, core.Copying, skipped.Bytes())
	if err != nil {
		return err
	}
	defer grant.Release()
	history, _ := g.Store().TopicID(q.Topic)
	letters, err := DeadLetters(g, q, skipped)
	if err != nil {
		return err
	}
	return g.Do(&fsm.DeadLetterSkipped{ConsumerGroupQueue: q, History: history, Skipped: letters}, nil)
}
