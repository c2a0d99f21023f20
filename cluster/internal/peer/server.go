package peer

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"
)

const (
	// maxHandshakes bounds what callers can hold before they have proved anything.
	maxHandshakes = 256
	acceptPause   = 50 * time.Millisecond
)

// ConnHandler takes over a connection after its handshake. It may block until ctx ends, and must close the connection.
type ConnHandler func(ctx context.Context, conn net.Conn)

// Server answers handshakes on the peer port.
type Server struct {
	// Secured is nil when there is no secret.
	Secured *tls.Config
	// Admit chooses who takes a connection. Its error is sent to the caller.
	Admit  func(Hello) (ConnHandler, error)
	Logger *slog.Logger
}

// Serve accepts connections until ctx ends, and returns once the listener is closed and every ConnHandler has returned.
func (s *Server) Serve(ctx context.Context, listener net.Listener) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() {
		<-ctx.Done()
		_ = listener.Close()
	})
	handshakes := make(chan struct{}, maxHandshakes)
	for {
		handshakes <- struct{}{}
		raw, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			<-handshakes
			s.Logger.Warn("the peer port cannot accept a connection", "error", err)
			time.Sleep(acceptPause)
			continue
		}
		running.Go(func() {
			conn, take, err := s.handshake(ctx, raw)
			<-handshakes
			if err != nil {
				_ = raw.Close()
				s.Logger.Debug("refused a peer connection", "from", raw.RemoteAddr(), "error", err)
				return
			}
			take(ctx, conn)
		})
	}
}

func (s *Server) handshake(ctx context.Context, raw net.Conn) (net.Conn, ConnHandler, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = raw.Close() })()
	conn, err := open(raw, s.Secured, tls.Server)
	if err != nil {
		return nil, nil, err
	}
	var hello Hello
	if err := readFrame(conn, &hello, maxHelloBytes); err != nil {
		return nil, nil, err
	}
	take, err := s.Admit(hello)
	if err != nil {
		return nil, nil, errors.Join(err, writeFrame(conn, &helloReply{refusal: err.Error()}))
	}
	return conn, take, writeFrame(conn, &helloReply{})
}
