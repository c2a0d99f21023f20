package transport

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/raftmq/raftmq/internal/freeport"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = 60 * time.Second

// Request codes of the test server.
const (
	codeEcho  = 100 // answered at once with the same remark, fields and body
	codeHold  = 101 // handed to the test through rig.held
	codeBulk  = 102 // answered lazily with bulkBody
	codePanic = 103
	codeSend  = 104 // answered at once with sampleReceipt
)

var bulkBody = bytes.Repeat([]byte("0123456789abcdef"), 16<<10) // 256 KiB

// rig is a Server on loopback. Its cleanup checks that every budget was given back.
type rig struct {
	*Server
	t      testing.TB
	addr   string
	held   chan *Request
	closed chan *Conn

	logMu sync.Mutex
	log   strings.Builder
}

func newRig(t testing.TB, options Options) *rig {
	r := &rig{t: t, held: make(chan *Request, 1<<14), closed: make(chan *Conn, 1<<14)}
	options.Logger = slog.New(slog.NewTextHandler(r, nil))
	r.Server = NewServer(options)
	r.addr = r.listen()
	t.Cleanup(func() {
		r.CloseConnections()
		require.NoError(t, r.Shutdown(deadline(t)))
		for len(r.held) > 0 {
			(<-r.held).Drop()
		}
		require.Zero(t, used(&r.sharedLimits.inFlight))
		require.Zero(t, used(&r.sharedLimits.arriving))
		require.Empty(t, r.sharedLimits.overLimit)
		require.Zero(t, r.sharedLimits.unsentBytes.Load())
		require.Zero(t, r.sharedLimits.lazyReplies.Load())
		require.Zero(t, r.sharedLimits.bulkBuffers.Load())
	})
	return r
}

func (r *rig) listen() string {
	listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(freeport.Block(r.t, 1)))
	require.NoError(r.t, err)
	go func() {
		if err := r.Serve(listener, r); err != nil {
			r.t.Errorf("Serve: %v", err)
		}
	}()
	return listener.Addr().String()
}

func (r *rig) Handle(request *Request) {
	switch request.Code {
	case codeHold:
		r.held <- request
	case codeBulk:
		request.ReplyLazily(len(bulkBody), func() *Command { return &Command{Body: bulkBody} })
	case codeSend:
		request.Reply(&sampleReceipt)
	case codePanic:
		panic("boom")
	default:
		request.Reply(&Command{Remark: request.Remark, Fields: request.Fields, Body: request.Body})
	}
}

func (r *rig) Closed(c *Conn) { r.closed <- c }

func (r *rig) Write(p []byte) (int, error) {
	r.logMu.Lock()
	defer r.logMu.Unlock()
	return r.log.Write(p)
}

func (r *rig) logged() string {
	r.logMu.Lock()
	defer r.logMu.Unlock()
	return r.log.String()
}

func (r *rig) dial(options DialOptions) *Conn {
	c, err := Dial(deadline(r.t), r.addr, options)
	require.NoError(r.t, err)
	r.t.Cleanup(c.Close)
	return c
}

// requireServing checks that a new client gets a small and a large request answered.
func (r *rig) requireServing() {
	r.t.Helper()
	c := r.dial(DialOptions{})
	for _, body := range [][]byte{[]byte("ping"), bulkBody} {
		response, err := c.Call(deadline(r.t), &Command{Code: codeEcho, Body: body})
		require.NoError(r.t, err)
		require.True(r.t, bytes.Equal(body, response.Body))
	}
}

// peer is a bare socket, for clients that misbehave.
type peer struct {
	*net.TCPConn
	t testing.TB
}

func (r *rig) peer() peer {
	socket, err := net.Dial("tcp", r.addr)
	require.NoError(r.t, err)
	require.NoError(r.t, socket.SetDeadline(time.Now().Add(patience)))
	r.t.Cleanup(func() { _ = socket.Close() })
	return peer{socket.(*net.TCPConn), r.t}
}

func (p peer) send(b []byte) {
	_, err := p.Write(b)
	require.NoError(p.t, err)
}

// pour writes in the background, until all is taken or the socket is closed.
func (p peer) pour(b []byte) { go func() { _, _ = p.Write(b) }() }

func (p peer) receive() *Request {
	request, err := decode(p)
	require.NoError(p.t, err)
	return request
}

// decode reads exactly one frame with the production reader.
func decode(source io.Reader) (*Request, error) {
	var length [4]byte
	if _, err := io.ReadFull(source, length[:]); err != nil {
		return nil, err
	}
	rest := int64(length[0])<<24 | int64(length[1])<<16 | int64(length[2])<<8 | int64(length[3])
	r := readerOf(io.MultiReader(bytes.NewReader(length[:]), io.LimitReader(source, rest)))
	request := new(Request)
	return request, r.readFrame(request)
}

func readerOf(source io.Reader) *reader {
	shared := newSharedLimits(Options{}.withDefaults(), backlogBytes)
	return &reader{Conn: &Conn{sharedLimits: shared}, in: input{source: source, loans: &shared.bulkBuffers}}
}

func encode(t testing.TB, c Command, encoding Encoding) []byte {
	frame, err := appendFrame(nil, &c, encoding, 16<<20)
	require.NoError(t, err)
	return frame
}

func used(b *budget) load {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used
}

func queueLength(b *budget) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.waiting)
}

func deadline(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	t.Cleanup(cancel)
	return ctx
}

func next[T any](t testing.TB, ch <-chan T) T {
	t.Helper()
	select {
	case v := <-ch:
		return v
	case <-time.After(patience):
		t.Fatal("timed out waiting on a channel")
		panic("unreachable")
	}
}

func eventually(t testing.TB, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, patience, 2*time.Millisecond)
}
