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

// Pulled is the answer to a pull.
type Pulled struct {
	Messages []Message
	// Next is the offset to ask for next. Moved says that the one asked for is outside the queue,
	// which starts at Min.
	Next, Min int64
	Moved     bool
}

// Pull returns the messages from an offset. If there are none yet, the broker waits for one for up to hold.
func (c *Client) Pull(ctx context.Context, group, tags string, q Queue, offset int64, hold time.Duration) (Pulled, error) {
	request := NewRequest(protocol.PullMessage,
		"consumerGroup", group, "topic", q.Topic, "queueId", q.ID, "queueOffset", offset, "maxMsgNums", pullBatch,
		"sysFlag", protocol.PullMayBeHeld|protocol.PullHasSubscription, "commitOffset", 0, "suspendTimeoutMillis", hold.Milliseconds(),
		"subscription", tags, "subVersion", 0, "expressionType", "TAG")
	response, err := c.call(ctx, q.Address, request, hold+c.options.Timeout)
	outcomes := []int{protocol.Success, protocol.PullNotFound, protocol.PullRetryImmediately, protocol.PullOffsetMoved}
	if response == nil || !slices.Contains(outcomes, response.Code) {
		return Pulled{}, err
	}
	pulled := Pulled{Moved: response.Code == protocol.PullOffsetMoved}
	for rest := response.Body; len(rest) > 0; {
		var r record.Record
		if r, rest, err = record.Cut(rest); err != nil {
			return Pulled{}, err
		}
		pulled.Messages = append(pulled.Messages, Message{Record: r, Queue: q})
	}
	if pulled.Next, err = intField(response, "nextBeginOffset"); err == nil && pulled.Moved {
		pulled.Min, err = intField(response, "minOffset")
	}
	return pulled, err
}
