package admin

import (
	"fmt"
	"slices"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/retry"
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
	spans := a.waitingSpans(name)
	dead := &api.DeadLetters{Waiting: size(spans), Spans: describeSpans(spans)}
	err = page.merge(protocol.DeadLetterPrefix+name, spans, false)
	dead.Messages = page.messages
	return dead, err
}

// waitingSpans returns a consumer group's dead letters that have not been redriven, in each group that has any.
func (a *Admin) waitingSpans(consumerGroup string) (spans []span) {
	for _, g := range a.core.Groups() {
		if from, to := retry.Waiting(g, consumerGroup); from < to {
			spans = append(spans, span{g, 0, from, to})
		}
	}
	return spans
}

func describeSpans(spans []span) (described []api.Span) {
	for _, s := range spans {
		described = append(described, api.Span{Broker: s.group.Name(), From: int64(s.from), To: int64(s.to)})
	}
	return described
}

// namedSpans checks the spans that a redrive names. Without any it takes those that wait now.
func (a *Admin) namedSpans(consumerGroup string, named []api.Span) (spans []span, _ error) {
	if named == nil {
		return a.waitingSpans(consumerGroup), nil
	}
	for _, s := range named {
		g := a.core.GroupNamed(s.Broker)
		if g == nil || slices.ContainsFunc(spans, func(other span) bool { return other.group == g }) {
			return nil, core.Invalid.Errorf("the broker name %.127q is unknown or has two spans; give the spans that the list of dead letters gave", s.Broker)
		}
		first, end := retry.Waiting(g, consumerGroup)
		if s.From < 0 || s.From > int64(first) || s.To < s.From || s.To > int64(end) {
			return nil, core.Invalid.Errorf("%s has had no dead letters waiting from %d to %d; give the spans that the list of dead letters gave", s.Broker, s.From, s.To)
		}
		spans = append(spans, span{g, 0, store.QueueOffset(s.From), store.QueueOffset(s.To)})
	}
	return spans, nil
}

// unfinished returns what still waits of some spans, and how many more must go until count have.
func unfinished(consumerGroup string, spans []span, count int64) (left []span, remaining int64) {
	for _, s := range spans {
		if s.from, _ = retry.Waiting(s.group, consumerGroup); s.from < s.to {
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
	spans, err := a.namedSpans(name, body.Spans)
	if err != nil {
		return nil, err
	}
	left, remaining := unfinished(name, spans, body.Count)
	due, err := oldest(a.ctx, protocol.DeadLetterPrefix+name, left, min(remaining, maxRedrive))
	if err != nil {
		return nil, core.Unchanged(err)
	}
	answer := &api.Redriven{Spans: describeSpans(spans)}
	for _, s := range due {
		moved, err := retry.Redrive(a.ctx, s.group, consumerGroup, s.to)
		if answer.Redriven += moved; err != nil && answer.Redriven == 0 {
			return nil, core.Unchanged(err)
		} else if err != nil {
			return nil, fmt.Errorf("after %d were redriven: %w", answer.Redriven, err)
		}
	}
	if err := a.Refresh(); err != nil {
		return nil, fmt.Errorf("after %d were redriven: %w", answer.Redriven, err)
	}
	_, answer.Remaining = unfinished(name, spans, body.Count)
	answer.Waiting = size(a.waitingSpans(name))
	return answer, nil
}
