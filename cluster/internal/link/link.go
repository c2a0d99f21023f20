// Package link carries checksummed frames between two replicas of a group.
//
//	version (1) | kind (1) | message bytes (4) | payload bytes (4) | CRC-32C of all the rest (4) | message | payload
//
// The message is a codec.Value. The payload is bulk data that goes out without being encoded.
package link

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"time"

	"github.com/raftmq/raftmq/internal/codec"
)

const (
	// MaxFrameBytes bounds a frame's message and payload together.
	MaxFrameBytes = 64 << 20

	version     = 1
	headerBytes = 14
	checksumAt  = 10
	// Small frames take one system call each way; bulk data passes the buffers by.
	readBufferBytes  = 4 << 10
	writeBufferBytes = 32 << 10
)

// ErrRefused ends a Call that the peer has answered with a refusal.
var ErrRefused = errors.New("the peer refused")

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Kind says what a frame's message is. Users define theirs from FirstKind up.
type Kind uint8

const (
	kindAnswer Kind = iota
	kindRefusal
	// FirstKind is the lowest Kind that this package leaves free.
	FirstKind
)

// Frame is a received frame. The receiver owns its bytes.
type Frame struct {
	Kind             Kind
	Message, Payload []byte
}

// Conn is a connection. One goroutine may send while another receives.
type Conn struct {
	ctx     context.Context
	conn    net.Conn
	release func() bool
	in      *bufio.Reader
	out     []byte // grows as it is used, since many connections carry one small call
}

// New takes over conn. Once ctx has ended, nothing more is sent and conn is closed.
func New(ctx context.Context, conn net.Conn) *Conn {
	return &Conn{
		ctx:     ctx,
		conn:    conn,
		release: context.AfterFunc(ctx, func() { _ = conn.Close() }),
		in:      bufio.NewReaderSize(conn, readBufferBytes),
		out:     make([]byte, headerBytes),
	}
}

// Close closes the connection, from any goroutine.
func (c *Conn) Close() {
	c.release()
	_ = c.conn.Close()
}

// Send writes a frame whose payload is the given parts, joined.
func (c *Conn) Send(kind Kind, message codec.Value, payload ...[]byte) error {
	if err := c.ctx.Err(); err != nil {
		return err
	}
	c.out = codec.Append(c.out[:headerBytes], message)
	head, payloadBytes := c.out, 0
	for _, part := range payload {
		payloadBytes += len(part)
	}
	if err := checkSize(int64(len(head) - headerBytes + payloadBytes)); err != nil {
		return err
	}
	head[0], head[1] = version, byte(kind)
	binary.BigEndian.PutUint32(head[2:], uint32(len(head)-headerBytes))
	binary.BigEndian.PutUint32(head[6:], uint32(payloadBytes))
	sum := crc32.Update(crc32.Checksum(head[:checksumAt], castagnoli), castagnoli, head[headerBytes:])
	for _, part := range payload {
		sum = crc32.Update(sum, castagnoli, part)
	}
	binary.BigEndian.PutUint32(head[checksumAt:], sum)
	for len(payload) > 0 && len(c.out)+len(payload[0]) <= writeBufferBytes {
		c.out, payload = append(c.out, payload[0]...), payload[1:]
	}
	_, err := c.conn.Write(c.out)
	for ; err == nil && len(payload) > 0; payload = payload[1:] {
		_, err = c.conn.Write(payload[0])
	}
	return err
}

func checkSize(n int64) error {
	if n > MaxFrameBytes {
		return fmt.Errorf("a frame of %d bytes exceeds the limit of %d", n, MaxFrameBytes)
	}
	return nil
}

// Receive reads the next frame.
func (c *Conn) Receive() (Frame, error) {
	head, err := c.in.Peek(headerBytes)
	if err != nil {
		return Frame{}, err
	}
	if head[0] != version {
		return Frame{}, fmt.Errorf("the peer speaks replication version %d, and this node version %d", head[0], version)
	}
	kind, want := Kind(head[1]), binary.BigEndian.Uint32(head[checksumAt:])
	messageBytes, payloadBytes := int64(binary.BigEndian.Uint32(head[2:])), int64(binary.BigEndian.Uint32(head[6:]))
	if err := checkSize(messageBytes + payloadBytes); err != nil {
		return Frame{}, err
	}
	sum := crc32.Checksum(head[:checksumAt], castagnoli)
	_, _ = c.in.Discard(headerBytes) // they are buffered
	body := make([]byte, messageBytes+payloadBytes)
	if _, err := io.ReadFull(c.in, body); err != nil {
		return Frame{}, err
	}
	if crc32.Update(sum, castagnoli, body) != want {
		return Frame{}, errors.New("a frame from the peer fails its checksum")
	}
	return Frame{Kind: kind, Message: body[:messageBytes], Payload: body[messageBytes:]}, nil
}

// SetTimeout bounds, from now, all that is sent and received.
func (c *Conn) SetTimeout(d time.Duration) {
	_ = c.conn.SetDeadline(time.Now().Add(d)) // fails only when closed, which the next use reports
}

// Call sends a request and waits for the peer's Answer. After an error, close the connection.
func (c *Conn) Call(timeout time.Duration, kind Kind, request, answer codec.Value, payload ...[]byte) error {
	c.SetTimeout(timeout)
	if err := c.Send(kind, request, payload...); err != nil {
		return err
	}
	frame, err := c.Receive()
	switch {
	case err != nil:
		return err
	case frame.Kind != kindAnswer:
		return fmt.Errorf("%w: %q", ErrRefused, frame.Payload)
	}
	return codec.Decode(frame.Message, answer)
}

// Answer ends the peer's Call with the answer, or with refusal if that is not nil.
func (c *Conn) Answer(answer codec.Value, refusal error) error {
	if refusal != nil {
		return c.Send(kindRefusal, Empty{}, []byte(refusal.Error()))
	}
	return c.Send(kindAnswer, answer)
}

// Empty is the message with no fields.
type Empty struct{}

// Fields implements codec.Value.
func (Empty) Fields(*codec.Coder) {}
