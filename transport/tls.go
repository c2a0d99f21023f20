package transport

import (
	"bufio"
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"
)

// tlsHandshake is the first byte of a TLS connection. No legal frame, and no HTTP request, starts with it.
const tlsHandshake = 0x16

// OfferTLS returns a listener whose connections speak TLS if the peer starts to, and stay plain if not.
// The peer must speak first.
func OfferTLS(listener net.Listener, config *tls.Config) net.Listener {
	return offeringListener{listener, config}
}

// IsTLS reports whether a connection from OfferTLS, once read from, is encrypted.
func IsTLS(conn net.Conn) bool {
	offered, ok := conn.(*offeredConn)
	return ok && offered.secured.Load() != nil
}

// IsTLS reports whether an accepted connection is encrypted.
func (c *Conn) IsTLS() bool { return IsTLS(c.socket) }

type offeringListener struct {
	net.Listener
	config *tls.Config
}

func (l offeringListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	const leastBuffer = 16 // larger reads pass it by
	return &offeredConn{peekedConn: peekedConn{conn, bufio.NewReaderSize(conn, leastBuffer)}, config: l.config}, nil
}

type peekedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c peekedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

// offeredConn closes as its socket does, without TLS's farewell, which could block.
type offeredConn struct {
	peekedConn
	config  *tls.Config
	decide  sync.Once
	secured atomic.Pointer[tls.Conn]
}

func (c *offeredConn) stream() net.Conn {
	c.decide.Do(func() {
		if first, _ := c.reader.Peek(1); len(first) == 1 && first[0] == tlsHandshake {
			c.secured.Store(tls.Server(c.peekedConn, c.config))
		}
	})
	if secured := c.secured.Load(); secured != nil {
		return secured
	}
	return c.peekedConn
}

func (c *offeredConn) Read(p []byte) (int, error)  { return c.stream().Read(p) }
func (c *offeredConn) Write(p []byte) (int, error) { return c.stream().Write(p) }

func (c *offeredConn) SetLinger(seconds int) error {
	setLinger(c.Conn, seconds)
	return nil
}

func (c *offeredConn) CloseWrite() error {
	if secured := c.secured.Load(); secured != nil {
		return secured.CloseWrite()
	}
	return closeWrite(c.Conn)
}
