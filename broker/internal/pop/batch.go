package pop

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/store"
)

// propReceipt is where a client keeps a message's receipt. It makes none for a message that has
// one, as a message does that a consumer popped and sent on.
const propReceipt = "POP_CK"

// Batch is the answer to a pop. It holds no bodies, so it is cheap to keep for a slow client.
type Batch struct {
	fsm.Popped
	// Backlog estimates the messages that remain to be popped.
	Backlog int64

	group *core.Group
	topic string
}

// collect waits until the local replica can read what was popped: a message that returns may have
// been popped first on a node that is ahead.
func (p *poll) collect(ctx context.Context, popped *fsm.Popped, backlog int64) (*Batch, error) {
	unreadable := func(d fsm.Delivery) bool { return d.Offset >= p.group.Store().Bounds(p.Topic, d.Queue).Dispatched }
	if slices.ContainsFunc(popped.Deliveries, unreadable) {
		if err := p.group.RefreshQueues(ctx); err != nil {
			return nil, err
		}
	}
	for _, d := range popped.Deliveries {
		if d.Redeliveries == 0 {
			backlog--
		}
	}
	return &Batch{Popped: *popped, Backlog: max(backlog, 0), group: p.group, topic: p.Topic}, nil
}

// Read returns the messages' records, back to back. Those that have expired since the pop are left
// out, of Deliveries too.
func (b *Batch) Read() ([]byte, error) {
	var records []byte
	var read []fsm.Delivery
	for _, d := range b.Deliveries {
		r, err := b.group.RecordIn(b.topic, d.Queue, d.Offset)
		if errors.Is(err, store.ErrOffsetTooSmall) {
			continue
		} else if err != nil {
			return nil, err
		}
		records, read = appendDelivered(records, r, d.Redeliveries), append(read, d)
	}
	b.Deliveries = read
	return records, nil
}

// appendDelivered appends a record as the consumer must see it. It never grows, so it stays within
// the limits that it was stored under.
func appendDelivered(dst []byte, r record.Record, redeliveries int32) []byte {
	if redeliveries == 0 && r.Property(propReceipt) == nil {
		return append(dst, r...)
	}
	message := r.Message()
	message.ReconsumeTimes = int32(min(int64(message.ReconsumeTimes)+int64(redeliveries), math.MaxInt32))
	message.Properties = message.Properties.Without(propReceipt)
	start := len(dst)
	dst = record.Append(dst, &message)
	record.Record(dst[start:]).Stamp(r.QueueOffset(), r.LogOffset(), r.StoreTime())
	return dst
}
