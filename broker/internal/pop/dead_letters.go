package pop

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/filter"
	"github.com/raftmq/raftmq/broker/internal/retry"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/store"
)

// propose is claims.do for the candidates' command, with dead letters for the messages that it skips.
func (p *poll) propose(ctx context.Context, s *candidates, popped *fsm.Popped) (submitted bool, _ error) {
	if s.skippedBytes > 0 {
		grant, err := p.group.Core.Admit(ctx, core.Copying, s.skippedBytes)
		if err != nil {
			return false, err
		}
		defer grant.Release()
		for i := range s.command.Offers {
			offer := &s.command.Offers[i]
			if offer.Skipped, err = retry.DeadLetters(p.group, p.inQueue(offer.Queue), s.skipped[offer.Queue]); err != nil {
				return false, err
			}
		}
	}
	return p.service.claims.do(p.group, s, popped)
}

// deadLetterRedeliveries takes out of a batch the redeliveries that have had their retries, and those that
// only another member wants, since a message returns to whoever pops next.
func (p *poll) deadLetterRedeliveries(ctx context.Context, b *Batch, match *filter.Filter) error {
	returned := func(d fsm.Delivery) bool { return d.Redeliveries > 0 }
	if p.Topic == protocol.DeadLetterPrefix+p.ConsumerGroup || !match.HasOthers() && !slices.ContainsFunc(b.Deliveries, returned) {
		return nil
	}
	consumerGroup, _ := p.group.Core.ConsumerGroupNow(p.ConsumerGroup)
	limited := consumerGroup.Name != "" && p.group.Tables().Accepts(&fsm.DeadLetterPopped{})
	kept, previousQueue := 0, int32(core.AnyQueue)
	for i, d := range b.Deliveries {
		// In an ordered queue only the first message is sure to have had its turn.
		exhausted := limited && d.Redeliveries > consumerGroup.MaxRetries && (!p.Ordered || d.Queue != previousQueue)
		previousQueue = d.Queue
		given, err := p.onlyOthersWant(ctx, d, b.entries[i], match)
		if given {
			err = retry.GiveUp(ctx, p.group, b.Receipt(d).PopReceipt, 0, retry.SkippedReason)
		} else if exhausted {
			// If there is no room for its letter, it is delivered once more, and so holds nothing up.
			given = retry.GiveUp(ctx, p.group, b.Receipt(d).PopReceipt, d.Redeliveries, fmt.Sprintf("it was delivered %d times and never acknowledged", d.Redeliveries)) == nil
			limited = given
		}
		if err != nil {
			return err
		}
		if !given {
			b.Deliveries[kept], b.entries[kept] = d, b.entries[i]
			kept++
		}
		for next := i + 1; given && p.Ordered && next < len(b.Deliveries) && b.Deliveries[next].Queue == d.Queue; next++ {
			b.Deliveries[next].Redeliveries = 0 // as the FSM has done
		}
	}
	b.Deliveries, b.entries = b.Deliveries[:kept], b.entries[:kept]
	return nil
}

func (p *poll) onlyOthersWant(ctx context.Context, d fsm.Delivery, entry store.Entry, match *filter.Filter) (bool, error) {
	if !match.HasOthers() {
		return false, nil
	}
	grant, err := p.group.Core.Admit(ctx, core.Reading, int(entry.Size))
	if err != nil {
		return false, err
	}
	defer grant.Release()
	r, err := p.group.Store().Read(nil, p.Topic, d.Queue, d.Offset, entry)
	if errors.Is(err, store.ErrOffsetTooSmall) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	properties := record.Record(r).Properties()
	return !match.Match(properties) && match.MatchOthers(properties), nil
}
