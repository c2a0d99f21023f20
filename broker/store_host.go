package broker

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/internal/record"
)

const (
	resolveTimeout = time.Second
	// resolvedFor is how long a name's addresses are kept, as Java keeps them.
	resolvedFor = 30 * time.Second
)

// resolver remembers the addresses of the names that nodes advertise, since each pull of a tool needs them.
type resolver struct{ names sync.Map } // to resolved

type resolved struct {
	addresses []netip.Addr
	at        time.Time
}

// resolve returns none for a name that is known only to clients.
func (r *resolver) resolve(name string) []netip.Addr {
	if known, ok := r.names.Load(name); ok && time.Since(known.(resolved).at) < resolvedFor {
		return known.(resolved).addresses
	}
	ctx, cancel := context.WithTimeout(context.Background(), resolveTimeout)
	defer cancel()
	addresses, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", name)
	r.names.Store(name, resolved{addresses, time.Now()})
	return addresses
}

// masterHost is the store host that tools are shown. They find a message's broker name by comparing it
// with each master's address, which changes with the leader.
func (c *call) masterHost() netip.AddrPort {
	address := c.broker.addresses(c.group, c.broker.core.Node.Peers(), c.listener)[0]
	if host, err := netip.ParseAddrPort(address); err == nil {
		return host
	}
	name, portText, _ := net.SplitHostPort(address) // which Endpoint.address made
	port, _ := strconv.ParseUint(portText, 10, 16)
	if ip, ok := asClientResolves(name, c.broker.resolver.resolve(name), c.storeHost.Addr()); ok {
		return netip.AddrPortFrom(ip, uint16(port))
	}
	return c.storeHost
}

// asClientResolves picks, of the addresses that a name has here, the one that a Java client which has
// reached this node at some address gets for it.
func asClientResolves(name string, known []netip.Addr, reached netip.Addr) (best netip.Addr, ok bool) {
	for _, ip := range known {
		switch ip = ip.Unmap(); {
		case ip == reached.Unmap():
			return ip, true
		case ip.IsLoopback() && !reached.IsLoopback() && name != "localhost": // a host's name for itself
		case !best.IsValid() || ip.Is4() && !best.Is4():
			best = ip
		}
	}
	return best, best.IsValid()
}

// forTools returns pulled records with the store host that a lookup gives, if a tool pulled them.
func (c *call) forTools(consumerGroup string, records []byte) []byte {
	if consumerGroup != core.ToolsGroup {
		return records
	}
	master, shown := c.masterHost(), make([]byte, 0, len(records))
	for r, rest, err := record.Cut(records); err == nil; r, rest, err = record.Cut(rest) {
		if m := r.Message(); m.StoreHost == master {
			shown = append(shown, r...)
		} else {
			m.StoreHost = master
			shown = appendStamped(shown, &m, r.QueueOffset(), r.LogOffset(), r.StoreTime())
		}
	}
	return shown
}

// appendStamped encodes a changed message with a checksum that fits it.
func appendStamped(dst []byte, m *record.Message, queueOffset, logOffset, storeTime int64) []byte {
	start := len(dst)
	dst = record.Append(dst, m)
	record.Record(dst[start:]).Stamp(queueOffset, logOffset, storeTime)
	return dst
}

// servedAt is a lookup.Directory. A node that advertises a name may have any address.
func (b *Broker) servedAt(host netip.AddrPort) []*core.Group {
	var endpoints []Endpoint
	for _, peer := range b.core.Node.Peers() {
		for listener := range b.config.Listeners {
			endpoint, ok := advertisedEndpoint(peer.Meta, listener)
			if ip, named := netip.ParseAddr(endpoint.Host); ok && (named != nil || ip.Unmap() == host.Addr()) {
				endpoints = append(endpoints, endpoint)
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(b.core.Groups()), func(g *core.Group) bool {
		return !slices.ContainsFunc(endpoints, func(e Endpoint) bool { return e.groupPort(g.Index()) == int(host.Port()) })
	})
}
