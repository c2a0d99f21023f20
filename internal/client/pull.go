package client

import (
	"bytes"
	"compress/zlib"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
)

const (
	pullBatch = 32
	// maxInflatedBytes is far above the 4 MiB that clients allow before they compress.
	maxInflatedBytes = 64 << 20
	flagZlib         = 0x300
)

// Message is a stored message and the queue that it came from.
type Message struct {
	record.Record
	Queue Queue
}

// PlainBody returns the body as the application wrote it. Of the compressions
// that producers apply it undoes the default, zlib.
func (m Message) PlainBody() ([]byte, error) {
	if m.SysFlag()&record.FlagCompressed == 0 {
		return m.Body(), nil
	}
	if kind := m.SysFlag() & record.CompressionMask; kind != 0 && kind != flagZlib {
		return nil, fmt.Errorf("its body is compressed with LZ4 or zstd (sysFlag %#x), and only zlib can be read here", m.SysFlag())
	}
	inflater, err := zlib.NewReader(bytes.NewReader(m.Body()))
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(io.LimitReader(inflater, maxInflatedBytes+1))
	if len(body) > maxInflatedBytes {
		return nil, fmt.Errorf("its body inflates to more than %d bytes", maxInflatedBytes)
	}
	return body, err
}

// pull returns the messages from an offset, and the offset to ask for next. If
// there are none yet, the broker waits for one for up to hold.
func (c *Client) pull(ctx context.Context, group, tags string, q Queue, offset int64, hold time.Duration) (messages []Message, next int64, err error) {
	request := NewRequest(protocol.PullMessage,
		"consumerGroup", group, "topic", q.Topic, "queueId", q.ID, "queueOffset", offset, "maxMsgNums", pullBatch,
		"sysFlag", protocol.PullMayBeHeld|protocol.PullHasSubscription, "commitOffset", 0, "suspendTimeoutMillis", hold.Milliseconds(),
		"subscription", tags, "subVersion", 0, "expressionType", "TAG")
	response, err := c.call(ctx, q.Address, request, hold+c.options.Timeout)
	outcomes := []int{protocol.Success, protocol.PullNotFound, protocol.PullRetryImmediately, protocol.PullOffsetMoved}
	if response == nil || !slices.Contains(outcomes, response.Code) {
		return nil, 0, err
	}
	for rest := response.Body; len(rest) > 0; {
		var r record.Record
		if r, rest, err = record.Cut(rest); err != nil {
			return nil, 0, err
		}
		messages = append(messages, Message{Record: r, Queue: q})
	}
	next, err = intField(response, "nextBeginOffset")
	return messages, next, err
}
