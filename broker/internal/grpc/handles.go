package grpc

import (
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/pop"
	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/store"
)

// A handle is a receipt or a transaction id: its fields, then a checksum of them and of the names that it
// was issued under, in base64. The checksum catches one that is used under other names. It is no secret:
// the names come with the request, and the caller must have the rights to them.

const maxHandleBytes = 128

func checksum(fields []byte, names []string) uint32 {
	sum := crc32.ChecksumIEEE(fields)
	for _, name := range names {
		sum = crc32.Update(sum, crc32.IEEETable, append([]byte(name), 0))
	}
	return sum
}

func seal(handle codec.Value, names ...string) string {
	fields := codec.Append(make([]byte, 0, 32), handle)
	return base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint32(fields, checksum(fields, names)))
}

// unseal reports whether text is a handle that was issued under those names.
func unseal(text string, handle codec.Value, names ...string) bool {
	if len(text) > maxHandleBytes {
		return false
	}
	data, err := base64.RawURLEncoding.DecodeString(text)
	end := len(data) - crc32.Size
	return err == nil && end >= 0 && binary.BigEndian.Uint32(data[end:]) == checksum(data[:end], names) && codec.Decode(data[:end], handle) == nil
}

// receipt is issued under the consumer group, and the topic that the consumer sees.
type receipt struct {
	pop.Receipt
	// retried says that the message lies in the consumer group's retry topic.
	retried bool
	// attempt is the number of the delivery to a push consumer, and else 0.
	attempt int32
}

func (r *receipt) Fields(c *codec.Coder) {
	codec.Int(c, &r.Group)
	codec.Int(c, &r.Queue)
	codec.Int(c, &r.Offset)
	codec.Int(c, &r.PopTime)
	codec.Bool(c, &r.retried)
	codec.Int(c, &r.attempt)
}

func parseReceipt(text, consumerGroup, topic string) (r receipt, _ error) {
	if !unseal(text, &r, consumerGroup, topic) {
		return r, core.NoMessage.Errorf("%.80q is no receipt that group %q got on topic %q; give the one that came with the message", text, consumerGroup, topic)
	}
	if r.ConsumerGroup, r.Topic = consumerGroup, topic; r.retried {
		r.Topic = protocol.RetryTopicPrefix + consumerGroup
	}
	return r, nil
}

// transactionID is issued under the cluster's id, the topic and the message's id.
type transactionID struct {
	group int
	half  store.LogOffset
}

func (id *transactionID) Fields(c *codec.Coder) {
	codec.Int(c, &id.group)
	codec.Int(c, &id.half)
}
