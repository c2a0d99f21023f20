package grpc

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	pb "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/pop"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/record"
)

const (
	// answerTime is kept of a call's deadline for the answer.
	answerTime = time.Second
	// maxNodeJSBytes is the largest message that the client for Node.js takes.
	maxNodeJSBytes = 4 << 20
	// maxNamespaceBytes bounds what each message repeats.
	maxNamespaceBytes = 255
)

// receiving is a ReceiveMessage call.
type receiving struct {
	*call
	request   pop.Receive
	namespace string
	// parked says that it counts among the held ones.
	parked bool
}

func receiveMessage(c *call) error {
	r := &receiving{call: c}
	if err := r.decode(); err != nil {
		return err
	}
	defer func() {
		if r.parked {
			c.server.held.Add(-1)
		}
	}()
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	defer context.AfterFunc(c.client.session.Context(), cancel)()
	c.EndWith(ctx)

	var batch *pop.Batch
	err := c.noteReceive(r.request.ConsumerGroup, r.request.Topic, r.request.Subscription)
	if err == nil {
		batch, err = c.Receive(&r.request)
	}
	switch {
	case batch != nil:
		return r.deliver(batch)
	case err == nil: // not MESSAGE_NOT_FOUND, which the Go client hands to the application as an error
		c.answer(new(pb.ReceiveMessageResponse), nil)
		_ = r.sendTime(0)
	}
	return err
}

// decode keeps only a bounded part of the request, since the call may be held.
func (r *receiving) decode() error {
	var request pb.ReceiveMessageRequest
	defer r.releaseRequest()
	if err := r.readOnly(&request); err != nil {
		return err
	}
	queue := request.GetMessageQueue()
	r.unhurried = !request.AutoRenew
	subscription, err := subscriptionOf(request.FilterExpression)
	r.namespace, r.request.Request = queue.GetTopic().GetResourceNamespace(), pop.Request{
		ConsumerGroupQueue: fsm.ConsumerGroupQueue{Topic: queue.GetTopic().GetName(), ConsumerGroup: request.GetGroup().GetName(), Queue: queue.GetId()},
		Subscription:       subscription, MaxMessages: min(int(request.BatchSize), pop.MaxMessages), FromEnd: true, Attempt: request.GetAttemptId(),
	}
	if err = cmp.Or(checkGroup(r.request.ConsumerGroup), checkTopic(r.request.Topic), err); err != nil {
		return err
	}
	if len(r.namespace) > maxNamespaceBytes {
		return core.Invalid.Errorf("the namespace has %d bytes; give at most %d", len(r.namespace), maxNamespaceBytes)
	}
	if request.AutoRenew {
		broker, _, pinned := strings.Cut(queue.GetBroker().GetName(), pinSeparator)
		r.request.Client, r.request.Broker = r.holder(pinned), broker
		r.request.Overtakes = r.client.language == golang
	}
	if r.request.InvisibleMillis = pop.LeaseTime.Milliseconds(); !request.AutoRenew || request.InvisibleDuration.AsDuration() != 0 {
		if r.request.InvisibleMillis, err = invisibleMillis(request.InvisibleDuration, 1); err != nil {
			return err
		}
	}
	wait, err := pollingTime(r.ctx, request.LongPollingTimeout)
	if wait > 0 {
		r.request.Hold = core.HoldFor(wait, r.park)
	}
	return cmp.Or(err, r.request.Check())
}

// pollingTime is as long as was asked, and ends before the deadline. Old clients give only that.
func pollingTime(ctx context.Context, asked *durationpb.Duration) (time.Duration, error) {
	wait := asked.AsDuration()
	if wait < 0 {
		return 0, refusal(pb.Code_ILLEGAL_POLLING_TIME, "the long polling timeout is %s; give 0 or more", wait)
	}
	if asked == nil {
		wait = longPollingTime
	}
	if deadline, ok := ctx.Deadline(); ok {
		left := time.Until(deadline)
		wait = min(wait, max(left-answerTime, left/2))
	}
	return wait, nil
}

// park frees the call's share of the small requests while it waits. One that has woken may still wait
// for memory, so the limit on held ones alone would not bound these.
func (r *receiving) park() {
	if r.Held = true; !r.parked && r.server.held.Load() < core.MaxHeld {
		r.parked = true
		r.server.held.Add(1)
		_ = r.count(0)
	}
}

// deliver sends the status, the messages, and the time, without which Python's push consumer drops them.
func (r *receiving) deliver(batch *pop.Batch) error {
	outcome := pop.Unsent
	defer func() { batch.Finish(r.ctx, outcome) }()
	if err := r.Reauthorize(); err != nil {
		return err
	}
	records, release, err := r.read(batch)
	if err != nil {
		return err
	}
	defer release()
	defer r.conn.watch(func() bool { return r.Crowded(core.Delivering) })()
	for i, one := range records {
		response, err := r.responseOf(batch, batch.Deliveries[i], one)
		if err != nil { // no later message may pass it, unless it has become a dead letter
			if err = r.GiveUp(batch.Receipt(batch.Deliveries[i]), 0, "it cannot be delivered over gRPC: "+err.Error()); err != nil {
				return err
			}
			continue
		}
		if r.ctx.Err() != nil {
			return nil
		}
		if outcome = pop.Interrupted; r.conn.send(r.stream, response, 0) != nil {
			return nil
		}
	}
	if r.answer(new(pb.ReceiveMessageResponse), nil); r.sendTime(min(batch.Bytes(), streamWindow)) == nil {
		outcome = pop.Sent
	}
	return nil
}

// read returns a batch's records, with memory for them and for inflating one at a time.
func (r *receiving) read(batch *pop.Batch) (records []record.Record, release func(), _ error) {
	for bytes := batch.Bytes(); ; {
		release, err := r.admit(r.conn.leaving, core.Delivering, bytes)
		if err != nil {
			return nil, nil, err
		}
		if records, err = r.ReadReceived(batch); err != nil {
			release()
			return nil, nil, err
		}
		needed := bytes
		for _, one := range records {
			needed = max(needed, batch.Bytes()+r.deliveryBytes(one)-len(one))
		}
		if needed == bytes {
			r.CountReceived(&r.request, batch)
			return records, release, nil
		}
		release() // waiting for more while holding some could deadlock
		bytes = needed
	}
}

func (r *receiving) responseOf(batch *pop.Batch, delivery fsm.Delivery, stored record.Record) (*pb.ReceiveMessageResponse, error) {
	handle, topic := receipt{Receipt: batch.Receipt(delivery), retried: batch.Topic != r.request.Topic}, r.request.Topic
	if origin := string(stored.Property(record.PropRetryTopic)); handle.retried && core.CheckTopicName(origin) == nil {
		topic = origin
	}
	message, err := r.delivered(stored, &pb.Resource{ResourceNamespace: r.namespace, Name: topic})
	if err != nil {
		return nil, err
	}
	system := message.SystemProperties
	if r.request.Client != "" {
		handle.attempt = system.GetDeliveryAttempt()
	}
	system.ReceiptHandle = new(seal(&handle, r.request.ConsumerGroup, topic))
	system.InvisibleDuration = durationpb.New(time.Duration(r.request.InvisibleMillis) * time.Millisecond)
	response := &pb.ReceiveMessageResponse{Content: &pb.ReceiveMessageResponse_Message{Message: message}}
	if r.client.language == nodeJS && proto.Size(response) > maxNodeJSBytes { // it would drop the whole answer, each time
		return nil, fmt.Errorf("with its properties it has over %d bytes, which the client for Node.js cannot take", maxNodeJSBytes)
	}
	return response, nil
}

// sendTime waits until all but a window of the messages before it are written. Those it keeps.
func (r *receiving) sendTime(keeps int) error {
	return r.conn.send(r.stream, &pb.ReceiveMessageResponse{Content: &pb.ReceiveMessageResponse_DeliveryTimestamp{DeliveryTimestamp: timestamppb.Now()}}, keeps)
}
