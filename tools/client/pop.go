package client

import (
	"context"
	"fmt"
	"time"

	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

// Popped is a message that is hidden from its consumer group, with what its receipt handle is made of.
type Popped struct {
	Message
	group   string
	popTime int64
}

// Pop takes messages from a queue, starting at its first, and hides them for a time. If there are none
// yet, the broker waits for one for up to hold.
func (c *Client) Pop(ctx context.Context, group string, q Queue, invisible, hold time.Duration) (popped []Popped, err error) {
	response, err := c.call(ctx, q.Address, NewRequest(protocol.PopMessage,
		"consumerGroup", group, "topic", q.Topic, "queueId", q.ID, "maxMsgNums", pullBatch, "invisibleTime", invisible.Milliseconds(),
		"pollTime", hold.Milliseconds(), "bornTime", time.Now().UnixMilli(), "initMode", 0, "expType", "TAG", "exp", "*"), hold+c.options.Timeout)
	if refusedWith(err, protocol.PollingTimeout) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	popTime, err := intField(response, "popTime")
	if err != nil {
		return nil, err
	}
	messages, err := cutMessages(response.Body, q)
	for _, m := range messages {
		popped = append(popped, Popped{m, group, popTime})
	}
	return popped, err
}

// Acknowledge tells the broker at address that a popped message is done with.
func (c *Client) Acknowledge(ctx context.Context, address string, p Popped) error {
	_, err := c.Call(ctx, address, p.request(protocol.AckMessage))
	return err
}

// ChangeInvisibleTime hides a popped message for a time from now, and gives p its new receipt handle.
func (c *Client) ChangeInvisibleTime(ctx context.Context, address string, p *Popped, invisible time.Duration) error {
	response, err := c.Call(ctx, address, p.request(protocol.ChangeInvisibleTime, "invisibleTime", invisible.Milliseconds()))
	if err == nil {
		p.popTime, err = intField(response, "popTime")
	}
	return err
}

func (p Popped) request(code int, fields ...any) *transport.Command {
	handle := fmt.Sprintf("%[1]d %d 0 0 0 %s %d %[1]d", p.QueueOffset(), p.popTime, p.Queue.Broker, p.Queue.ID)
	return NewRequest(code, append(fields,
		"consumerGroup", p.group, "topic", p.Queue.Topic, "queueId", p.Queue.ID, "offset", p.QueueOffset(), "extraInfo", handle)...)
}
