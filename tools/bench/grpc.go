package bench

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	pb "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"golang.org/x/sync/errgroup"

	"github.com/raftmq/raftmq/tools/client"
)

const (
	// receiverGroup is the consumer group of the runs that pop, or receive over gRPC.
	receiverGroup = "raftmq-bench"
	// receivers each have one receive under way, and then acknowledge its messages singly and side by side.
	receivers = 8
	// The invisible time and the hold are within what RocketMQ's proxy allows.
	invisibleTime, receiveHold = time.Minute, 5 * time.Second
)

// sendEachOverGRPC keeps one goroutine for a sender, since a new one would have to grow its stack for every send.
func (s *sender) sendEachOverGRPC(finished <-chan struct{}) {
	for {
		select {
		case <-s.turns:
			s.sendOverGRPC()
		case <-finished:
			return
		}
	}
}

func (s *sender) sendOverGRPC() {
	var properties map[string]string
	if s.Consume && s.measuring.Load() {
		properties = map[string]string{dueProperty: strconv.FormatInt(int64(s.due.Sub(s.began)), 10)}
	}
	bodies := make([][]byte, s.Batch)
	for i := range bodies {
		bodies[i] = s.body
	}
	if _, err := s.grpc.Send(context.Background(), s.Topic, "", properties, bodies...); err != nil {
		s.fail(err)
	} else {
		s.succeed()
	}
}

// joinGroup creates receiverGroup. It moves the group to the end of each queue, or else lets it go on where it is.
func joinGroup(ctx context.Context, admin *client.Client, queues []client.Queue, atEnd bool) (backlog int64, _ error) {
	for _, q := range queues {
		err := admin.PutGroup(ctx, q.Address, client.Group{Name: receiverGroup})
		first, badFirst := admin.MinOffset(ctx, q)
		end, badEnd := admin.MaxOffset(ctx, q)
		offset, _, badOffset := admin.GroupOffset(ctx, receiverGroup, q)
		if offset = max(offset, first); atEnd {
			offset = end
		}
		if err = errors.Join(err, badFirst, badEnd, badOffset); err == nil {
			err = admin.CommitOffset(ctx, receiverGroup, q, offset)
		}
		if err != nil {
			return 0, fmt.Errorf("prepare consumer group %s on queue %s: %w", receiverGroup, q, err)
		}
		backlog += end - offset
	}
	return backlog, nil
}

// receiveAll receives and acknowledges until ctx ends. handle hears of each receive that found messages, and
// done of their acknowledgement. A failure ends it, unless failed returns nil for it.
func receiveAll(ctx context.Context, o Options, t *target, handle func([]*pb.Message), done func(count int, asked time.Time), failed func(error) error) error {
	consumer, err := client.NewGRPC(o.GRPC, o.Client)
	if err != nil {
		return err
	}
	defer consumer.Close()
	if err := consumer.Subscribe(ctx, receiverGroup, o.Topic); err != nil {
		return err
	}
	running, ctx := errgroup.WithContext(ctx)
	for receiver := range receivers {
		running.Go(func() error {
			for turn := receiver; ctx.Err() == nil; turn++ {
				asked := time.Now()
				messages, err := consumer.Receive(ctx, receiverGroup, t.queues[turn%len(t.queues)], invisibleTime, receiveHold)
				handle(messages)
				var acknowledging errgroup.Group
				for _, m := range messages {
					acknowledging.Go(func() error { return consumer.Acknowledge(context.WithoutCancel(ctx), receiverGroup, m) })
				}
				if err = errors.Join(err, acknowledging.Wait()); err == nil {
					done(len(messages), asked)
				} else if ctx.Err() == nil && failed(err) != nil {
					return err
				}
			}
			return nil
		})
	}
	return running.Wait()
}

// receive is run over gRPC.
func (f *consumers) receive(ctx context.Context, t *target) {
	failed := func(err error) error {
		f.failure.Store(&err)
		time.Sleep(failurePause)
		return nil
	}
	handle := func(messages []*pb.Message) {
		for _, m := range messages {
			f.noteDelivery(m.UserProperties[dueProperty])
		}
	}
	if err := receiveAll(ctx, f.load.Options, t, handle, func(count int, _ time.Time) { t.delivered.Add(int64(count)) }, failed); err != nil {
		_ = failed(err)
	}
}

func readOverGRPC(ctx context.Context, o Options, admin *client.Client, t *target) (Result, error) {
	d, err := startDrain(ctx, o, admin, t.queues)
	if err != nil {
		return Result{}, err
	}
	defer d.stop()
	err = receiveAll(d.ctx, o, t, func([]*pb.Message) {}, d.acknowledged, func(err error) error { return err })
	return d.result(len(t.queues)), err
}
