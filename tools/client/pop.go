package client

import (
	"context"
	"strconv"
	"time"

	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

// Popped is a message that is hidden from its consumer group, with what its receipt handle is made of.
type Popped struct {
	Message
	group string
	// first is the offset at which its pop began.
	first, popTime, invisibleMillis, reviveQueue int64
}

// Pop takes messages from a queue, starting at its first, and hides them for a time. If there are none
// yet, the broker waits for one for up to hold.
func (c *Client) Pop(ctx context.Context, group string, q Queue, invisible, hold time.Duration) ([]Popped, error) {
	return c.PopSome(ctx, group, q, pullBatch, invisible, hold)
}

// PopSome is Pop for at most that many messages.
func (c *Client) PopSome(ctx context.Context, group string, q Queue, most int, invisible, hold time.Duration) ([]Popped, error) {
	response, err := c.call(ctx, q.Address, NewRequest(protocol.PopMessage,
		"consumerGroup", group, "topic", q.Topic, "queueId", q.ID, "maxMsgNums", most, "invisibleTime", invisible.Milliseconds(),
		"pollTime", hold.Milliseconds(), "bornTime", time.Now().UnixMilli(), "initMode", 0, "expType", "TAG", "exp", "*"), hold+c.options.Timeout)
	if refusedWith(err, protocol.PollingTimeout) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	messages, err := cutMessages(response.Body, q)
	if len(messages) == 0 {
		return nil, err
	}
	shared := Popped{group: group, first: messages[0].QueueOffset()}
	if err := shared.readReceipt(response); err != nil {
		return nil, err
	}
	popped := make([]Popped, len(messages))
	for i, m := range messages {
		popped[i] = shared
		popped[i].Message = m
	}
	return popped, nil
}

func (p *Popped) readReceipt(response *transport.Command) (err error) {
	if p.popTime, err = intField(response, "popTime"); err == nil {
		p.invisibleMillis, err = intField(response, "invisibleTime")
	}
	if err == nil {
		p.reviveQueue, err = intField(response, "reviveQid")
	}
	return err
}

// Acknowledge tells the broker at address that a popped message is done with.
func (c *Client) Acknowledge(ctx context.Context, address string, p Popped) error {
	var request transport.Command
	p.FillRequest(&request, protocol.AckMessage)
	_, err := c.Call(ctx, address, &request)
	return err
}

// ChangeInvisibleTime hides a popped message for a time from now, and gives p its new receipt handle.
func (c *Client) ChangeInvisibleTime(ctx context.Context, address string, p *Popped, invisible time.Duration) error {
	var request transport.Command
	p.FillRequest(&request, protocol.ChangeInvisibleTime)
	request.Fields.AddInt("invisibleTime", invisible.Milliseconds())
	response, err := c.Call(ctx, address, &request)
	if err != nil {
		return err
	}
	p.first = p.QueueOffset()
	return p.readReceipt(response)
}

// FillRequest makes request one that names the message and its receipt handle, reusing its fields' memory.
func (p *Popped) FillRequest(request *transport.Command, code int) {
	handle := make([]byte, 0, 128)
	for _, n := range [...]int64{p.first, p.popTime, p.invisibleMillis, p.reviveQueue, 0} { // 0 is "not from a retry topic"
		handle = append(strconv.AppendInt(handle, n, 10), ' ')
	}
	queue, offset := strconv.Itoa(p.Queue.ID), strconv.FormatInt(p.QueueOffset(), 10)
	*request = transport.Command{Code: code, Fields: request.Fields[:0]}
	f := &request.Fields
	f.Add("consumerGroup", p.group)
	f.Add("topic", p.Queue.Topic)
	f.Add("queueId", queue)
	f.Add("offset", offset)
	f.Add("extraInfo", string(handle)+p.Queue.Broker+" "+queue+" "+offset)
}
