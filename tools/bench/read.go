package bench

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/raftmq/raftmq/tools/client"
)

const (
	// dueProperty holds when a measured send was due, in nanoseconds since the run began.
	dueProperty = "BENCH_DUE"
	holdTime    = 15 * time.Second
)

// consumers keep a pull waiting on each queue of a load.
type consumers struct {
	load      *load
	client    *client.Client
	cancel    context.CancelFunc
	running   sync.WaitGroup
	latencies histogram
	failure   atomic.Pointer[error]
}

func startConsumers(o Options, l *load) *consumers {
	ctx, cancel := context.WithCancel(context.Background())
	f := &consumers{load: l, client: client.New(o.Client), cancel: cancel}
	for _, t := range l.targets {
		if o.GRPC != nil {
			f.running.Go(func() { f.receive(ctx, t) })
		} else {
			f.running.Go(func() { f.run(ctx, t) })
		}
	}
	return f
}

func (f *consumers) run(ctx context.Context, t *target) {
	q := t.queues[0]
	if f.load.ConsumeAt != "" {
		q.Address = f.load.ConsumeAt
	}
	for next := t.before; ctx.Err() == nil; {
		pulled, err := f.client.Pull(ctx, client.ToolsGroup, "*", q, next, holdTime)
		if err != nil {
			f.failure.Store(&err)
			time.Sleep(failurePause)
			continue
		}
		for _, m := range pulled.Messages {
			f.noteDelivery(string(m.Property(dueProperty)))
		}
		next = pulled.Next
		t.delivered.Add(int64(len(pulled.Messages)))
	}
}

// noteDelivery times a message by its dueProperty, if it has one.
func (f *consumers) noteDelivery(due string) {
	if nanos, err := strconv.ParseInt(due, 10, 64); err == nil {
		f.latencies.add(time.Since(f.load.began) - time.Duration(nanos))
	}
}

// finish gives the consumer one timeout to get the rest.
func (f *consumers) finish(result *Result) {
	deadline := time.Now().Add(f.load.Client.Timeout)
	for _, t := range f.load.targets {
		for t.delivered.Load() < t.grown && time.Now().Before(deadline) {
			time.Sleep(time.Millisecond)
		}
		if got := t.delivered.Load(); got != t.grown {
			mismatch := fmt.Sprintf("%s grew by %d, but its consumer got %d", t, t.grown, got)
			if err := f.failure.Load(); err != nil {
				mismatch += fmt.Sprintf(" (%s)", *err)
			}
			result.Mismatches = append(result.Mismatches, mismatch)
		}
	}
	result.Delivery = new(f.latencies.summary())
}

func (f *consumers) stop() {
	f.cancel()
	f.running.Wait()
	f.client.Close()
}

// Read measures a consumer that is far behind: on each connection, a reader for each queue pulls all that it
// holds, and starts again. The result's latency is that of a pull. With Pop or GRPC it drains the topic instead.
func Read(ctx context.Context, o Options) (Result, error) {
	remote := client.New(o.Client)
	defer remote.Close()
	targets, err := findTargets(ctx, remote, o)
	if err != nil {
		return Result{}, err
	}
	if o.GRPC != nil {
		return readOverGRPC(ctx, o, remote, targets[0])
	}
	if o.Pop > 0 {
		var queues []client.Queue
		for _, t := range targets {
			queues = append(queues, t.queues...)
		}
		return pop(ctx, o, remote, queues)
	}
	var latencies histogram
	var messages atomic.Int64
	opens := time.Now().Add(o.Warmup)
	closes := opens.Add(o.Duration)
	readers, reading := errgroup.WithContext(ctx)
	clients := make([]*client.Client, o.Connections)
	for i := range clients {
		clients[i] = client.New(o.Client)
		defer clients[i].Close()
	}
	for i := range len(clients) * len(targets) {
		t, connection := targets[i/len(clients)], i%len(clients)
		readers.Go(func() error {
			next := t.before / int64(len(clients)) * int64(connection) // apart, so that no reader warms a cache for another
			for asked := time.Now(); t.before > 0 && asked.Before(closes); asked = time.Now() {
				pulled, err := clients[connection].Pull(reading, client.ToolsGroup, "*", t.queues[0], next, 0)
				if err != nil {
					return fmt.Errorf("%s: %w", t, err)
				}
				if asked.After(opens) {
					latencies.add(time.Since(asked))
					messages.Add(int64(len(pulled.Messages)))
				}
				if next = pulled.Next; next >= t.before {
					next = 0
				}
			}
			return nil
		})
	}
	if err := readers.Wait(); err != nil {
		return Result{}, err
	}
	if messages.Load() == 0 {
		return Result{}, errors.New("the topic holds no message; fill it with a run that sends")
	}
	seconds := time.Since(opens).Seconds()
	return Result{Queues: len(targets), Seconds: seconds, MessagesPerSecond: float64(messages.Load()) / seconds, Latency: latencies.summary()}, nil
}
