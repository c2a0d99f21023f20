package transport

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/raftmq/raftmq/internal/loop"
)

// ErrClosed is wrapped by the error of any operation on a connection that has ended.
var ErrClosed = errors.New("connection closed")

// Handler serves the requests of a listener's connections.
type Handler interface {
	// Handle runs on the connection's read goroutine, in arrival order. While it
	// waits nothing is read, responses included, so it must never wait for the peer.
	Handle(*Request)
	// Closed runs once for each connection, after its last Handle.
	Closed(*Conn)
}

// Conn is one connection, accepted or dialled. Its methods are safe for concurrent use.
//
// One goroutine reads it. A second writes, and exists only while there is output.
type Conn struct {
	socket        net.Conn
	remote, local netip.AddrPort
	sharedLimits  *sharedLimits
	handler       Handler
	done          chan struct{}
	wake          loop.Signal // tells a waiting reader to look again
	writers       sync.WaitGroup

	// Readings of sharedLimits.clock, for the sweeper. The last two are 0 unless a read or write is being timed.
	activeAt, readingSince, writingSince atomic.Int64

	mu         sync.Mutex
	err        error    // why no more can be sent; nil until then
	draining   bool     // new requests are discarded
	encoding   Encoding // of the requests that we send
	inFlight   load
	queued     *[]byte // encoded frames that the writer has yet to pick up
	unsent     int     // bytes queued or being written
	lazy       []lazyReply
	writing    bool          // the writer is running
	progress   chan struct{} // if not nil, closed when a request is settled or the writer stops
	calls      map[int32]func(*Command, error)
	lastOpaque int32
}

func newConn(socket net.Conn, shared *sharedLimits, handler Handler) *Conn {
	c := &Conn{
		socket:       socket,
		remote:       addrPort(socket.RemoteAddr()),
		local:        addrPort(socket.LocalAddr()),
		sharedLimits: shared,
		handler:      handler,
		done:         make(chan struct{}),
		wake:         loop.NewSignal(),
	}
	c.activeAt.Store(shared.clock.Load())
	return c
}

func addrPort(addr net.Addr) netip.AddrPort {
	tcp, _ := addr.(*net.TCPAddr)
	ap := tcp.AddrPort()
	return netip.AddrPortFrom(ap.Addr().Unmap(), ap.Port())
}

// RemoteAddr returns the peer's address. An IPv4 address is never in its IPv6-mapped form.
func (c *Conn) RemoteAddr() netip.AddrPort { return c.remote }

// LocalAddr returns this end's address.
func (c *Conn) LocalAddr() netip.AddrPort { return c.local }

// Done is closed when the connection has ended.
func (c *Conn) Done() <-chan struct{} { return c.done }

// Close ends the connection at once, discarding unsent output; see Flush.
// The peer of an accepted connection sees a reset.
func (c *Conn) Close() { c.end(ErrClosed) }

// end closes the connection, unless it has ended already.
func (c *Conn) end(cause error) {
	c.mu.Lock()
	if c.ended() {
		c.mu.Unlock()
		return
	}
	c.stopSending(cause)
	close(c.done)
	c.mu.Unlock()
	_ = c.socket.Close()
}

func (c *Conn) ended() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// logEnd writes the one line that a connection gets, a warning if its peer was at fault.
func (c *Conn) logEnd() {
	c.mu.Lock()
	cause := c.err
	c.mu.Unlock()
	level := slog.LevelDebug
	if errors.Is(cause, ErrBadFrame) || errors.Is(cause, errStalled) {
		level = slog.LevelWarn
	}
	c.sharedLimits.Logger.Log(context.Background(), level, "connection ended", "remote", c.remote, "local", c.local, "cause", cause.Error())
}

// guard runs the user's code, whose panic costs only this connection. It reports whether f returned.
func (c *Conn) guard(f func()) (returned bool) {
	defer func() {
		if p := recover(); p != nil {
			c.sharedLimits.Logger.Error("closed a connection after a panic in its handler",
				"remote", c.remote, "panic", fmt.Sprint(p), "stack", string(debug.Stack()))
			c.end(errors.New("its handler panicked"))
		}
	}()
	f()
	return true
}

// progressed wakes the reader and anyone in await. It needs mu.
func (c *Conn) progressed() {
	c.wake.Notify()
	if c.progress != nil {
		close(c.progress)
		c.progress = nil
	}
}
