package remoting

import (
	"context"
	"fmt"
	"time"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/store"
	"github.com/raftmq/raftmq/transport"
)

// Unlike RocketMQ, raftmq keeps no copy of a reply. So it takes no right: a requester accepts only
// the correlation id of its request, which it took a right to read.
func serveReplies(b *Server) {
	for code, names := range map[int]*sendFields{protocol.SendReplyMessage: &longSendFields, protocol.SendReplyMessageV2: &shortSendFields} {
		b.brokerRequests.add(code, anyUser, func(c *call) (*transport.Command, error) {
			request, err := decodeSend(c, names)
			if err != nil {
				return nil, err
			}
			if request.Batch != nil {
				return nil, core.IllegalMessage.Errorf("a reply cannot be a batch")
			}
			if err := c.group.CheckImmediate(*request); err != nil {
				return nil, fmt.Errorf("the reply: %w", err)
			}
			// Clients insist on a well-formed message id, so it names an offset that no record has.
			nowhere := fsm.Appended{LogOffsets: []store.LogOffset{-1}}
			return sendResponse(c, &core.Receipt{Appended: nowhere, QueueID: request.QueueID}), b.Replies.Deliver(c.ctx, &request.Message)
		})
	}
}

// PushReply implements reply.Receiver.
func (s *session) PushReply(ctx context.Context, m *record.Message) error {
	// The first three mean nothing here, but the Java client refuses a header without them.
	fields := transport.Fields{
		{Key: "producerGroup", Value: "CLIENT_INNER_PRODUCER"},
		{Key: "defaultTopic", Value: protocol.AutoCreateTopic},
		{Key: "defaultTopicQueueNums", Value: "1"},
		{Key: "topic", Value: m.Topic},
		{Key: "properties", Value: string(m.Properties)},
		{Key: "bornHost", Value: m.BornHost.String()},
		{Key: "storeHost", Value: m.StoreHost.String()},
		{Key: "unitMode", Value: "false"},
	}
	fields.AddInt("queueId", int64(m.QueueID))
	fields.AddInt("sysFlag", int64(m.SysFlag))
	fields.AddInt("flag", int64(m.Flag))
	fields.AddInt("reconsumeTimes", int64(m.ReconsumeTimes))
	fields.AddInt("bornTimestamp", m.BornTime)
	fields.AddInt("storeTimestamp", time.Now().UnixMilli())
	response, err := s.conn.Call(ctx, &transport.Command{Code: protocol.PushReplyMessage, Fields: fields, Body: m.Body})
	if err == nil && response.Code != protocol.Success {
		err = fmt.Errorf("it answered %d: %.200q", response.Code, response.Remark)
	}
	return err
}
