package route

import (
	"net"
	"strconv"

	"github.com/raftmq/raftmq/internal/codec"
)

// Listener is one set of client ports, as they are bound and as clients reach them.
type Listener struct{ Bind, Advertise Endpoint }

// Endpoint is a name server's port and the first group's, on one host.
type Endpoint struct {
	Host                       string
	NameServerPort, BrokerPort int
}

// GroupPortStride separates the ports of consecutive groups.
const GroupPortStride = 10

// GroupPort returns the port of the group with that index.
func (e Endpoint) GroupPort(group int) int { return e.BrokerPort + group*GroupPortStride }

// Address returns a port on the host, as it is dialled.
func (e Endpoint) Address(port int) string { return net.JoinHostPort(e.Host, strconv.Itoa(port)) }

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

// Meta returns what a node with these listeners gossips.
func Meta(listeners []Listener) []byte {
	meta := gossipedEndpoints{version: endpointsVersion}
	for _, listener := range listeners {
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
