package check

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/raftmq/raftmq/tools/check/history"
	"github.com/raftmq/raftmq/tools/client"
)

const (
	// grpcName is added to the run's name for the topic and the FIFO consumer group of the gRPC clients.
	grpcName = "-grpc"
	// grpcProducers each send one message group. They are numbered from firstGRPCProducer, beyond the others.
	grpcProducers, firstGRPCProducer = 4, 10_000
	grpcReceivers                    = 2
	// grpcShare is the part of the run's rate that they add.
	grpcShare = 10
)

// startGRPC starts clients that each begin at another address.
func (w *worker) startGRPC() error {
	for i := range grpcProducers + grpcReceivers {
		first := i % len(w.options.GRPC)
		c, err := client.NewGRPC(slices.Concat(w.options.GRPC[first:], w.options.GRPC[:first]), w.options.Client)
		if err != nil {
			return err
		}
		if w.grpc = append(w.grpc, c); i < grpcProducers {
			w.spawn(w.writers, func(w *worker) { w.produceOverGRPC(c, firstGRPCProducer+i) })
		} else {
			w.spawn(w.readers, func(w *worker) { w.receive(c) })
		}
	}
	return nil
}

// overGRPC makes one call. The client picks the node, and the node the queue.
func (w *worker) overGRPC(do func() error) history.Call {
	return w.timed(history.Other, "", "a gRPC port", w.Now(), do)
}

func (w *worker) produceOverGRPC(c *client.GRPC, producer int) {
	interval := time.Second * grpcProducers * grpcShare / time.Duration(max(w.options.Rate, 1))
	for number := 1; w.rest(interval); number++ {
		send := history.Send{Message: history.Message{Producer: producer, Number: number}}
		w.expect(arrival{message: send.Message, popped: true}, +1)
		send.Call = w.overGRPC(func() (err error) {
			send.Offset, err = c.Send(context.Background(), w.name+grpcName, strconv.Itoa(producer), nil, bodyOf(send.Message))
			return err
		})
		if w.update(func(h *history.History) { h.GRPC.Sends = append(h.GRPC.Sends, send) }); !w.answered(send.Call) || send.Outcome != history.OK {
			w.expect(arrival{message: send.Message, popped: true}, -1)
		}
	}
}

// receive acknowledges in order. Until the load stops, it gives up one answer in twenty halfway.
func (w *worker) receive(c *client.GRPC) {
	name := w.name + grpcName
	for w.rest(pullPause) {
		invisible := w.delay()
		var deliveries []history.Delivery
		var acknowledge []func() error
		call := w.overGRPC(func() error {
			messages, err := c.Receive(context.Background(), name, client.Queue{Topic: name}, invisible, pullHold)
			for _, m := range messages {
				seen := history.Seen{Offset: m.GetSystemProperties().GetQueueOffset(), Retries: int(m.GetSystemProperties().GetDeliveryAttempt()) - 1}
				seen.Message, seen.Intact = recognize(m.Body)
				deliveries = append(deliveries, history.Delivery{Seen: seen, Invisible: invisible})
				acknowledge = append(acknowledge, func() error { return c.Acknowledge(context.Background(), name, m) })
			}
			return err
		})
		count := len(deliveries)
		if w.random.IntN(20) == 0 && w.writers.Err() == nil {
			count /= 2
		}
		for i := range deliveries {
			d := &deliveries[i]
			if d.Call = call; i < count {
				if d.Ack = w.overGRPC(acknowledge[i]); d.Ack.Outcome != history.OK {
					count = 0
				}
			}
			if d.Ack.MayHaveActed() {
				w.expect(arrival{message: d.Message, popped: true}, -1)
			}
		}
		w.update(func(h *history.History) { h.GRPC.Deliveries = append(h.GRPC.Deliveries, deliveries...) })
	}
}

// noteGRPCExpiry finds the offset below which retention may have taken a message of the gRPC clients.
func (r *Run) noteGRPCExpiry(ctx context.Context) {
	for _, broker := range r.routes.brokers() {
		_ = r.retry(ctx, func() error { // without an answer, every message is owed
			_ = r.routes.refresh(ctx)
			first, err := r.client.MinOffset(ctx, client.Queue{Topic: r.name + grpcName, Broker: broker, Address: r.routes.replicas(broker)[0]})
			r.update(func(h *history.History) { h.GRPC.ExpiredBelow = max(h.GRPC.ExpiredBelow, first) })
			return err
		})
	}
}
