package broker

import (
	"bytes"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/cluster"
	"github.com/raftmq/raftmq/transport"
)

// routeLifetime is the 30 s for which a client keeps a route, and a margin.
const routeLifetime = 35 * time.Second

// port is the transport.Handler of one name server's or group's port.
type port struct {
	broker   *Broker
	requests requestTable
	listener int
	group    *core.Group // nil on a name server's port
}

func (b *Broker) listenAsNameServer() error {
	for i, listener := range b.config.Listeners {
		p := &port{broker: b, requests: b.nameServerRequests, listener: i}
		if err := p.listen(listener.Bind.address(listener.Bind.NameServerPort)); err != nil {
			return fmt.Errorf("open the name server's port: %w; stop what uses it, or set --namesrv-port", err)
		}
	}
	return nil
}

func (b *Broker) listenAsBroker(g *core.Group) error {
	for i, listener := range b.config.Listeners {
		p := &port{broker: b, requests: b.brokerRequests, listener: i, group: g}
		for _, offset := range []int{0, vipPortOffset} {
			if err := p.listen(listener.Bind.address(listener.Bind.groupPort(g.Index()) + offset)); err != nil {
				return fmt.Errorf("open a port of %s: %w; stop what uses it, or set --broker-port", g.Name(), err)
			}
		}
	}
	return nil
}

func (p *port) listen(address string) error {
	listener, err := p.broker.config.Network.Listen(address)
	if err != nil {
		return err
	}
	if p.broker.config.TLS != nil {
		listener = transport.OfferTLS(listener, p.broker.config.TLS)
	}
	go func() {
		if err := p.broker.server.Serve(listener, p); err != nil {
			p.broker.config.Logger.Error("a client port closed", "address", address, "error", err)
		}
	}()
	return nil
}

// storeHost is the address in message ids, which tools dial to fetch the message. It has to be an
// IP, so an advertised host name gives way to the address that the client reached.
func (p *port) storeHost(conn *transport.Conn) netip.AddrPort {
	advertised := p.broker.config.Listeners[p.listener].Advertise
	ip, err := netip.ParseAddr(advertised.Host)
	if err != nil {
		ip = conn.LocalAddr().Addr()
	}
	return netip.AddrPortFrom(ip, uint16(advertised.groupPort(p.group.Index())))
}

// expelWhileCutOff ends all connections while no majority is in reach, so that clients try other nodes.
// It ends them once when the node turns stale, since their requests may be waiting for its replicas.
func (b *Broker) expelWhileCutOff(ctx context.Context) {
	for wasStale := false; ; {
		changed := b.core.Node.Changed()
		cutOff, stale := b.core.Node.CutOff(), b.stale()
		var again <-chan time.Time
		if b.cutOff.Swap(cutOff) != cutOff && cutOff {
			b.config.Logger.Warn("cut off from the majority; closing client connections until it is back")
		}
		if cutOff || stale && !wasStale {
			b.server.CloseConnections()
		}
		if wasStale = stale; cutOff {
			again = time.After(100 * time.Millisecond)
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-again:
		}
	}
}

// awaitClientsGone returns once no client can still hold a route that names this node. A client
// with such a route heartbeats to it, so a node without connections need not wait.
func (b *Broker) awaitClientsGone(ctx context.Context) error {
	if b.behindBalancer() {
		b.config.Logger.Info("another node has the same client addresses, so clients keep their routes and move when this one stops")
		return nil
	}
	for end := time.Now().Add(routeLifetime); b.brokerSessions.Load() > 0 && time.Now().Before(end); {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(100 * time.Millisecond):
		}
	}
	return nil
}

// behindBalancer reports whether a node that serves advertises just what this one does.
func (b *Broker) behindBalancer() bool {
	own := b.config.Meta()
	return slices.ContainsFunc(b.core.Node.Peers(), func(p cluster.Peer) bool {
		return p.Name != b.core.Node.Name() && p.Alive && !p.Draining && bytes.Equal(p.Meta, own)
	})
}
