package client

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

// HasTopic reports whether the broker at address has the topic.
func (c *Client) HasTopic(ctx context.Context, address, topic string) (bool, error) {
	_, err := c.Call(ctx, address, NewRequest(protocol.GetTopicStats, "topic", topic))
	if errors.Is(err, ErrNoTopic) {
		return false, nil
	}
	return err == nil, err
}

// PutTopic creates a topic on the broker at address, or changes its queue count.
func (c *Client) PutTopic(ctx context.Context, address, topic string, queues int) error {
	_, err := c.Call(ctx, address, NewRequest(protocol.PutTopic,
		"topic", topic, "defaultTopic", protocol.AutoCreateTopic, "readQueueNums", queues, "writeQueueNums", queues,
		"perm", protocol.PermRead|protocol.PermWrite, "topicFilterType", "SINGLE_TAG", "topicSysFlag", 0, "order", false))
	return err
}

// Group is a consumer group, with default settings for what is zero.
type Group struct {
	Name        string
	RetryDelays []time.Duration
	MaxRetries  int
	FIFO        bool
}

// PutGroup creates one on the broker at address.
func (c *Client) PutGroup(ctx context.Context, address string, group Group) error {
	settings := map[string]any{"groupName": group.Name}
	if group.MaxRetries > 0 {
		settings["retryMaxTimes"] = group.MaxRetries
	}
	if group.FIFO {
		settings["consumeMessageOrderly"] = true
	}
	if len(group.RetryDelays) > 0 {
		var millis []int64
		for _, delay := range group.RetryDelays {
			millis = append(millis, delay.Milliseconds())
		}
		settings["groupRetryPolicy"] = map[string]any{"type": "CUSTOMIZED", "customizedRetryPolicy": map[string]any{"next": millis}}
	}
	_, err := c.callWithJSON(ctx, address, protocol.PutConsumerGroup, settings)
	return err
}

// Lock asks for a queue's lock within a consumer group, and reports whether it was granted.
func (c *Client) Lock(ctx context.Context, group, holder string, q Queue) (bool, error) {
	answer, err := c.callWithJSON(ctx, q.Address, protocol.LockQueues, lockRequest(group, holder, q))
	if err != nil {
		return false, err
	}
	var granted protocol.LockedQueues
	err = json.Unmarshal(answer, &granted)
	return err == nil && len(granted.Queues) > 0, err
}

// Unlock gives a queue's lock up.
func (c *Client) Unlock(ctx context.Context, group, holder string, q Queue) error {
	_, err := c.callWithJSON(ctx, q.Address, protocol.UnlockQueues, lockRequest(group, holder, q))
	return err
}

func lockRequest(group, holder string, q Queue) protocol.LockRequest {
	return protocol.LockRequest{Group: group, Client: holder, Queues: []protocol.Queue{{Broker: q.Broker, ID: int32(q.ID), Topic: q.Topic}}}
}

func (c *Client) callWithJSON(ctx context.Context, address string, code int, body any) (answer []byte, err error) {
	request := NewRequest(code)
	if request.Body, err = json.Marshal(body); err != nil {
		return nil, err
	}
	response, err := c.Call(ctx, address, request)
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}

// MinOffset returns the offset of the oldest message that a queue still has.
func (c *Client) MinOffset(ctx context.Context, q Queue) (int64, error) {
	return c.offset(ctx, q, protocol.GetMinOffset)
}

// MaxOffset returns the offset that a queue's next message will get.
func (c *Client) MaxOffset(ctx context.Context, q Queue) (int64, error) {
	return c.offset(ctx, q, protocol.GetMaxOffset)
}

// OffsetAt returns the offset of the first message stored at or after a time.
func (c *Client) OffsetAt(ctx context.Context, q Queue, at time.Time) (int64, error) {
	return c.offset(ctx, q, protocol.SearchOffsetByTime, "timestamp", at.UnixMilli())
}

// GroupOffset returns the next offset that a consumer group will read, if it has committed one.
func (c *Client) GroupOffset(ctx context.Context, group string, q Queue) (offset int64, found bool, err error) {
	offset, err = c.offset(ctx, q, protocol.QueryConsumerOffset, "consumerGroup", group, "setZeroIfNotFound", false)
	if refusedWith(err, protocol.QueryNotFound) {
		return 0, false, nil
	}
	return offset, err == nil, err
}

// CommitOffset stores the next offset that a consumer group will read.
func (c *Client) CommitOffset(ctx context.Context, group string, q Queue, offset int64) error {
	_, err := c.Call(ctx, q.Address, CommitRequest(group, q, offset))
	return err
}

// CommitRequest returns what CommitOffset sends.
func CommitRequest(group string, q Queue, offset int64) *transport.Command {
	return NewRequest(protocol.UpdateConsumerOffset, "consumerGroup", group, "topic", q.Topic, "queueId", q.ID, "commitOffset", offset)
}

func (c *Client) offset(ctx context.Context, q Queue, code int, fields ...any) (int64, error) {
	response, err := c.Call(ctx, q.Address, NewRequest(code, append(fields, "topic", q.Topic, "queueId", q.ID)...))
	if err != nil {
		return 0, err
	}
	return intField(response, "offset")
}
