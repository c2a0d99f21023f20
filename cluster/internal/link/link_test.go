package link

import (
	"bytes"
	"context"
	"errors"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/codec"
)

type text struct{ Value string }

func (m *text) Fields(c *codec.Coder) { codec.String(c, &m.Value) }

// tape is a connection that reads back what was written to it.
type tape struct {
	net.Conn
	data bytes.Buffer
}

func (c *tape) Read(b []byte) (int, error)  { return c.data.Read(b) }
func (c *tape) Write(b []byte) (int, error) { return c.data.Write(b) }
func (c *tape) Close() error                { return nil }

func encoded(t testing.TB, message codec.Value, payload ...[]byte) []byte {
	var c tape
	require.NoError(t, New(context.Background(), &c).Send(FirstKind, message, payload...))
	return c.data.Bytes()
}

func received(data []byte) (Frame, error) {
	return New(context.Background(), &tape{data: *bytes.NewBuffer(data)}).Receive()
}

func TestCallGetsAnAnswerOrARefusal(t *testing.T) {
	near, far := net.Pipe()
	client, server := New(t.Context(), near), New(t.Context(), far)
	go func() {
		for _, refusal := range []error{nil, errors.New("not today")} {
			frame, _ := server.Receive()
			_ = server.Answer(&text{string(frame.Payload)}, refusal)
		}
	}()
	large := bytes.Repeat([]byte("x"), 3*writeBufferBytes)
	var answer text
	require.NoError(t, client.Call(time.Minute, FirstKind, Empty{}, &answer, []byte("a"), large, nil, []byte("z")))
	require.Equal(t, "a"+string(large)+"z", answer.Value)
	require.ErrorContains(t, client.Call(time.Minute, FirstKind, Empty{}, &answer), "not today")
}

func TestNothingIsSentOnceTheContextHasEnded(t *testing.T) {
	var c tape
	ctx, cancel := context.WithCancel(t.Context())
	conn := New(ctx, &c)
	cancel()
	require.ErrorIs(t, conn.Answer(Empty{}, nil), context.Canceled)
	require.Zero(t, c.data.Len())
}

func TestEveryFlippedBitAndEveryCutIsAnError(t *testing.T) {
	frame := encoded(t, &text{"message"}, []byte("payload"))
	for i := range frame {
		_, err := received(bytes.Clone(frame[:i]))
		require.Error(t, err)
		for bit := range 8 {
			damaged := bytes.Clone(frame)
			damaged[i] ^= 1 << bit
			_, err = received(damaged)
			require.Error(t, err, "byte %d, bit %d", i, bit)
		}
	}
}

func TestLimits(t *testing.T) {
	parts := make([][]byte, MaxFrameBytes>>20+1)
	parts[0] = make([]byte, 1<<20)
	for i := range parts {
		parts[i] = parts[0]
	}
	require.ErrorContains(t, New(t.Context(), new(tape)).Send(FirstKind, Empty{}, parts...), "exceeds the limit")

	frame := encoded(t, Empty{})
	frame[6] = 0x7f
	_, err := received(frame)
	require.ErrorContains(t, err, "exceeds the limit")
	frame[0] = version + 1
	_, err = received(frame)
	require.ErrorContains(t, err, "replication version 2")
}

func FuzzReceive(f *testing.F) {
	f.Add(encoded(f, &text{"message"}, []byte("payload")))
	f.Fuzz(func(t *testing.T, data []byte) {
		if frame, err := received(bytes.Clone(data)); err == nil {
			require.True(t, bytes.HasPrefix(data[headerBytes:], append(frame.Message, frame.Payload...)))
		}
	})
}
