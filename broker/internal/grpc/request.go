package grpc

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	pb "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/raftmq/raftmq/broker/internal/core"
)

// Limits of requests. A small one fits the stream's window, so it is in memory before it can be refused.
const (
	// maxRequestBytes is for all but a send, which may be larger by the largest body.
	maxRequestBytes = 1 << 20
	// maxFields bounds the values in a request, since two bytes can decode to two hundred.
	maxFields = 32_768

	// Each call counts as the size of its request, from leastCallBytes to streamWindow. Beyond crowdedSmallBytes
	// in all, the rest is kept for connections that have less than fewSmallBytes.
	leastCallBytes                   = 4 << 10
	maxSmallBytes, crowdedSmallBytes = 64 << 20, 32 << 20
	fewSmallBytes                    = 256 << 10
)

// frames is grpc-go's own stream. Unlike RecvMsg, it tells a request's size before the request is asked for.
type frames interface {
	ReadMessageHeader(header []byte) error
	Read(n int) (mem.BufferSlice, error)
}

func framesOf(stream grpc.ServerStream) frames {
	return grpc.ServerTransportStreamFromContext(stream.Context()).(frames)
}

// nextSize returns that of the next request in a stream, or io.EOF.
func nextSize(from frames) (int, error) {
	var header [5]byte
	if err := from.ReadMessageHeader(header[:]); err != nil {
		return 0, err
	}
	if header[0] != 0 {
		return 0, refusal(pb.Code_UNSUPPORTED, "the request is compressed; turn off gRPC's compression in the client")
	}
	return int(binary.BigEndian.Uint32(header[1:])), nil
}

// decode reads a request whose size is known.
func decode(from frames, size int, request proto.Message) error {
	buffers, err := from.Read(size)
	if err != nil {
		return fmt.Errorf("the request was cut short: %w", err)
	}
	whole := buffers.MaterializeToBuffer(mem.DefaultBufferPool())
	buffers.Free()
	defer whole.Free()
	return unmarshal(whole.ReadOnlyData(), request)
}

func unmarshal(data []byte, request proto.Message) error {
	descriptor := request.ProtoReflect().Descriptor()
	if 2*maxFields < len(data) && countFields(data, descriptor) > maxFields {
		return refusal(pb.Code_PAYLOAD_TOO_LARGE, "the request has over %d fields; split it", maxFields)
	}
	if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(data, request); err != nil {
		return refusal(pb.Code_BAD_REQUEST, "the request is no valid %s, in which all text must be UTF-8: %v", descriptor.Name(), err)
	}
	return nil
}

// countFields counts those of an encoded message and of the messages in it, as far as it is well formed.
// No message of the protocol contains its own type, which bounds the depth.
func countFields(data []byte, message protoreflect.MessageDescriptor) (count int) {
	for len(data) > 0 && count <= maxFields {
		number, wireType, size := protowire.ConsumeField(data)
		if size < 0 {
			break
		}
		if field := message.Fields().ByNumber(number); field != nil && field.Message() != nil && wireType == protowire.BytesType {
			_, _, tagSize := protowire.ConsumeTag(data)
			inner, _ := protowire.ConsumeBytes(data[tagSize:])
			count += countFields(inner, field.Message())
		}
		count, data = count+1, data[size:]
	}
	return count
}

// count has the call count as a request of some size from now on, or with 0 as none.
func (c *call) count(size int) error {
	bytes := int64(0)
	if size > 0 {
		bytes = int64(min(max(size, leastCallBytes), streamWindow))
	}
	more := bytes - c.smallBytes
	if c.smallBytes = bytes; more == 0 {
		return nil
	}
	total, own := c.server.smallBytes.Add(more), c.conn.smallBytes.Add(more)
	if more > 0 && (total > maxSmallBytes || total > crowdedSmallBytes && own > fewSmallBytes) {
		return core.Unchanged(core.Busy.Errorf("this node has too many calls under way; make fewer at once"))
	}
	return nil
}

// read decodes the next request. Its memory stays admitted until the next read, or the end of the call.
func (c *call) read(size int, request proto.Message) error {
	c.releaseRequest()
	if body := c.MaxMessageBytes(); c.method.carriesBodies && size > body+maxRequestBytes {
		return refusal(pb.Code_MESSAGE_BODY_TOO_LARGE, "the request has %d bytes; send bodies of at most %d (--max-message-size)", size, body)
	} else if !c.method.carriesBodies && size > maxRequestBytes {
		return refusal(pb.Code_PAYLOAD_TOO_LARGE, "the request has %d bytes; send at most %d", size, maxRequestBytes)
	}
	if err := c.count(max(size, 1)); err != nil {
		return err
	}
	if size > streamWindow {
		release, err := c.admit(c.conn.arriving, core.Arriving, size)
		if err != nil {
			return err
		}
		c.release = release
		defer c.conn.watch(func() bool { return c.Crowded(core.Arriving) })()
	}
	return decode(framesOf(c.stream), size, request)
}

func (c *call) releaseRequest() {
	if c.release != nil {
		c.release()
		c.release = nil
	}
}

// readOnly reads a call's one request, and makes sure that the client can send no more.
func (c *call) readOnly(request proto.Message) error {
	defer c.conn.watch(nil)()
	size, err := nextSize(framesOf(c.stream))
	if err == nil {
		err = c.read(size, request)
	}
	if errors.Is(err, io.EOF) {
		return refusal(pb.Code_BAD_REQUEST, "the call has no whole request")
	} else if err != nil {
		return err
	}
	if _, err = nextSize(framesOf(c.stream)); !errors.Is(err, io.EOF) {
		return refusal(pb.Code_BAD_REQUEST, "the call must end after one request")
	}
	c.drained = true
	return nil
}
