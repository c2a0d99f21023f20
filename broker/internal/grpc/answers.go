package grpc

import (
	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
)

// grpc-go queues a stream's last answer and lets the call end, whether or not the client ever takes it. So answers
// are counted until their buffers are freed, and a connection that lets too many pile up is closed.
const (
	maxUnsentBytes = 32 << 20
	// Once the node has crowdedUnsentBytes, a connection may have only fewUnsentBytes.
	crowdedUnsentBytes, fewUnsentBytes = 128 << 20, 512 << 10
	// leastBufferBytes is above the size that grpc-go leaves to the garbage collector without a word.
	leastBufferBytes = 2 << 10
)

// send queues an answer. Beside its buffer it counts as some bytes that its stream keeps in memory.
func (c *connection) send(stream grpc.ServerStream, answer proto.Message, keeps int) error {
	return stream.SendMsg(&unsent{BufferPool: mem.DefaultBufferPool(), answer: answer, conn: c, bytes: int64(keeps)})
}

// unsent is an answer on its way, and the pool that its buffer returns to.
type unsent struct {
	mem.BufferPool
	answer proto.Message
	conn   *connection
	bytes  int64
}

func (u *unsent) Put(buffer *[]byte) {
	u.conn.countUnsent(-u.bytes)
	u.BufferPool.Put(buffer)
}

// countingCodec encodes what connection.send sends.
type countingCodec struct{ encoding.CodecV2 }

func newCodec() countingCodec { return countingCodec{encoding.GetCodecV2(protocodec.Name)} }

func (countingCodec) Marshal(value any) (mem.BufferSlice, error) {
	u := value.(*unsent)
	size := proto.Size(u.answer)
	buffer := u.Get(max(size, leastBufferBytes))
	encoded, err := proto.MarshalOptions{UseCachedSize: true}.MarshalAppend((*buffer)[:0], u.answer)
	if err != nil {
		return nil, err
	}
	*buffer, u.answer, u.bytes = encoded, nil, u.bytes+leastBufferBytes
	u.conn.countUnsent(u.bytes)
	return mem.BufferSlice{mem.NewBuffer(buffer, u)}, nil
}

func (c *connection) countUnsent(more int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return
	}
	c.unsentBytes += more
	if total := c.server.unsentBytes.Add(more); more > 0 && (c.unsentBytes > maxUnsentBytes || total > crowdedUnsentBytes && c.unsentBytes > fewUnsentBytes) {
		go c.Close()
	}
}
