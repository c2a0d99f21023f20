package mesh

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
)

// Addresses are where a node listens for other nodes, and what it tells them.
type Addresses struct {
	peer, gossip     netip.AddrPort
	AdvertisedPeer   string         // a name in it is resolved by each caller
	AdvertisedGossip netip.AddrPort // memberlist takes only an IP
}

// Resolve looks up the host names in c.
func Resolve(ctx context.Context, c Config) (a Addresses, err error) {
	bind, err := resolveHost(ctx, c.Bind)
	if err != nil {
		return a, fmt.Errorf("--bind: %w", err)
	}
	a.peer, a.gossip = netip.AddrPortFrom(bind, uint16(c.PeerPort)), netip.AddrPortFrom(bind, uint16(c.GossipPort))
	reachable := bind
	if c.AdvertiseGossip != "" {
		if a.AdvertisedGossip, err = resolveHostPort(ctx, c.AdvertiseGossip); err != nil {
			return a, fmt.Errorf("--advertise-gossip: %w", err)
		}
	}
	if bind.IsUnspecified() {
		reachable = cmp.Or(a.AdvertisedGossip.Addr(), interfaceAddress())
	}
	a.AdvertisedGossip = cmp.Or(a.AdvertisedGossip, netip.AddrPortFrom(reachable, a.gossip.Port()))
	a.AdvertisedPeer = cmp.Or(c.AdvertisePeer, netip.AddrPortFrom(reachable, a.peer.Port()).String())
	return a, nil
}

func resolveHostPort(ctx context.Context, address string) (netip.AddrPort, error) {
	host, service, err := net.SplitHostPort(address)
	if err != nil {
		return netip.AddrPort{}, err
	}
	port, err := net.DefaultResolver.LookupPort(ctx, "tcp", service)
	if err != nil {
		return netip.AddrPort{}, err
	}
	ip, err := resolveHost(ctx, host)
	return netip.AddrPortFrom(ip, uint16(port)), err
}

func resolveHost(ctx context.Context, host string) (netip.Addr, error) {
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return netip.Addr{}, err
	}
	return preferIPv4(ips), nil
}

// interfaceAddress stands in for a wildcard: the machine's first routable address, or else loopback.
func interfaceAddress() netip.Addr {
	var ips []netip.Addr
	networks, _ := net.InterfaceAddrs() // on failure there are none
	for _, network := range networks {
		if prefix, err := netip.ParsePrefix(network.String()); err == nil && prefix.Addr().IsGlobalUnicast() {
			ips = append(ips, prefix.Addr())
		}
	}
	if len(ips) == 0 {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return preferIPv4(ips)
}

func preferIPv4(ips []netip.Addr) netip.Addr {
	first := slices.IndexFunc(ips, func(ip netip.Addr) bool { return ip.Unmap().Is4() })
	return ips[max(first, 0)].Unmap()
}
