// Package route says at which addresses clients reach each group.
package route

import (
	"bytes"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/raftmq/raftmq/broker/internal/core"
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
// the other nodes that serve, starting with this one. A node that is down or draining is left out,
// and so is a follower with a full disk, which may be behind.
func (t *Table) Addresses(g *core.Group, listener int) []string {
	leader, _ := g.Leader()
	rank := func(peer nodeinfo.Peer) int {
		return slices.Index([]bool{peer.Name == leader, peer.Name == t.Core.NodeName, true}, true)
	}
	var addresses []string
	for _, peer := range slices.SortedStableFunc(slices.Values(t.Core.Members.Peers()), func(x, y nodeinfo.Peer) int { return rank(x) - rank(y) }) {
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
func (t *Table) ServedAt(host netip.AddrPort) []*core.Group {
	var endpoints []Endpoint
	for _, peer := range t.Core.Members.Peers() {
		for listener := range t.Listeners {
			endpoint, ok := advertisedEndpoint(peer.Meta, listener)
			if ip, named := netip.ParseAddr(endpoint.Host); ok && (named != nil || ip.Unmap() == host.Addr()) {
				endpoints = append(endpoints, endpoint)
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(t.Core.Groups()), func(g *core.Group) bool {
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
