package simnet

import (
	"bytes"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"syscall"
	"time"
)

// windowBytes is how much a writer may be ahead of its reader.
const windowBytes = 256 << 10

// segment is the bytes of one Write. Without any, it ends the stream.
type segment struct {
	data []byte
	due  time.Time
}

// conn is one end of a connection. Net.mu guards it.
type conn struct {
	net           *Net
	owner         *Process
	local, remote netip.AddrPort
	peer          *conn
	route         route // of what it writes
	dialled       bool

	incoming                    []segment
	unread                      int
	reset                       time.Time // when this end learns that the connection is broken
	closed                      bool
	gone                        chan struct{} // closed with it
	readDeadline, writeDeadline time.Time
	readable                    *time.Timer // fires when a Read may have something to return
}

func newConn(owner *Process, local, remote netip.AddrPort) *conn {
	c := &conn{
		net: owner.net, owner: owner, local: local, remote: remote, route: owner.net.newRoute(local.Addr(), remote.Addr()),
		reset: never, readDeadline: never, writeDeadline: never, readable: time.NewTimer(0), gone: make(chan struct{}),
	}
	c.net.conns = append(c.net.conns, c)
	return c
}

func passed(t time.Time) bool { return !time.Now().Before(t) }

// schedule follows every change of what a Read waits for.
func (c *conn) schedule() {
	next := min(time.Until(c.reset), time.Until(c.readDeadline))
	if len(c.incoming) > 0 {
		next = min(next, time.Until(c.incoming[0].due))
	}
	if c.closed || next > 24*time.Hour {
		c.readable.Stop() // or a goroutine that is stuck for good would not show as a deadlock
	} else {
		c.readable.Reset(next)
	}
}

// failure returns why an operation cannot go on, or nil.
func (c *conn) failure(op string, deadline time.Time) error {
	var err error
	switch {
	case c.closed:
		err = net.ErrClosed
	case passed(deadline):
		err = os.ErrDeadlineExceeded
	case passed(c.reset):
		err = syscall.ECONNRESET
	default:
		return nil
	}
	return &net.OpError{Op: op, Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: err}
}

func (c *conn) Read(p []byte) (int, error) {
	c.net.mu.Lock()
	defer c.net.mu.Unlock()
	for {
		if err := c.failure("read", c.readDeadline); err != nil || len(p) == 0 {
			return 0, err
		}
		if len(c.incoming) > 0 && passed(c.incoming[0].due) {
			return c.take(p)
		}
		c.schedule()
		c.net.mu.Unlock()
		select {
		case <-c.readable.C:
		case <-c.gone:
		}
		c.net.mu.Lock()
	}
}

func (c *conn) take(p []byte) (n int, err error) {
	if c.incoming[0].data == nil {
		return 0, io.EOF
	}
	for n < len(p) && len(c.incoming) > 0 && c.incoming[0].data != nil && passed(c.incoming[0].due) {
		first := &c.incoming[0]
		copied := copy(p[n:], first.data)
		if n, first.data = n+copied, first.data[copied:]; len(first.data) == 0 {
			c.incoming = slices.Delete(c.incoming, 0, 1)
		}
	}
	c.unread -= n
	return n, nil
}

func (c *conn) Write(p []byte) (int, error) {
	c.net.mu.Lock()
	defer c.net.mu.Unlock()
	for {
		if err := c.failure("write", c.writeDeadline); err != nil || len(p) == 0 {
			return 0, err
		}
		if c.peer.unread < windowBytes {
			break
		}
		c.net.mu.Unlock()
		time.Sleep(10 * time.Millisecond)
		c.net.mu.Lock()
	}
	// Now and then the bytes go in two packets, so that a frame can be cut short.
	first := len(p)
	if c.net.random.IntN(16) == 0 {
		first = 1 + c.net.random.IntN(len(p))
	}
	c.send(bytes.Clone(p[:first]))
	if first < len(p) {
		c.send(bytes.Clone(p[first:]))
	}
	return len(p), nil
}

func (c *conn) send(data []byte) {
	due := c.net.arrival(c.route)
	switch {
	case c.peer.closed && data != nil && !due.Equal(never):
		c.resetIn(time.Until(due) + time.Until(c.net.arrival(c.peer.route)))
	case !c.peer.closed && c.peer.reset.Equal(never):
		c.peer.incoming = append(c.peer.incoming, segment{data, due})
		c.peer.unread += len(data)
		c.peer.schedule()
	}
}

// resetIn breaks this end after d, unless it breaks sooner already.
func (c *conn) resetIn(d time.Duration) {
	if d < time.Until(c.reset) && d < 24*time.Hour {
		c.reset = time.Now().Add(d)
		c.schedule()
	}
}

// holdBack stops the bytes that have not arrived yet.
func (c *conn) holdBack() {
	for i := range c.incoming {
		if !passed(c.incoming[i].due) {
			c.incoming[i].due = never
		}
	}
	c.schedule()
}

// resume lets them arrive after d, unless the connection has broken meanwhile.
func (c *conn) resume(d time.Duration) {
	for i := range c.incoming {
		if c.incoming[i].due.Equal(never) && c.reset.Equal(never) {
			c.incoming[i].due = time.Now().Add(d)
		}
	}
	c.schedule()
}

func (c *conn) Close() error {
	c.net.mu.Lock()
	defer c.net.mu.Unlock()
	if !c.closed {
		c.send(nil)
		c.drop()
	}
	return nil
}

// drop closes this end without a word to the other.
func (c *conn) drop() {
	c.closed, c.incoming, c.unread = true, nil, 0
	close(c.gone)
	c.schedule()
	if c.peer.closed {
		c.net.conns = slices.DeleteFunc(c.net.conns, func(other *conn) bool { return other == c || other == c.peer })
	}
}

func (c *conn) LocalAddr() net.Addr  { return net.TCPAddrFromAddrPort(c.local) }
func (c *conn) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(c.remote) }

func (c *conn) SetReadDeadline(t time.Time) error  { return c.setDeadlines(t, &c.readDeadline) }
func (c *conn) SetWriteDeadline(t time.Time) error { return c.setDeadlines(t, &c.writeDeadline) }
func (c *conn) SetDeadline(t time.Time) error {
	return c.setDeadlines(t, &c.readDeadline, &c.writeDeadline)
}

func (c *conn) setDeadlines(t time.Time, deadlines ...*time.Time) error {
	c.net.mu.Lock()
	defer c.net.mu.Unlock()
	if t.IsZero() {
		t = never
	}
	for _, deadline := range deadlines {
		*deadline = t
	}
	c.schedule()
	return nil
}
