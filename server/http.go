package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/raftmq/raftmq/transport"
)

// readiness is the body of /readyz.
type readiness string

const (
	ready    readiness = "ready"
	starting readiness = "starting"
	cutOff   readiness = "cut off from the majority"
	draining readiness = "draining"
	stopping readiness = "stopping"
)

type connKey struct{}

func (s *Server) serveHTTP(address string, offered *tls.Config, requireTLS bool) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("%w; if another node runs here, give this one its own --bind address or ports, starting with --http-port", err)
	}
	if offered != nil {
		listener = transport.OfferTLS(listener, offered)
	}
	mux := http.NewServeMux()
	// Health checks stay open to plain connections, for balancers.
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		switch conn, _ := r.Context().Value(connKey{}).(net.Conn); {
		case requireTLS && !transport.IsTLS(conn):
			reply(w, http.StatusForbidden, "this node takes only TLS; use https://")
		case !s.started.Load():
			reply(w, http.StatusServiceUnavailable, "this node is starting; its log says what it waits for")
		default:
			s.site.ServeHTTP(w, r)
		}
	})
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { reply(w, http.StatusOK, "ok") })
	mux.HandleFunc("GET /readyz", s.handleReady)
	server := &http.Server{
		Handler: mux,
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, conn)
		},
		ReadTimeout:    30 * time.Second,
		WriteTimeout:   2 * time.Minute,
		IdleTimeout:    2 * time.Minute,
		MaxHeaderBytes: 64 << 10,
		ErrorLog:       slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			s.log.Error("the HTTP port failed", "error", err)
		}
	})
	s.closeHTTP = func() error {
		defer serving.Wait() // a Close that comes before Serve leaves the listener for Serve to close
		return server.Close()
	}
	return nil
}

// handleReady answers 200 or 503. With ?leaving=404, a node that is leaving on
// purpose answers 404 instead, so that a balancer can send it nothing new
// without cutting the connections that it is still serving.
func (s *Server) handleReady(w http.ResponseWriter, r *http.Request) {
	state, code := s.readiness(), http.StatusServiceUnavailable
	switch {
	case state == ready:
		code = http.StatusOK
	case (state == draining || state == stopping) && r.URL.Query().Get("leaving") == "404":
		code = http.StatusNotFound
	}
	reply(w, code, string(state))
}

func (s *Server) readiness() readiness {
	if !s.started.Load() {
		if s.entered.Load() {
			if _, reason := s.node.Volume().Behind(); reason != nil {
				return readiness("impaired: " + reason.Error())
			}
		}
		return starting
	}
	switch impairment := s.node.Health().Impairment(); {
	case s.stopping.Load():
		return stopping
	case impairment != nil:
		return readiness("impaired: " + impairment.Error())
	case s.node.Members().CutOff():
		return cutOff
	case s.node.Health().Draining():
		return draining
	}
	return ready
}

func reply(w http.ResponseWriter, code int, text string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.WriteHeader(code)
	_, _ = fmt.Fprintln(w, text)
}
