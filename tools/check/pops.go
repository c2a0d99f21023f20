package check

import (
	"context"
	"sync"

	"github.com/raftmq/raftmq/tools/check/history"
	"github.com/raftmq/raftmq/tools/client"
)

// pop competes for a queue's messages, and handles those of one answer side by side.
func (w *worker) pop(q history.Queue) {
	for w.rest(pullPause) {
		var popped []client.Popped
		invisible := w.delay()
		call := w.ask(history.Popping, q, func(ctx context.Context, q client.Queue) (err error) {
			popped, err = w.client.Pop(ctx, w.name+popGroup, q, invisible, pullHold)
			return err
		})
		var handlers sync.WaitGroup
		for _, p := range popped {
			handler := w.fork(w.ctx)
			handlers.Go(func() {
				handler.handle(history.Delivery{Call: call, Queue: q, Seen: observe(p.Message), Invisible: invisible}, p)
			})
		}
		handlers.Wait()
	}
}

// handle changes the invisible time of two messages in ten. Until the load stops, it lets two in ten reappear.
func (w *worker) handle(d history.Delivery, p client.Popped) {
	lot := w.random.IntN(10)
	if lot < 2 {
		d.Changed = w.delay()
		d.Change = w.ask(history.Other, d.Queue, func(ctx context.Context, q client.Queue) error {
			return w.client.ChangeInvisibleTime(ctx, q.Address, &p, d.Changed)
		})
	}
	if lot != 1 && lot != 2 || w.writers.Err() != nil {
		d.Ack = w.ask(history.Acknowledging, d.Queue, func(ctx context.Context, q client.Queue) error {
			return w.client.Acknowledge(ctx, q.Address, p)
		})
	}
	w.update(func(h *history.History) { h.Deliveries = append(h.Deliveries, d) })
	if d.Ack.MayHaveActed() {
		w.expect(arrival{message: d.Message, popped: true}, -1)
	}
}
