// Package server runs one node: it starts the cluster and the broker from a
// node's settings, answers health checks, and stops them in order.
package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/raftmq/raftmq/broker"
	"github.com/raftmq/raftmq/cluster"
	"github.com/raftmq/raftmq/internal/config"
)

// A stop is over within 5 s: these two, and the rest for the last checkpoints.
const (
	handOverTimeout = 1500 * time.Millisecond
	shutdownTimeout = 2500 * time.Millisecond
)

// Server is a running node.
type Server struct {
	log        *slog.Logger
	nameServer string
	http       *http.Server
	node       *cluster.Node
	broker     *broker.Broker
	started    atomic.Bool // node and broker are set
	stopping   atomic.Bool
}

// Start returns once the node serves clients, which in a cluster may mean
// waiting for its peers until ctx ends. Health checks are answered meanwhile.
func Start(ctx context.Context, settings config.Settings, log *slog.Logger) (*Server, error) {
	began := time.Now()
	if err := settings.Validate(); err != nil {
		return nil, err
	}
	bind, err := resolveBind(ctx, settings.Bind)
	if err != nil {
		return nil, err
	}
	brokerConfig := newBrokerConfig(settings, bind, log)
	clusterConfig := newClusterConfig(settings, bind, brokerConfig.Meta(), log)
	if settings.Solitary() {
		log.Info("the peer and gossip ports stay on loopback; to let other nodes join, give this one a secret")
	}

	s := &Server{log: log, nameServer: nameServerAddress(brokerConfig.Listeners[0])}
	httpAddress := config.HostPort(bind, settings.HTTPPort)
	if err := s.serveHTTP(httpAddress); err != nil {
		return nil, err
	}
	if s.node, err = cluster.Start(ctx, clusterConfig); err != nil {
		return nil, errors.Join(err, s.http.Close())
	}
	if s.broker, err = broker.Start(ctx, s.node, brokerConfig); err != nil {
		return nil, errors.Join(err, s.node.Close(), s.http.Close())
	}
	s.started.Store(true)

	facts := []any{"namesrv", s.nameServer}
	if settings.HasExternalListener() {
		facts = append(facts, "external_namesrv", nameServerAddress(brokerConfig.Listeners[1]))
	}
	log.Info("ready", append(facts, "http", httpAddress, "node", s.node.Name(), "cluster", s.node.ClusterName(),
		"groups", len(s.node.Groups()), "took", time.Since(began).Round(time.Millisecond))...)
	return s, nil
}

// NameServer returns the address to give clients.
func (s *Server) NameServer() string { return s.nameServer }

// Wait returns when ctx ends or the node cannot go on, and stops the server.
// A node that an operator removed from its cluster stops without an error.
func (s *Server) Wait(ctx context.Context) error {
	var cause error
	select {
	case <-ctx.Done():
	case <-s.node.Done():
		if cause = s.node.Err(); errors.Is(cause, cluster.ErrRemoved) {
			s.log.Warn("this node was removed from its cluster")
			cause = nil
		}
	}
	return errors.Join(cause, s.Stop())
}

// Stop hands over leaderships, finishes the requests in flight and checkpoints.
func (s *Server) Stop() error {
	began := time.Now()
	s.stopping.Store(true)
	s.log.Info("stopping")

	handOver, cancel := context.WithTimeout(context.Background(), handOverTimeout)
	defer cancel()
	s.node.HandOver(handOver)

	shutdown, cancel := context.WithDeadline(context.Background(), began.Add(handOverTimeout+shutdownTimeout))
	defer cancel()
	if err := s.broker.Shutdown(shutdown); err != nil {
		s.log.Warn("some requests were left unanswered", "error", err)
	}
	if err := errors.Join(s.node.Close(), s.http.Close()); err != nil {
		return fmt.Errorf("stop: %w", err)
	}
	s.log.Info("stopped", "took", time.Since(began).Round(time.Millisecond))
	return nil
}
