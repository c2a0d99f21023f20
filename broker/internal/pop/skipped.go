package pop

import (
	"context"
	"errors"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/filter"
	"github.com/raftmq/raftmq/broker/internal/retry"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/store"
)

// propose submits the candidates' command, with dead letters for the messages that it skips.
func (p *poll) propose(ctx context.Context, s *candidates, popped *fsm.Popped) error {
	if s.skippedBytes > 0 {
		grant, err := p.group.Core.Admit(ctx, core.Copying, s.skippedBytes)
		if err != nil {
			return err
		}
		defer grant.Release()
		for i := range s.command.Offers {
			offer := &s.command.Offers[i]
			if offer.Skipped, err = retry.DeadLetters(p.group, p.inQueue(offer.Queue), s.skipped[offer.Queue]); err != nil {
				return err
			}
		}
	}
	return p.group.Do(s.command, popped)
}

// deadLetterRedeliveries makes dead letters of the redeliveries that only another member wants. A message returns to
// whoever pops next, and a client acknowledges unseen one whose tag it does not subscribe to.
func (p *poll) deadLetterRedeliveries(ctx context.Context, b *Batch, match *filter.Filter) error {
	if !match.NeedsProperties() || match.Tags() == nil {
		return nil
	}
	skipped, err := p.skippedRedeliveries(ctx, b, match)
	for queue := range skipped {
		err = errors.Join(err, retry.DeadLetterSkipped(ctx, p.group, p.inQueue(queue), skipped[queue]))
	}
	return err
}

// skippedRedeliveries finds them, by queue.
func (p *poll) skippedRedeliveries(ctx context.Context, b *Batch, match *filter.Filter) (map[int32]core.SelectedList, error) {
	grant, err := p.group.Core.Admit(ctx, core.Reading, b.Bytes())
	if err != nil {
		return nil, err
	}
	defer grant.Release()
	skipped := map[int32]core.SelectedList{}
	for i, d := range b.Deliveries {
		if d.Redeliveries == 0 {
			continue
		}
		r, err := p.group.Store().Read(nil, p.Topic, d.Queue, d.Offset, b.entries[i])
		if errors.Is(err, store.ErrOffsetTooSmall) {
			continue
		} else if err != nil {
			return nil, err
		}
		if properties := record.Record(r).Properties(); !match.Match(properties) && match.MatchOthers(properties) {
			skipped[d.Queue] = append(skipped[d.Queue], core.Selected{Offset: d.Offset, Entry: b.entries[i]})
		}
	}
	return skipped, nil
}
