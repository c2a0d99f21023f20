package remoting

import (
	"strings"
	"time"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/timer"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/transport"
)

func serveSends(b *Server) {
	b.brokerRequests.inOrder(protocol.SendMessage, publishes(longSendFields.topic), func(c *call) { send(c, &longSendFields) })
	b.brokerRequests.inOrder(protocol.SendMessageV2, publishes(shortSendFields.topic), func(c *call) { send(c, &shortSendFields) })
	b.brokerRequests.inOrder(protocol.SendBatchMessage, publishes(shortSendFields.topic), func(c *call) { send(c, &shortSendFields) })
}

// sendFields are the names of a send's fields, of which the protocol has two sets.
type sendFields struct {
	topic, template, templateQueues, queue, sysFlag, bornTime, flag string
	properties, reconsumeTimes, maxReconsumeTimes, batch, producer  string
}

var (
	longSendFields = sendFields{
		"topic", "defaultTopic", "defaultTopicQueueNums", "queueId", "sysFlag", "bornTimestamp", "flag",
		"properties", "reconsumeTimes", "maxReconsumeTimes", "batch", "producerGroup",
	}
	shortSendFields = sendFields{"b", "c", "d", "e", "f", "g", "h", "i", "j", "l", "m", "a"}
)

func send(c *call, names *sendFields) {
	request, err := decodeSend(c, names)
	if err != nil {
		c.answer(nil, err)
		return
	}
	c.group.Send(c.ctx, request, func(receipt *core.Receipt, err error) {
		if err != nil {
			c.answer(nil, core.Unchanged(err))
			return
		}
		c.broker.countIn(len(receipt.LogOffsets), len(c.Body))
		c.broker.Stats.Sent(c.group, request.Topic, len(receipt.LogOffsets), len(c.Body), time.Since(c.arrived))
		c.Reply(sendResponse(c, receipt))
	})
}

func decodeSend(c *call, names *sendFields) (*core.Send, error) {
	request := &core.Send{
		Message: record.Message{
			Topic:          c.text(names.topic),
			QueueID:        c.int32(names.queue),
			Flag:           c.int32Or(names.flag, 0),
			SysFlag:        c.int32Or(names.sysFlag, 0),
			ReconsumeTimes: c.int32Or(names.reconsumeTimes, 0),
			BornTime:       c.int64Or(names.bornTime, 0),
			BornHost:       c.conn.RemoteAddr(),
			StoreHost:      c.storeHost,
			Properties:     record.Properties(c.Fields.Get(names.properties)),
			Body:           c.Body,
		},
		Producer:       c.Fields.Get(names.producer),
		Template:       c.Fields.Get(names.template),
		TemplateQueues: c.int32Or(names.templateQueues, 0),
	}
	if core.IsRetryTopic(request.Topic) && c.has(names.maxReconsumeTimes) {
		request.MaxReconsumeTimes = new(c.int32(names.maxReconsumeTimes))
	}
	if c.invalid != nil || !c.isSet(names.batch) {
		return request, c.invalid
	}
	var err error
	if err = c.broker.Core.CheckBodySize(len(c.Body)); err == nil {
		request.Batch, err = decodeBatch(c.Body)
	}
	return request, err
}

// decodeBatch stops one entry past the limit, which core then refuses.
func decodeBatch(body []byte) ([]record.BatchEntry, error) {
	var batch []record.BatchEntry
	for len(body) > 0 && len(batch) <= core.MaxBatchMessages {
		entry, rest, err := record.CutBatchEntry(body)
		if err != nil {
			return nil, core.IllegalMessage.Errorf("message %d of the batch: %w", len(batch)+1, err)
		}
		batch, body = append(batch, entry), rest
	}
	return batch, nil
}

func sendResponse(c *call, receipt *core.Receipt) *transport.Command {
	ids := make([]string, 0, 1)
	for _, offset := range receipt.LogOffsets {
		ids = append(ids, record.OffsetID(c.storeHost, int64(offset)))
	}
	fields := make(transport.Fields, 0, 7)
	fields.Add("msgId", strings.Join(ids, ","))
	fields.AddInt("queueId", int64(receipt.QueueID))
	fields.AddInt("queueOffset", int64(receipt.QueueOffset))
	fields.Add(record.PropRegion, core.Region)
	fields.Add("TRACE_ON", "true")
	if receipt.UniqueKey != "" {
		fields.Add("transactionId", receipt.UniqueKey)
	}
	if receipt.RecallUntil != 0 {
		fields.Add("recallHandle", timer.Handle{
			Topic: receipt.Topic, Broker: c.group.Name(), Due: receipt.RecallUntil, ID: receipt.LogOffsets[0], UniqueKey: receipt.UniqueKey,
		}.String())
	}
	return &transport.Command{Fields: fields}
}
