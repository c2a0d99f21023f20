package broker

import (
	"crypto/tls"
	"log/slog"
	"net"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/raftmq/raftmq/internal/codec"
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

// Topic declares a topic.
type Topic struct {
	Name string
	// Queues is the count in each group; 0 means as many as an auto-created topic gets.
	Queues int
	// Retention, unless 0, is how long the topic's messages are kept, in place of the cluster's time.
	Retention time.Duration
}

// Listener is one set of client ports, as they are bound and as clients reach them.
type Listener struct{ Bind, Advertise Endpoint }

// Endpoint is a name server's port and the first group's, on one host.
type Endpoint struct {
	Host                       string
	NameServerPort, BrokerPort int
}

const (
	// groupPortStride separates the ports of consecutive groups.
	groupPortStride = 10
	// vipPortOffset leads from a group's port to its twin, which the dashboard and old clients use.
	vipPortOffset = -2
)

func (e Endpoint) groupPort(group int) int { return e.BrokerPort + group*groupPortStride }

func (e Endpoint) address(port int) string { return net.JoinHostPort(e.Host, strconv.Itoa(port)) }

// gossipedEndpoints is what a node tells its peers: a version, then each listener's advertised endpoint.
type gossipedEndpoints struct {
	version   int
	endpoints []Endpoint
}

const endpointsVersion = 1

func (g *gossipedEndpoints) Fields(c *codec.Coder) {
	codec.Int(c, &g.version)
	codec.Slice(c, &g.endpoints, func(c *codec.Coder, e *Endpoint) {
		codec.String(c, &e.Host)
		codec.Int(c, &e.NameServerPort)
		codec.Int(c, &e.BrokerPort)
	})
}

// Meta returns the value for cluster.Config.Meta.
func (c Config) Meta() []byte {
	meta := gossipedEndpoints{version: endpointsVersion}
	for _, listener := range c.Listeners {
		meta.endpoints = append(meta.endpoints, listener.Advertise)
	}
	return codec.Append(nil, &meta)
}

// advertisedEndpoint finds a listener in a peer's Meta.
func advertisedEndpoint(meta []byte, listener int) (Endpoint, bool) {
	var g gossipedEndpoints
	if codec.Decode(meta, &g) != nil || g.version != endpointsVersion || listener >= len(g.endpoints) {
		return Endpoint{}, false
	}
	return g.endpoints[listener], true
}
