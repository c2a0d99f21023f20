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

// Batch is the answer to a pop. It holds no bodies, so it is cheap to keep for a slow client.
type Batch struct {
	fsm.Popped
	// Backlog estimates the messages that remain to be popped.
	Backlog int64

	// Topic is the request's, or for a Receive maybe the retry topic.
	Topic string

	service       *Service
	broker        *core.Broker
	group         *core.Group // nil if another node has taken it
	consumerGroup string
	receive       *receive      // if it answers one
	entries       []store.Entry // of the Deliveries; zero for one that has expired
}

// awaitReadable waits until the local replica can read what was popped: a message that returns may have
// been popped first on a node that is ahead.
func (b *Batch) awaitReadable(ctx context.Context) error {
	if slices.ContainsFunc(b.Deliveries, func(d fsm.Delivery) bool { return d.Offset >= b.group.Store().Bounds(b.Topic, d.Queue).Dispatched }) {
		return b.group.RefreshQueues(ctx)
	}
	return nil
}

func (p *poll) collect(ctx context.Context, popped *fsm.Popped, found *candidates) (*Batch, error) {
	backlog := found.backlog
	for _, d := range popped.Deliveries {
		if d.Redeliveries == 0 {
			backlog--
		}
	}
	b := &Batch{Popped: *popped, Backlog: max(backlog, 0), Topic: p.Topic, broker: p.broker, group: p.group, consumerGroup: p.ConsumerGroup}
	if err := b.awaitReadable(ctx); err != nil {
		return nil, err
	}
	b.entries = make([]store.Entry, len(b.Deliveries))
	for i := 0; i < len(b.Deliveries); {
		first := b.Deliveries[i]
		entries, err := p.group.Store().Entries(nil, p.Topic, first.Queue, first.Offset, adjacent(b.Deliveries[i:]))
		switch {
		case errors.Is(err, store.ErrOffsetTooSmall):
			i++
		case err != nil:
			return nil, err
		case len(entries) == 0:
			return nil, core.NotFound.Errorf("queue %d of %q has no message at offset %d", first.Queue, p.Topic, first.Offset)
		default:
			i += copy(b.entries[i:], entries)
		}
	}
	return b, p.deadLetterRedeliveries(ctx, b, found.match)
}

// adjacent returns how many deliveries, from the first on, follow each other in one queue. Their entries take one read.
func adjacent(deliveries []fsm.Delivery) int {
	first, n := deliveries[0], 1
	for n < len(deliveries) && deliveries[n].Queue == first.Queue && deliveries[n].Offset == first.Offset+store.QueueOffset(n) {
		n++
	}
	return n
}

// Receipt returns that of one of the deliveries.
func (b *Batch) Receipt(d fsm.Delivery) Receipt {
	at := fsm.ConsumerGroupQueue{Topic: b.Topic, ConsumerGroup: b.consumerGroup, Queue: d.Queue}
	return Receipt{fsm.PopReceipt{ConsumerGroupQueue: at, Offset: d.Offset, PopTime: b.PopTime}, b.broker.Index()}
}

// GroupIndex returns that of the group that holds the messages.
func (b *Batch) GroupIndex() int { return b.broker.Index() }

// Bytes returns the size of the messages' records.
func (b *Batch) Bytes() (size int) {
	for _, entry := range b.entries {
		size += int(entry.Size)
	}
	return size
}

// Read calls use with the messages' records, back to back, and in buffer if they fit. Those that have expired since the pop
// are left out, of Deliveries too. Only a caller who was admitted for them may keep them.
func (b *Batch) Read(ctx context.Context, buffer []byte, use func(records []byte)) error {
	if b.group == nil {
		return b.readRemote(ctx, use)
	}
	grant, err := b.group.Core.Admit(ctx, core.Reading, b.Bytes())
	if err != nil {
		return err
	}
	defer grant.Release()
	records := slices.Grow(buffer, b.Bytes())
	kept := 0
	for i, d := range b.Deliveries {
		start := len(records)
		if records, err = b.group.Store().Read(records, b.Topic, d.Queue, d.Offset, b.entries[i]); errors.Is(err, store.ErrOffsetTooSmall) {
			continue
		} else if err != nil {
			return err
		}
		records, b.Deliveries[kept], b.entries[kept] = rewriteDelivered(records, start, d.Redeliveries), d, b.entries[i]
		kept++
	}
	b.Deliveries, b.entries = b.Deliveries[:kept], b.entries[:kept]
	use(records)
	return nil
}

// rewriteDelivered makes the last record, which begins at start, what the consumer must see. It never grows, so it
// stays within the limits that it was stored under. A client makes no receipt for a message that has one already.
func rewriteDelivered(records []byte, start int, redeliveries int32) []byte {
	r := record.Record(records[start:])
	if redeliveries == 0 && r.Property(record.PropPopReceipt) == nil {
		return records
	}
	r = slices.Clone(r)
	message := r.Message()
	message.ReconsumeTimes = int32(min(int64(message.ReconsumeTimes)+int64(redeliveries), math.MaxInt32))
	message.Properties = message.Properties.Without(record.PropPopReceipt)
	return core.AppendStamped(records[:start], &message, r.QueueOffset(), r.LogOffset(), r.StoreTime())
}
