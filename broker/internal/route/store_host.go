package route

import (
	"context"
	"net"
	"net/netip"
	"strconv"
	"sync"
	"time"

	"github.com/raftmq/raftmq/broker/internal/core"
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

// StoreHost is the address in message ids, which tools dial to fetch the message. It has to be an
// IP, so an advertised host name gives way to the address that the client reached.
func (t *Table) StoreHost(g *core.Broker, listener int, reached netip.Addr) netip.AddrPort {
	advertised := t.Listeners[listener].Advertise
	ip, err := netip.ParseAddr(advertised.Host)
	if err != nil {
		ip = reached
	}
	return netip.AddrPortFrom(ip, uint16(advertised.GroupPort(g.Index())))
}

// MasterHost is the store host that tools are shown. They find a message's broker name by comparing it
// with each master's address, which changes with the leader.
func (t *Table) MasterHost(g *core.Broker, listener int, storeHost netip.AddrPort) netip.AddrPort {
	address := t.Addresses(g, listener)[0]
	if host, err := netip.ParseAddrPort(address); err == nil {
		return host
	}
	name, portText, _ := net.SplitHostPort(address) // which Endpoint.Address made
	port, _ := strconv.ParseUint(portText, 10, 16)
	if ip, ok := asClientResolves(name, t.resolver.resolve(name), storeHost.Addr()); ok {
		return netip.AddrPortFrom(ip, uint16(port))
	}
	return storeHost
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
