package grpc

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/service"
	"github.com/raftmq/raftmq/internal/loop"
)

const (
	maxConnections = 10_000
	// shareBytes is how much of the node's memory for large requests, and again for answers, one
	// connection may hold. A larger one passes alone.
	shareBytes = 4 << 20
	// A request or an answer has transferTimeout to pass. While others wait for its memory, its connection
	// must also move progressBytes in each stallTimeout.
	transferTimeout = time.Minute
	stallTimeout    = 2 * time.Second
	progressBytes   = 256 << 10
)

// listener turns away the connections that this node should not have. A client then tries its next address.
type listener struct {
	net.Listener
	server *Server
}

func (l listener) Accept() (net.Conn, error) {
	s := l.server
	for {
		socket, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if !s.services.TakesClients() || s.isStopping() || s.connectionCount.Load() >= maxConnections {
			socket.Close()
			continue
		}
		conn := &connection{Conn: socket, server: s, arriving: semaphore.NewWeighted(shareBytes), leaving: semaphore.NewWeighted(shareBytes)}
		conn.stranger = conn.newClient(clientKey{})
		s.connectionCount.Add(1)
		s.connections.Store(socket.RemoteAddr(), conn)
		return conn, nil
	}
}

// connection is one socket. Behind a proxy it carries the calls of many clients.
type connection struct {
	net.Conn
	server *Server
	// stranger makes the calls of a client that has yet to prove a name.
	stranger *client
	// used says that it has made a call.
	used atomic.Bool
	// moved counts the bytes that were read or written.
	moved             atomic.Int64
	smallBytes        atomic.Int64
	healthCalls       atomic.Int64
	telemetryCount    atomic.Int64
	arriving, leaving *semaphore.Weighted
	// terminated is the latest client to have said that it ends, and terminations fires for each.
	terminated   atomic.Pointer[clientKey]
	terminations loop.Broadcast

	mu          sync.Mutex
	clients     map[clientKey]*client
	closed      bool
	unsentBytes int64
}

func (s *Server) connectionOf(ctx context.Context) (*connection, error) {
	if from, ok := peer.FromContext(ctx); ok {
		if conn, open := s.connections.Load(from.Addr); open {
			conn.(*connection).used.Store(true)
			return conn.(*connection), nil
		}
	}
	return nil, status.Error(codes.Unavailable, "the connection has closed")
}

func (c *connection) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.moved.Add(int64(n))
	return n, err
}

func (c *connection) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.moved.Add(int64(n))
	return n, err
}

// Close ends the sessions of the connection's clients.
func (c *connection) Close() error {
	c.mu.Lock()
	clients, closed := c.clients, c.closed
	c.server.unsentBytes.Add(-c.unsentBytes)
	c.clients, c.closed, c.unsentBytes = nil, true, 0
	c.mu.Unlock()
	err := c.Conn.Close()
	if !closed {
		c.server.connections.Delete(c.RemoteAddr())
		c.server.connectionCount.Add(-1)
		c.stranger.session.End()
		for _, client := range clients {
			client.end()
		}
	}
	return err
}

func (c *connection) describe() service.Connection {
	return service.Connection{Remote: addrPort(c.RemoteAddr()), Local: addrPort(c.LocalAddr())}
}

func addrPort(address net.Addr) netip.AddrPort {
	parsed, _ := netip.ParseAddrPort(address.String())
	return netip.AddrPortFrom(parsed.Addr().Unmap(), parsed.Port())
}

// admit waits for the connection's share, and then for the node's memory.
func (c *call) admit(share *semaphore.Weighted, work core.Work, bytes int) (release func(), _ error) {
	weight := int64(min(bytes, shareBytes))
	if err := share.Acquire(c.ctx, weight); err != nil {
		return nil, core.Busy.Errorf("the request ended while it waited for memory behind others of its connection; try again: %w", err)
	}
	grant, err := c.Admit(work, bytes)
	if err != nil {
		share.Release(weight)
		return nil, err
	}
	return func() {
		grant.Release()
		share.Release(weight)
	}, nil
}

// watch closes the connection if it is too slow with a transfer, until stop is called. crowded, which may
// be nil, reports whether others wait for the memory that the transfer holds.
func (c *connection) watch(crowded func() bool) (stop func()) {
	if crowded == nil {
		timer := time.AfterFunc(transferTimeout, func() { c.Close() })
		return func() { timer.Stop() }
	}
	var (
		mu      sync.Mutex
		timer   *time.Timer
		stopped bool
	)
	began, moved := time.Now(), c.moved.Load()
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(stallTimeout, func() {
		mu.Lock()
		defer mu.Unlock()
		before := moved
		switch moved = c.moved.Load(); {
		case stopped:
		case time.Since(began) >= transferTimeout, moved-before < progressBytes && crowded():
			go c.Close()
		default:
			timer.Reset(stallTimeout)
		}
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		stopped = true
		timer.Stop()
	}
}
