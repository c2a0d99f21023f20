// Package server runs one node: it starts the cluster and the broker from a
// node's settings, serves HTTP, and stops them in order.
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/raftmq/raftmq/broker"
	"github.com/raftmq/raftmq/cluster"
	"github.com/raftmq/raftmq/server/config"
)

// A stop is over within 5 s: these two, and the rest for the last checkpoints.
const (
	handOverTimeout = 1500 * time.Millisecond
	shutdownTimeout = 2500 * time.Millisecond
)

// Server is a running node.
type Server struct {
	log         *slog.Logger
	settings    config.Settings
	certificate *certificate // nil without TLS
	nameServer  string
	closeHTTP   func() error
	node        *cluster.Node
	broker      *broker.Broker
	site        http.Handler
	entered     atomic.Bool // node is set
	started     atomic.Bool // node, broker and site are set
	stopping    atomic.Bool
}

// Start returns once the node serves clients, which in a cluster may mean
// waiting for its peers until ctx ends. Health checks are answered meanwhile.
func Start(ctx context.Context, settings config.Settings, log *slog.Logger) (*Server, error) {
	began := time.Now()
	if err := settings.Validate(); err != nil {
		return nil, err
	}
	bind, err := resolveBind(ctx, settings, log)
	if err != nil {
		return nil, err
	}
	brokerConfig := newBrokerConfig(settings, bind, log)
	clusterConfig := newClusterConfig(settings, bind, brokerConfig.Meta(), log)
	brokerConfig.Metrics, clusterConfig.OnSync = newMetrics()
	var offered *certificate
	if settings.TLSCert != "" {
		offered = &certificate{log: log}
		if err := offered.follow(settings.TLSCert, settings.TLSKey); err != nil {
			return nil, err
		}
		brokerConfig.TLS = &tls.Config{GetCertificate: offered.get}
	}
	if settings.Solitary() {
		log.Info("the peer and gossip ports stay on loopback; to let other nodes join, give this one a secret")
	}

	s := &Server{log: log, settings: settings, certificate: offered, nameServer: nameServerAddress(brokerConfig.Listeners[0])}
	clusterConfig.Serving = s.started.Load
	httpAddress := config.HostPort(bind, settings.HTTPPort)
	if err := s.serveHTTP(httpAddress, brokerConfig.TLS, brokerConfig.RequireTLS); err != nil {
		return nil, err
	}
	if s.node, err = cluster.Start(ctx, clusterConfig); err != nil {
		return nil, errors.Join(err, s.closeHTTP())
	}
	s.entered.Store(true)
	if err := checkFittedSegments(settings, s.node.Roster().SegmentBytes); err != nil {
		return nil, errors.Join(err, s.node.Close(), s.closeHTTP())
	}
	addNodeMetrics(brokerConfig.Metrics, s.node)
	if s.broker, err = StartBroker(ctx, s.node, brokerConfig); err != nil {
		return nil, errors.Join(err, s.node.Close(), s.closeHTTP())
	}
	s.site = s.broker.Handler()
	s.started.Store(true)

	facts := []any{"namesrv", s.nameServer}
	if settings.HasExternalListener() {
		facts = append(facts, "external_namesrv", nameServerAddress(brokerConfig.Listeners[1]))
	}
	log.Info("ready", append(facts, "grpc", cmp.Or(s.broker.GRPCAddress(), "off"), "http", httpAddress, "node", s.node.Name(), "cluster", s.node.Roster().ClusterName,
		"groups", len(s.node.Roster().Active()), "took", time.Since(began).Round(time.Millisecond))...)
	return s, nil
}

// StartBroker has a node serve clients, once its clock is known to be right. It gives up if the node
// does, as one that is removed while it catches up.
func StartBroker(ctx context.Context, node *cluster.Node, c broker.Config) (*broker.Broker, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-node.Done():
			cancel()
		case <-ctx.Done():
		}
	}()
	if err := node.Clock().Await(ctx); err != nil {
		return nil, cmp.Or(node.Err(), err)
	}
	b, err := broker.Start(ctx, node, c)
	if err != nil {
		return nil, cmp.Or(node.Err(), err)
	}
	return b, nil
}

// StopBroker hands over the node's leaderships, and then finishes the requests in flight. It fails if
// some are left unanswered.
func StopBroker(node *cluster.Node, b *broker.Broker) error {
	shutdown, cancel := context.WithTimeout(context.Background(), handOverTimeout+shutdownTimeout)
	defer cancel()
	handOver, cancel := context.WithTimeout(shutdown, handOverTimeout)
	defer cancel()
	node.HandOver(handOver)
	return b.Shutdown(shutdown)
}

// NameServer returns the address to give clients.
func (s *Server) NameServer() string { return s.nameServer }

// GRPC returns the address to give gRPC clients, or "" if the node serves none.
func (s *Server) GRPC() string { return s.broker.GRPCAddress() }

// Wait stops the server when ctx ends, or when the node cannot go on, and then says why not.
func (s *Server) Wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return s.Stop()
	case <-s.node.Done():
		return errors.Join(s.node.Err(), s.Stop())
	}
}

// Stop hands over leaderships, finishes the requests in flight and checkpoints.
func (s *Server) Stop() error {
	began := time.Now()
	s.stopping.Store(true)
	s.log.Info("stopping")
	if err := StopBroker(s.node, s.broker); err != nil {
		s.log.Warn("some requests were left unanswered", "error", err)
	}
	if err := errors.Join(s.node.Close(), s.closeHTTP()); err != nil {
		return fmt.Errorf("stop: %w", err)
	}
	s.log.Info("stopped", "took", time.Since(began).Round(time.Millisecond))
	return nil
}

// Leads reports whether the node believes that it leads the first group.
func (s *Server) Leads() bool { return s.node.Directory().Leader(0) == s.node.Name() }

// Kill stops the node as a crash would look from outside: it hands nothing over, and resets its connections.
func (s *Server) Kill() error {
	err := errors.Join(s.node.Close(), s.closeHTTP())
	over, cancel := context.WithCancel(context.Background())
	cancel()
	_ = s.broker.Shutdown(over) // it leaves requests unanswered
	return err
}
