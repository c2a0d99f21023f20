package client

import (
	"context"
	"errors"
	"time"

	"github.com/raftmq/raftmq/internal/protocol"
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
	_, err := c.Call(ctx, q.Address, NewRequest(protocol.UpdateConsumerOffset,
		"consumerGroup", group, "topic", q.Topic, "queueId", q.ID, "commitOffset", offset))
	return err
}

func (c *Client) offset(ctx context.Context, q Queue, code int, fields ...any) (int64, error) {
	response, err := c.Call(ctx, q.Address, NewRequest(code, append(fields, "topic", q.Topic, "queueId", q.ID)...))
	if err != nil {
		return 0, err
	}
	return intField(response, "offset")
}
