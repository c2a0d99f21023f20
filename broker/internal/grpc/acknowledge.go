package grpc

import (
	"cmp"
	"slices"

	pb "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/pop"
)

// maxAckEntries bounds the receipts of one acknowledgement.
const maxAckEntries = 1024

// receiptNames are what a request about receipts must have been issued under.
type receiptNames interface {
	GetGroup() *pb.Resource
	GetTopic() *pb.Resource
}

func (c *call) receipt(names receiptNames, text, liteTopic string) (receipt, error) {
	group, topic := names.GetGroup().GetName(), names.GetTopic().GetName()
	if err := cmp.Or(checkGroup(group), checkTopic(topic)); err != nil {
		return receipt{}, err
	}
	if liteTopic != "" {
		return receipt{}, errLiteTopic
	}
	if err := c.MayJoin(group); err != nil {
		return receipt{}, err
	}
	return parseReceipt(text, group, topic)
}

// ackMessage answers each receipt apart. The call's status is theirs if they agree.
func ackMessage(c *call, request *pb.AckMessageRequest, answer *pb.AckMessageResponse) error {
	count := len(request.Entries)
	if count == 0 || count > maxAckEntries {
		return core.Invalid.Errorf("an acknowledgement takes 1 to %d receipts, and this one has %d", maxAckEntries, count)
	}
	outcomes, valid := make([]error, count), make([]pop.Receipt, 0, count)
	for i, entry := range request.Entries {
		var r receipt
		if r, outcomes[i] = c.receipt(request, entry.ReceiptHandle, entry.GetLiteTopic()); outcomes[i] == nil {
			valid = append(valid, r.Receipt)
		}
	}
	settled, err := c.Settle(valid...)
	for i, entry := range request.Entries {
		if outcomes[i] == nil && err == nil {
			outcomes[i], settled = settled[0], settled[1:]
		}
		outcomes[i] = cmp.Or(outcomes[i], err)
		answer.Entries = append(answer.Entries, &pb.AckMessageResultEntry{
			MessageId: echo(entry.MessageId), ReceiptHandle: echo(entry.ReceiptHandle), Status: statusOf(outcomes[i]),
		})
	}
	if slices.ContainsFunc(answer.Entries, func(e *pb.AckMessageResultEntry) bool { return e.Status.Code != answer.Entries[0].Status.Code }) {
		return refusal(pb.Code_MULTIPLE_RESULTS, "the receipts have different results, of which one is: %v", cmp.Or(outcomes...))
	}
	return outcomes[0]
}

// changeInvisibleDuration keeps the receipt, so that a client loses nothing with the answer.
func changeInvisibleDuration(c *call, request *pb.ChangeInvisibleDurationRequest, answer *pb.ChangeInvisibleDurationResponse) error {
	answer.ReceiptHandle = echo(request.ReceiptHandle)
	r, err := c.receipt(request, request.ReceiptHandle, request.GetLiteTopic())
	if err != nil {
		return err
	}
	if request.GetSuspend() {
		return refusal(pb.Code_UNSUPPORTED, "suspend asks for a redelivery that is not counted, and raftmq counts each; leave it out")
	}
	if r.attempt == 0 {
		millis, err := invisibleMillis(request.InvisibleDuration, 0)
		if err != nil {
			return err
		}
		return c.Postpone(r.Receipt, millis)
	}
	// A push consumer asks for the delay that it was given in its Settings, and repeats a refused request for ever.
	delay := request.InvisibleDuration.AsDuration()
	if c.client.language == nodeJS { // which could be given only a likeness of the policy
		_, delays, err := c.ConsumerGroup(r.ConsumerGroup)
		if err != nil {
			return err
		}
		delay = delays[min(max(int(r.attempt), 1), len(delays))-1]
	}
	return c.Postpone(r.Receipt, min(max(delay, 0), pop.MaxInvisible).Milliseconds())
}

func forwardToDeadLetters(c *call, request *pb.ForwardMessageToDeadLetterQueueRequest, _ *pb.ForwardMessageToDeadLetterQueueResponse) error {
	r, err := c.receipt(request, request.ReceiptHandle, request.GetLiteTopic())
	if err != nil {
		return err
	}
	return c.GiveUp(r.Receipt, max(request.DeliveryAttempt, 1), "")
}
