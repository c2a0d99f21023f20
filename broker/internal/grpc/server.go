// Package grpc is the front end for RocketMQ 5's gRPC protocol. One port serves every group. A handler
// decodes its request, calls an operation, and encodes the answer. docs/grpc.md says what clients see.
package grpc

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"github.com/raftmq/raftmq/broker/internal/service"
	"github.com/raftmq/raftmq/internal/network"
	"github.com/raftmq/raftmq/transport"
)

// Limits of the HTTP/2 transport.
const (
	// streamWindow is how much of a request a client can send before the node has asked for it.
	streamWindow     = 64 << 10
	connectionWindow = 4 << 20
	maxStreams       = 8192 // for each connection; a client queues further calls
	maxHeaderBytes   = 16 << 10
	readBufferBytes  = 8 << 10
	handshakeTimeout = 20 * time.Second
	// A connection that has been silent for pingAfter is pinged, and closed if that takes pingTimeout.
	pingAfter, pingTimeout = 30 * time.Second, 20 * time.Second
)

// Server is the front end on one node. It implements service.FrontEnd.
type Server struct {
	services *service.Set
	config   service.Config
	grpc     *grpc.Server
	// address is where clients reach the port, or "" if it is not open.
	address string
	// stopping closes when the node stops, and stopped once no call is left.
	stopping, stopped chan struct{}

	connections     sync.Map // by the net.Addr of the remote end
	connectionCount atomic.Int64
	clientCount     atomic.Int64
	telemetryCount  atomic.Int64
	// smallBytes is what the calls under way count as; held is how many wait for messages, and count as nothing.
	smallBytes, held atomic.Int64
	unsentBytes      atomic.Int64
	// paused counts the refusals that are being held back.
	paused atomic.Int64
}

// New returns a front end whose port the services open when they start.
func New(services *service.Set, config service.Config) *Server {
	config.Network = cmp.Or[network.Network](config.Network, network.TCP{})
	return &Server{services: services, config: config, stopping: make(chan struct{}), stopped: make(chan struct{})}
}

// OpenGroup implements service.FrontEnd.
func (*Server) OpenGroup(service.Group) error { return nil }

// Open implements service.FrontEnd.
func (s *Server) Open() error {
	if s.config.GRPCPort != 0 {
		if err := s.listen(); err != nil && s.config.GRPCRequired {
			return fmt.Errorf("open the gRPC port: %w; stop what uses it, or set --grpc-port", err)
		} else if err != nil {
			s.services.Logger.Warn("this node serves no gRPC clients; set --grpc-port to a free port, or to off", "reason", err)
		}
	}
	s.services.AnnounceGRPC(s.address)
	return nil
}

func (s *Server) listen() error {
	endpoints := s.config.Listeners[0]
	socket, err := s.config.Network.Listen(endpoints.Bind.Address(s.config.GRPCPort))
	if err != nil {
		return err
	}
	s.address = net.JoinHostPort(endpoints.Advertise.Host, strconv.Itoa(s.config.GRPCPort))
	s.grpc = grpc.NewServer(
		grpc.ForceServerCodecV2(newCodec()), grpc.StaticStreamWindowSize(streamWindow), grpc.StaticConnWindowSize(connectionWindow),
		grpc.MaxConcurrentStreams(maxStreams), grpc.MaxHeaderListSize(maxHeaderBytes),
		grpc.ReadBufferSize(readBufferBytes), grpc.ConnectionTimeout(handshakeTimeout),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingAfter, Timeout: pingTimeout}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
	)
	s.grpc.RegisterService(s.messagingService(), nil)
	s.grpc.RegisterService(s.healthService(), nil)
	go func() {
		if err := s.grpc.Serve(listener{transport.OfferTLS(socket, tlsConfig(s.config.TLS)), s}); err != nil && !s.isStopping() {
			s.services.Logger.Error("a client port closed", "address", s.address, "error", err)
		}
	}()
	return nil
}

// Address returns where clients reach the port, or "" if it is not open.
func (s *Server) Address() string { return s.address }

// CloseConnections implements service.FrontEnd.
func (s *Server) CloseConnections() {
	for _, conn := range s.connections.Range {
		conn.(*connection).Close()
	}
}

func (s *Server) isStopping() bool {
	select {
	case <-s.stopping:
		return true
	default:
		return false
	}
}

// BeginShutdown closes the port, and tells clients to make their next calls elsewhere. Call it before
// the services close, so that a client whose held receive ends has heard. With an ended ctx it tells nobody.
func (s *Server) BeginShutdown(ctx context.Context) {
	if ctx.Err() != nil {
		s.CloseConnections()
	}
	close(s.stopping)
	for _, conn := range s.connections.Range {
		if conn := conn.(*connection); !conn.used.Load() { // grpc-go would wait for its handshake before it tells the others
			conn.Close()
		}
	}
	go func() {
		defer close(s.stopped)
		if s.grpc != nil {
			s.grpc.GracefulStop()
		}
	}()
}

// Shutdown waits for the calls in flight, and closes the connections.
func (s *Server) Shutdown(ctx context.Context) error {
	select {
	case <-s.stopped:
		return nil
	case <-ctx.Done():
	}
	s.CloseConnections()
	if s.smallBytes.Load() > 0 { // and not just a client that is slow to hang up
		return ctx.Err()
	}
	return nil
}
