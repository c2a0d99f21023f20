package transport

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/raftmq/raftmq/internal/loop"
)

const (
	acceptRetryDelay = 50 * time.Millisecond
	// complaintInterval spaces out log lines about connections that were not accepted.
	complaintInterval = 10 * time.Second
	// farewellTimeout is how long Shutdown waits for a peer to close its own end.
	farewellTimeout = time.Second
)

// Server serves Remoting on any number of listeners, which share its limits.
type Server struct {
	sharedLimits *sharedLimits
	running      sync.WaitGroup // the sweeper and each connection's reader

	mu           sync.Mutex
	listeners    []net.Listener
	conns        map[*Conn]struct{}
	sweeping     bool
	stopped      bool
	complainedAt time.Time
	emptied      loop.Signal // tells the sweeper that the last connection has gone
}

// NewServer returns a Server with no listeners yet.
func NewServer(options Options) *Server {
	return &Server{
		sharedLimits: newSharedLimits(options.withDefaults(), backlogBytes),
		conns:        make(map[*Conn]struct{}),
		emptied:      loop.NewSignal(),
	}
}

// Serve accepts connections until Shutdown, which closes the listener, and then
// returns nil. It returns an error only if something else closes the listener.
func (s *Server) Serve(listener net.Listener, handler Handler) error {
	s.mu.Lock()
	s.listeners = append(s.listeners, listener)
	s.mu.Unlock()
	for !s.isStopped() {
		socket, err := listener.Accept()
		switch {
		case err == nil:
			s.Adopt(socket, handler)
		case s.isStopped():
		case errors.Is(err, net.ErrClosed):
			return err
		default: // most likely out of file descriptors, which passes
			s.complain(err)
			time.Sleep(acceptRetryDelay)
		}
	}
	_ = listener.Close() // in case Shutdown came first
	return nil
}

func (s *Server) isStopped() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stopped
}

// Adopt serves a connection that came by another way than a listener.
func (s *Server) Adopt(socket net.Conn, handler Handler) {
	// A crash must look like a reset: older Java clients wait out their requests after a plain close.
	setLinger(socket, 0)
	if err := s.start(newConn(socket, s.sharedLimits, handler)); err != nil {
		_ = socket.Close()
		s.complain(err)
	}
}

func (s *Server) start(c *Conn) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return errors.New("the server is stopping")
	}
	if len(s.conns) >= s.sharedLimits.MaxConnections {
		return fmt.Errorf("the limit of %d connections is reached", s.sharedLimits.MaxConnections)
	}
	s.conns[c] = struct{}{}
	s.running.Go(func() {
		c.serve()
		s.remove(c)
	})
	if !s.sweeping {
		s.sweeping = true
		s.running.Go(s.sweep)
	}
	return nil
}

func (s *Server) remove(c *Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if delete(s.conns, c); len(s.conns) == 0 {
		s.emptied.Notify()
	}
}

func (s *Server) complain(cause error) {
	s.mu.Lock()
	due := time.Since(s.complainedAt) >= complaintInterval
	if due {
		s.complainedAt = time.Now()
	}
	s.mu.Unlock()
	if due {
		s.sharedLimits.Logger.Warn("not accepting connections", "cause", cause.Error())
	}
}

func setLinger(socket net.Conn, seconds int) {
	if tcp, ok := socket.(interface{ SetLinger(int) error }); ok {
		_ = tcp.SetLinger(seconds) // fails only if the connection is gone already
	}
}

func closeWrite(socket net.Conn) error {
	if tcp, ok := socket.(interface{ CloseWrite() error }); ok {
		return tcp.CloseWrite()
	}
	return errors.ErrUnsupported
}

func (s *Server) connections() []*Conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.conns))
}

// CloseConnections resets every connection. The listeners stay open.
func (s *Server) CloseConnections() {
	for _, c := range s.connections() {
		c.Close()
	}
}

// Shutdown stops taking connections and requests, waits for the requests in
// flight (not the parked ones), delivers their replies and closes. If ctx ends
// first, it resets the connections that are not done and returns ctx's error.
// Every Closed has run when it returns.
func (s *Server) Shutdown(ctx context.Context) error {
	s.mu.Lock()
	s.stopped = true
	listeners := s.listeners
	s.listeners = nil
	s.mu.Unlock()
	for _, listener := range listeners {
		_ = listener.Close()
	}

	conns := s.connections()
	delivered := make(chan bool)
	for _, c := range conns {
		go func() { delivered <- c.drain(ctx) }()
	}
	var err error
	for range conns {
		if !<-delivered {
			err = ctx.Err()
		}
	}
	s.running.Wait()
	return err
}

// drain ends the connection in good order, and reports false if it was cut short.
// Meanwhile the reader discards requests: closing a socket with unread input
// would reset it, and destroy replies still on their way.
func (c *Conn) drain(ctx context.Context) bool {
	defer c.Close()
	c.mu.Lock()
	c.draining = true
	c.wake.Notify()
	err := c.await(ctx, func() bool { return c.inFlight.requests == 0 && c.flushed() })
	if err == nil {
		c.err = ErrClosed
	}
	c.mu.Unlock()
	if err != nil {
		return errors.Is(err, ErrClosed)
	}

	setLinger(c.socket, -1)
	if closeWrite(c.socket) == nil {
		select {
		case <-c.done:
		case <-ctx.Done():
		case <-time.After(farewellTimeout):
		}
	}
	return true
}
