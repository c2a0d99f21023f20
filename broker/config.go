package broker

import (
	"crypto/tls"
	"log/slog"

	"github.com/raftmq/raftmq/broker/internal/route"
	"github.com/raftmq/raftmq/broker/internal/service"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/raftmq/raftmq/internal/network"
	"github.com/raftmq/raftmq/internal/settings"
)

// Config holds a node's broker settings.
type Config struct {
	// Listeners are the sets of client ports. A route asked on a node's listener i names every
	// node's listener i, so that each client gets addresses that it can reach.
	Listeners []Listener
	// Values are what this node's flags ask of the cluster.
	settings.Values
	// Given names those of them that count as set even at their defaults.
	Given []string
	// Topics are created at start, in each group that lacks them.
	Topics []Topic
	// Secret, unless empty, is the built-in administrator's password.
	Secret string
	// TLS, if set, is offered on the client ports, and RequireTLS refuses requests without it.
	TLS        *tls.Config
	RequireTLS bool
	// HTTPHosts are further names by which Handler may be reached. Pprof adds Go's profiles to it.
	HTTPHosts []string
	Pprof     bool
	// Metrics, if set, gains the broker's, and is what Handler serves.
	Metrics *prometheus.Registry
	Logger  *slog.Logger
	// Network has the client ports; nil means TCP.
	Network network.Network
}

type (
	// Topic declares a topic.
	Topic = service.Topic
	// Listener is one set of client ports, as they are bound and as clients reach them.
	Listener = route.Listener
	// Endpoint is a name server's port and the first group's, on one host.
	Endpoint = route.Endpoint
)

// Meta returns the value for cluster.Config.Meta.
func (c Config) Meta() []byte { return route.Meta(c.Listeners) }
