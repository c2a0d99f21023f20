package bench

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/tools/client"
	"github.com/raftmq/raftmq/transport"
)

// popHold lets RocketMQ, which gives a queue to one pop at a time, hold the others until it is their turn.
const popHold = 200 * time.Millisecond

// drain measures consumers that take, once, what earlier runs have left in a topic. So it has no warm-up.
type drain struct {
	// ctx ends when the time is up, or all is taken.
	ctx            context.Context
	stop           context.CancelFunc
	began          time.Time
	backlog        int64
	latencies      histogram
	messages, took atomic.Int64
}

func startDrain(ctx context.Context, o Options, admin *client.Client, queues []client.Queue) (*drain, error) {
	backlog, err := joinGroup(ctx, admin, queues, false)
	if err != nil {
		return nil, err
	} else if backlog == 0 {
		return nil, fmt.Errorf("consumer group %s has read all of the topic; add more with a run that sends", receiverGroup)
	}
	d := &drain{began: time.Now(), backlog: backlog}
	d.ctx, d.stop = context.WithCancel(ctx)
	timer := time.AfterFunc(o.Duration, d.stop) // as a deadline it would reach the broker, which may refuse a short one
	context.AfterFunc(d.ctx, func() { timer.Stop() })
	return d, nil
}

// acknowledged counts the messages of one request, with the time from it to their last acknowledgement.
func (d *drain) acknowledged(count int, asked time.Time) {
	if count > 0 {
		d.latencies.add(time.Since(asked))
		d.took.Store(int64(time.Since(d.began)))
	}
	if d.messages.Add(int64(count)) >= d.backlog {
		d.stop()
	}
}

func (d *drain) result(queues int) Result {
	seconds, messages := max(time.Duration(d.took.Load()), time.Microsecond).Seconds(), d.messages.Load()
	return Result{Queues: queues, Seconds: seconds, MessagesPerSecond: float64(messages) / seconds, Latency: d.latencies.summary(), Acknowledged: messages}
}

// pop drains the queues with consumers that each pop from one, and then acknowledge singly and side by side.
func pop(ctx context.Context, o Options, remote *client.Client, queues []client.Queue) (Result, error) {
	d, err := startDrain(ctx, o, remote, queues)
	if err != nil {
		return Result{}, err
	}
	defer d.stop()
	var consumers errgroup.Group
	for i := range max(o.InFlight/o.Pop, len(queues)) {
		consumers.Go(func() (err error) {
			for q := queues[i%len(queues)]; err == nil && d.ctx.Err() == nil; {
				var popped []client.Popped
				asked := time.Now()
				if popped, err = remote.PopSome(ctx, receiverGroup, q, o.Pop, invisibleTime, popHold); err == nil {
					err = acknowledgeEach(ctx, remote, q.Address, popped, o.Client.Timeout)
				}
				if err == nil {
					d.acknowledged(len(popped), asked)
				}
			}
			d.stop()
			return err
		})
	}
	err = consumers.Wait()
	return d.result(len(queues)), err
}

func acknowledgeEach(ctx context.Context, remote *client.Client, address string, popped []client.Popped, timeout time.Duration) error {
	conn, err := remote.Conn(ctx, address)
	if err != nil {
		return err
	}
	defer time.AfterFunc(timeout, conn.Close).Stop()
	var answering sync.WaitGroup
	var failure atomic.Pointer[error]
	answered := func(response *transport.Command, err error) {
		if err != nil {
			failure.Store(new(errors.Join(client.ErrNoAnswer, err)))
		} else if response.Code != protocol.Success {
			failure.Store(new(error(&client.Refusal{Code: response.Code, Remark: response.Remark})))
		}
		answering.Done()
	}
	answering.Add(len(popped))
	var request transport.Command
	for i := range popped {
		popped[i].FillRequest(&request, protocol.AckMessage)
		conn.Go(remote.Signed(&request), answered)
	}
	if answering.Wait(); failure.Load() != nil {
		return fmt.Errorf("acknowledge at %s: %w", address, *failure.Load())
	}
	return nil
}
