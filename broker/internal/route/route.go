// Package route says at which addresses clients reach each group.
package route

import (
	"bytes"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/internal/nodeinfo"
)

// Lifetime is the 30 s for which a client keeps a route, and a margin.
const Lifetime = 35 * time.Second

// Table is one node's view of the addresses that the cluster advertises.
type Table struct {
	Core      *core.Core
	Listeners []Listener
	resolver  resolver
}

// Addresses returns where a group can be reached, best first and never none: at its leader, then at
// its other holders, starting with this node. One that is down or draining is left out,
// and so is a follower with a full disk, which may be behind.
func (t *Table) Addresses(g *core.Broker, listener int) []string {
	leader := g.Leader()
	holders := slices.DeleteFunc(slices.Clone(t.Core.Members.Peers()), func(peer nodeinfo.Peer) bool { return !g.HeldBy(peer.Name) })
	rank := func(peer nodeinfo.Peer) int {
		return slices.Index([]bool{peer.Name == leader, peer.Name == t.Core.NodeName, true}, true)
	}
	var addresses []string
	for _, peer := range slices.SortedStableFunc(slices.Values(holders), func(x, y nodeinfo.Peer) int { return rank(x) - rank(y) }) {
		if endpoint, ok := advertisedEndpoint(peer.Meta, listener); ok && (!peer.Full || peer.Name == leader) && peer.Alive && !peer.Draining {
			addresses = append(addresses, endpoint.Address(endpoint.GroupPort(g.Index())))
		}
	}
	if len(addresses) == 0 {
		own := t.Listeners[listener].Advertise
		return []string{own.Address(own.GroupPort(g.Index()))}
	}
	return slices.Compact(addresses) // behind a load balancer they are all one
}

// ServedAt is a lookup.GroupsAt. A node that advertises a name may have any address.
func (t *Table) ServedAt(host netip.AddrPort) []*core.Broker {
	var endpoints []Endpoint
	for _, peer := range t.Core.Members.Peers() {
		for listener := range t.Listeners {
			endpoint, ok := advertisedEndpoint(peer.Meta, listener)
			if ip, named := netip.ParseAddr(endpoint.Host); ok && (named != nil || ip.Unmap() == host.Addr()) {
				endpoints = append(endpoints, endpoint)
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(t.Core.Brokers()), func(g *core.Broker) bool {
		return !slices.ContainsFunc(endpoints, func(e Endpoint) bool { return e.GroupPort(g.Index()) == int(host.Port()) })
	})
}

// BehindBalancer reports whether a node that serves advertises just what this one does.
func (t *Table) BehindBalancer() bool {
	own := Meta(t.Listeners)
	return slices.ContainsFunc(t.Core.Members.Peers(), func(p nodeinfo.Peer) bool {
		return p.Name != t.Core.NodeName && p.Alive && !p.Draining && bytes.Equal(p.Meta, own)
	})
}

// MemberAddress returns the first group's port on a member's first listener.
func (t *Table) MemberAddress(member string) (string, error) {
	for _, peer := range t.Core.Members.Peers() {
		if endpoint, ok := advertisedEndpoint(peer.Meta, 0); ok && peer.Name == member {
			return endpoint.Address(endpoint.GroupPort(0)), nil
		}
	}
	return "", fmt.Errorf("%s has not advertised an address", member)
}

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
