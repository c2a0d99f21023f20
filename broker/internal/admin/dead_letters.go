package admin

import (
	"context"
	"fmt"
	"slices"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/retry"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/api"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/store"
)

// maxRedrive keeps one request short. The caller repeats it.
const maxRedrive = 1000

// DeadLetters returns the oldest that have not been redriven.
func (a *Admin) DeadLetters(name string, pageSize PageSize) (*api.DeadLetters, error) {
	page, err := a.newPage(protocol.DeadLetterPrefix+name, pageSize)
	if err == nil {
		_, err = a.existingConsumerGroup(name)
	}
	if err != nil {
		return nil, err
	}
	waiting, err := a.waiting(name)
	if err != nil {
		return nil, err
	}
	spans := nonEmpty(waiting)
	dead := &api.DeadLetters{Waiting: size(spans), Spans: describeSpans(spans)}
	err = page.merge(protocol.DeadLetterPrefix+name, spans, false)
	dead.Messages = page.messages
	return dead, err
}

// waiting returns a consumer group's dead letters that have not been redriven, in each group that has the topic for them.
func (a *Admin) waiting(consumerGroup string) (spans []span, _ error) {
	if err := a.core.RefreshPlaces(a.ctx); err != nil {
		return nil, err
	}
	brokers := a.core.Around(protocol.DeadLetterPrefix+consumerGroup, protocol.RetryTopicPrefix+consumerGroup)
	ranges, err := a.services.operations.waiting.InEach(a.ctx, brokers, consumerGroup)
	for i, r := range ranges {
		spans = append(spans, span{brokers[i], 0, r[0], r[1]})
	}
	return spans, err
}

func readWaiting(ctx context.Context, g *core.Group, consumerGroup string) ([2]store.QueueOffset, error) {
	err := g.RefreshQueues(ctx)
	from, to := retry.Waiting(g, consumerGroup)
	return [2]store.QueueOffset{from, to}, err
}

func nonEmpty(spans []span) []span {
	return slices.DeleteFunc(slices.Clone(spans), func(s span) bool { return s.from >= s.to })
}

// spanIn returns the one in a group, or an empty one.
func spanIn(spans []span, b *core.Broker) span {
	if at := slices.IndexFunc(spans, func(s span) bool { return s.group == b }); at >= 0 {
		return spans[at]
	}
	return span{group: b}
}

func describeSpans(spans []span) (described []api.Span) {
	for _, s := range spans {
		described = append(described, api.Span{Broker: s.group.Name(), From: int64(s.from), To: int64(s.to)})
	}
	return described
}

// namedSpans checks the spans that a redrive names. Without any it takes those that wait now.
func (a *Admin) namedSpans(waiting []span, named []api.Span) (spans []span, _ error) {
	if named == nil {
		return nonEmpty(waiting), nil
	}
	for _, s := range named {
		g := a.core.BrokerNamed(s.Broker)
		if g == nil || slices.ContainsFunc(spans, func(other span) bool { return other.group == g }) {
			return nil, core.Invalid.Errorf("the broker name %.127q is unknown or has two spans; give the spans that the list of dead letters gave", s.Broker)
		}
		if now := spanIn(waiting, g); s.From < 0 || s.From > int64(now.from) || s.To < s.From || s.To > int64(now.to) {
			return nil, core.Invalid.Errorf("%s has had no dead letters waiting from %d to %d; give the spans that the list of dead letters gave", s.Broker, s.From, s.To)
		}
		spans = append(spans, span{g, 0, store.QueueOffset(s.From), store.QueueOffset(s.To)})
	}
	return spans, nil
}

// unfinished returns what still waits of some spans, and how many more must go until count have.
func unfinished(waiting, spans []span, count int64) (left []span, remaining int64) {
	for _, s := range spans {
		if s.from = spanIn(waiting, s.group).from; s.from < s.to {
			left = append(left, s)
		}
	}
	return left, max(0, min(count, size(spans))-(size(spans)-size(left)))
}

// Redrive is bound to spans, so that those that die again meanwhile stay, and a repeat takes no other.
func (a *Admin) Redrive(name string, body api.Redrive) (*api.Redriven, error) {
	if body.Count < 1 {
		return nil, core.Invalid.Errorf("count is %d; give the most dead letters to redrive, at least 1", body.Count)
	}
	consumerGroup, err := a.existingConsumerGroup(name)
	if err != nil {
		return nil, err
	}
	waiting, err := a.waiting(name)
	if err != nil {
		return nil, core.Unchanged(err)
	}
	spans, err := a.namedSpans(waiting, body.Spans)
	if err != nil {
		return nil, err
	}
	left, remaining := unfinished(waiting, spans, body.Count)
	due, err := a.oldest(protocol.DeadLetterPrefix+name, left, min(remaining, maxRedrive))
	if err != nil {
		return nil, core.Unchanged(err)
	}
	answer := &api.Redriven{Spans: describeSpans(spans)}
	for _, s := range due {
		moved, err := a.services.operations.redrive.In(a.ctx, s.group, redriveRequest{consumerGroup, s.to})
		if answer.Redriven += moved.Count; moved.Failure != "" {
			err = moved.Kind.Errorf("%s", moved.Failure)
		}
		if err != nil && answer.Redriven == 0 {
			return nil, core.Unchanged(err)
		} else if err != nil {
			return nil, fmt.Errorf("after %d were redriven: %w", answer.Redriven, err)
		}
	}
	if waiting, err = a.waiting(name); err != nil {
		return nil, fmt.Errorf("after %d were redriven: %w", answer.Redriven, err)
	}
	_, answer.Remaining = unfinished(waiting, spans, body.Count)
	answer.Waiting = size(waiting)
	return answer, nil
}

type redriveRequest struct {
	ConsumerGroup fsm.ConsumerGroup
	Below         store.QueueOffset
}

// redriven has the failure that came after some were moved, since a failed operation has no answer.
type redriven struct {
	Count   int64
	Failure string
	Kind    core.Kind
}

func redriveIn(ctx context.Context, g *core.Group, r redriveRequest) (redriven, error) {
	moved, err := retry.Redrive(ctx, g, r.ConsumerGroup, r.Below)
	if err != nil && moved > 0 {
		return redriven{moved, err.Error(), core.KindOf(err)}, nil
	}
	return redriven{Count: moved}, err
}
