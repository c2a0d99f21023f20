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

// propose submits the survey's command, with letters for its strays.
func (p *poll) propose(ctx context.Context, s *survey, popped *fsm.Popped) error {
	if s.strayBytes > 0 {
		grant, err := p.group.Core.Admit(ctx, core.Copying, s.strayBytes)
		if err != nil {
			return err
		}
		defer grant.Release()
		for i := range s.command.Offers {
			offer := &s.command.Offers[i]
			if offer.Strays, err = retry.Letters(p.group, fsm.ConsumerGroupQueue{Topic: p.Topic, ConsumerGroup: p.ConsumerGroup, Queue: offer.Queue}, s.strays[offer.Queue]); err != nil {
				return err
			}
		}
	}
	return p.group.Do(s.command, popped)
}

// keepReturnedStrays sets aside the redeliveries that only another member wants. A message returns to
// whoever pops next, and a client acknowledges unseen one whose tag it does not subscribe to.
func (p *poll) keepReturnedStrays(ctx context.Context, b *Batch, match *filter.Filter) error {
	if !match.NeedsProperties() || match.Tags() == nil {
		return nil
	}
	strays, err := p.returnedStrays(ctx, b, match)
	for queue := range strays {
		err = errors.Join(err, retry.KeepStrays(ctx, p.group, fsm.ConsumerGroupQueue{Topic: p.Topic, ConsumerGroup: p.ConsumerGroup, Queue: queue}, strays[queue]))
	}
	return err
}

// returnedStrays finds them, by queue.
func (p *poll) returnedStrays(ctx context.Context, b *Batch, match *filter.Filter) (map[int32][]core.Selected, error) {
	grant, err := p.group.Core.Admit(ctx, core.Reading, b.Bytes())
	if err != nil {
		return nil, err
	}
	defer grant.Release()
	strays := map[int32][]core.Selected{}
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
		if properties := record.Record(r).Properties(); !match.Match(properties) && match.MatchRival(properties) {
			strays[d.Queue] = append(strays[d.Queue], core.Selected{Offset: d.Offset, Entry: b.entries[i]})
		}
	}
	return strays, nil
}
