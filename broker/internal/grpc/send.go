package grpc

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	pb "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/timer"
	"github.com/raftmq/raftmq/broker/internal/transaction"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/record"
)

// maxBatchMessages bounds the messages of one send.
const maxBatchMessages = 1024

// sendMessage stores all of a request's messages or none, in one queue.
func sendMessage(c *call, request *pb.SendMessageRequest, answer *pb.SendMessageResponse) error {
	entries := make([]*pb.SendResultEntry, min(len(request.Messages), maxBatchMessages))
	for i := range entries {
		entries[i] = &pb.SendResultEntry{MessageId: echo(request.Messages[i].GetSystemProperties().GetMessageId())}
	}
	err := c.publish(request.Messages, entries)
	status := statusOf(err)
	for _, entry := range entries {
		entry.Status = status
	}
	answer.Entries = entries
	return err
}

func (c *call) publish(messages []*pb.Message, entries []*pb.SendResultEntry) error {
	if len(messages) == 0 || len(messages) > maxBatchMessages {
		return core.Invalid.Errorf("a send takes 1 to %d messages, and this one has %d", maxBatchMessages, len(messages))
	}
	topic := messages[0].GetTopic().GetName()
	if err := checkTopic(topic); err != nil {
		return err
	}
	if err := c.MayPublish(topic); err != nil {
		return err
	}
	var inflating core.Grant
	if slices.ContainsFunc(messages, func(m *pb.Message) bool { return m.GetSystemProperties().GetBodyEncoding() == pb.Encoding_GZIP }) {
		var err error
		if inflating, err = c.Admit(core.Inflating, c.MaxMessageBytes()); err != nil {
			return err
		}
	}
	wait, err := c.submit(messages, entries)
	if inflating.Release(); err != nil {
		return err
	}
	return wait()
}

// submit returns once the send is admitted. wait then fills in the entries.
func (c *call) submit(messages []*pb.Message, entries []*pb.SendResultEntry) (wait func() error, _ error) {
	send, err := decodeSend(messages, c.MaxMessageBytes(), time.Now())
	if err != nil {
		return nil, err
	}
	topic, transactional := send.Topic, send.Properties.Transactional()
	if transactional {
		if err := c.noteTransaction(topic); err != nil {
			return nil, core.Unchanged(err)
		}
	}
	var receipt *core.Receipt
	outcome := make(chan error, 1)
	group := c.Publish(send, func(stored *core.Receipt, err error) {
		receipt = stored
		outcome <- err
	})
	return func() error {
		if err := <-outcome; err != nil {
			return err
		}
		for i, entry := range entries {
			entry.Offset = int64(receipt.QueueOffset) + int64(i)
		}
		first, id := entries[0], receipt.LogOffsets[0]
		if transactional {
			first.TransactionId = seal(&transactionID{group.Index(), id}, c.ClusterID(), topic, first.MessageId)
		}
		if receipt.RecallUntil != 0 {
			first.RecallHandle = timer.Handle{Topic: topic, Broker: group.Name(), Due: receipt.RecallUntil, ID: id, UniqueKey: receipt.UniqueKey}.String()
		}
		return nil
	}, nil
}

// decodeSend checks messages whose bodies may have maxBytes in all.
func decodeSend(messages []*pb.Message, maxBytes int, now time.Time) (*core.Send, error) {
	first := messages[0].GetSystemProperties()
	send := &core.Send{Message: record.Message{Topic: messages[0].GetTopic().GetName(), BornTime: now.UnixMilli()}}
	if born := first.GetBornTimestamp(); born.IsValid() {
		send.BornTime = born.AsTime().UnixMilli()
	}
	room := maxBytes
	for i, m := range messages {
		properties, err := propertiesOf(m, now)
		var body []byte
		if err == nil {
			body, err = bodyOf(m, room, maxBytes)
		}
		if len(messages) == 1 {
			send.Body, send.Properties = body, properties
			return send, err
		}
		system := m.GetSystemProperties()
		if m.GetTopic().GetName() != send.Topic || system.GetMessageGroup() != first.GetMessageGroup() ||
			system.GetDeliveryTimestamp() != nil || properties.Transactional() {
			err = cmp.Or(err, core.Invalid.Errorf("messages that are sent together share a topic and a message group, and have no delay or transaction; send this one singly"))
		}
		if err != nil {
			return nil, fmt.Errorf("message %d: %w", i+1, err)
		}
		send.Batch, room = append(send.Batch, record.BatchEntry{Body: body, Properties: properties}), room-len(body)
	}
	return send, nil
}

// bodyOf inflates a body, since Remoting clients cannot read gzip. room is what earlier bodies have left of maxBytes.
func bodyOf(m *pb.Message, room, maxBytes int) ([]byte, error) {
	var sysFlag int32
	switch encoding := m.GetSystemProperties().GetBodyEncoding(); encoding {
	case pb.Encoding_GZIP:
		sysFlag = record.FlagCompressed
	case pb.Encoding_ENCODING_UNSPECIFIED, pb.Encoding_IDENTITY:
	default:
		return nil, refusal(pb.Code_UNSUPPORTED, "the body encoding %d is unknown; use IDENTITY or GZIP", encoding)
	}
	body, whole, err := record.Inflate(m.Body, sysFlag, room)
	switch digest := m.GetSystemProperties().GetBodyDigest(); {
	case err != nil:
		return nil, withCode(pb.Code_MESSAGE_CORRUPTED, err)
	case !whole:
		return nil, refusal(pb.Code_MESSAGE_BODY_TOO_LARGE, "a send's bodies may have %d bytes, uncompressed (--max-message-size), and these have more", maxBytes)
	case len(body) == 0:
		return nil, refusal(pb.Code_MESSAGE_BODY_EMPTY, "the body is empty; send 1 to %d bytes", maxBytes)
	case !matchesDigest(digest, m.Body) && !matchesDigest(digest, body):
		return nil, refusal(pb.Code_MESSAGE_CORRUPTED, "the body does not match its %s digest", digest.GetType())
	}
	return body, nil
}

func endTransaction(c *call, request *pb.EndTransactionRequest, _ *pb.EndTransactionResponse) error {
	topic := request.GetTopic().GetName()
	if err := checkTopic(topic); err != nil {
		return err
	}
	if err := c.MayPublish(topic); err != nil {
		return err
	}
	var id transactionID
	if !unseal(request.TransactionId, &id, c.ClusterID(), topic, request.MessageId) {
		return refusal(pb.Code_INVALID_TRANSACTION_ID, "%.80q is not the transaction id of message %.80q in topic %q; give the one that its send returned",
			request.TransactionId, request.MessageId, topic)
	}
	switch request.Resolution {
	case pb.TransactionResolution_TRANSACTION_RESOLUTION_UNSPECIFIED: // the producer does not know yet
		return nil
	case pb.TransactionResolution_COMMIT, pb.TransactionResolution_ROLLBACK:
	default:
		return core.Invalid.Errorf("the resolution %d is unknown; give COMMIT or ROLLBACK", request.Resolution)
	}
	err := c.Decide(topic, id.group, transaction.Verdict{Producer: producerGroupOf(topic), Half: id.half, Commit: request.Resolution == pb.TransactionResolution_COMMIT})
	if errors.Is(err, fsm.ErrNoHalf) {
		return refusal(pb.Code_INVALID_TRANSACTION_ID, "the transaction ended too long ago to say how, or its topic was deleted; an earlier verdict stands")
	} else if core.KindOf(err) == core.IllegalOperation {
		return withCode(pb.Code_INVALID_TRANSACTION_ID, err)
	}
	return err
}

func recallMessage(c *call, request *pb.RecallMessageRequest, answer *pb.RecallMessageResponse) error {
	topic := request.GetTopic().GetName()
	if err := checkTopic(topic); err != nil {
		return err
	}
	id, err := c.Recall(topic, request.RecallHandle)
	if err == nil {
		answer.MessageId = validText(id)
	}
	return err
}
