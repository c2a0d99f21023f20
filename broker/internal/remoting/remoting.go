// Package remoting is the front end for RocketMQ's Remoting protocol: the name server, and a broker
// port for each group. A handler decodes its request, calls an operation, and encodes the answer.
package remoting

import (
	"cmp"
	"context"
	"crypto/tls"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/raftmq/raftmq/broker/internal/access"
	"github.com/raftmq/raftmq/broker/internal/service"
	"github.com/raftmq/raftmq/internal/network"
	"github.com/raftmq/raftmq/transport"
)

// Config holds what concerns only this protocol.
type Config struct {
	// TLS, if set, is offered on the ports, and RequireTLS refuses requests without it.
	TLS        *tls.Config
	RequireTLS bool
	// Network has the ports; nil means TCP.
	Network network.Network
	// API answers the HTTP requests that the command line sends through the name server's port.
	API func(http.ResponseWriter, *http.Request, access.Caller)
}

// Server is the front end on one node. It implements service.FrontEnd.
type Server struct {
	*service.Set
	config    Config
	transport *transport.Server

	nameServerRequests, brokerRequests requestTable
	unsupported                        *handler
	countIn, countOut                  func(messages, bytes int)
	lastDenial                         atomic.Int64 // when one was logged, in Unix ns

	sessions       sync.Map     // *transport.Conn to *session
	brokerSessions atomic.Int64 // those on a group's port
	parked         atomic.Int64 // unanswered requests that the transport no longer waits for
}

// New returns a front end whose ports the services open when they start.
func New(services *service.Set, config Config) *Server {
	config.Network = cmp.Or[network.Network](config.Network, network.TCP{})
	counts := services.Requests
	b := &Server{
		Set:                services,
		config:             config,
		transport:          transport.NewServer(transport.Options{Logger: services.Core.Logger}),
		nameServerRequests: requestTable{map[int16]*handler{}, counts},
		brokerRequests:     requestTable{map[int16]*handler{}, counts},
		unsupported:        unsupportedHandler(counts),
		countIn:            counts.Traffic("in"),
		countOut:           counts.Traffic("out"),
	}
	for _, addHandlers := range []func(*Server){
		serveSettings, serveRoutes, serveKeyValues, serveTopics, serveConsumerGroups, serveGroupQueries, serveSends, servePulls,
		serveOffsets, serveMembers, serveLookups, serveLocks, serveAssignments, servePops, serveResets, serveConsumerStatus,
		serveConsumeStats, serveRetries, serveTransactions, serveTimers, serveReplies, serveRuntimeInfo, serveInquiries, serveUsers, serveAPI,
	} {
		addHandlers(b)
	}
	return b
}

// Connections implements service.FrontEnd.
func (b *Server) Connections() int64 { return b.brokerSessions.Load() }

// CloseConnections implements service.FrontEnd.
func (b *Server) CloseConnections() { b.transport.CloseConnections() }

// Shutdown finishes the requests in flight and closes the ports. The services must be closed, or held requests stay.
func (b *Server) Shutdown(ctx context.Context) error {
	for b.parked.Load() > 0 && ctx.Err() == nil {
		time.Sleep(time.Millisecond)
	}
	return b.transport.Shutdown(ctx)
}
