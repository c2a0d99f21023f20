package simnet

import (
	"bytes"
	"context"
	"net"
	"net/netip"
	"time"

	"github.com/hashicorp/memberlist"
)

// gossip is a port for datagrams and one for streams, as memberlist uses them.
type gossip struct {
	*listener
	packets chan *memberlist.Packet
	streams chan net.Conn
	stop    context.CancelFunc
}

// Gossip opens memberlist's ports.
func (p *Process) Gossip(address string) (memberlist.Transport, error) {
	l, err := p.listen(address)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	g := &gossip{l, make(chan *memberlist.Packet, 64), make(chan net.Conn), stop}
	go func() {
		for c := range l.backlog {
			select {
			case g.streams <- c:
			case <-ctx.Done():
				_ = c.Close()
			}
		}
	}()
	p.net.mu.Lock()
	defer p.net.mu.Unlock()
	if !p.dead {
		p.net.gossip[l.address] = g
	}
	return g, nil
}

func (g *gossip) PacketCh() <-chan *memberlist.Packet { return g.packets }
func (g *gossip) StreamCh() <-chan net.Conn           { return g.streams }

func (g *gossip) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return g.address.Addr().AsSlice(), int(g.address.Port()), nil
}

func (g *gossip) WriteTo(data []byte, address string) (time.Time, error) {
	to, err := netip.ParseAddrPort(address)
	n := g.owner.net
	n.mu.Lock()
	defer n.mu.Unlock()
	if takes, arrives := n.packet(n.newRoute(g.address.Addr(), to.Addr())); arrives && !g.owner.dead && n.gossip[to] != nil {
		packets := n.gossip[to].packets
		packet := &memberlist.Packet{Buf: bytes.Clone(data), From: net.UDPAddrFromAddrPort(g.address), Timestamp: time.Now().Add(takes)}
		time.AfterFunc(takes, func() {
			select {
			case packets <- packet:
			default: // the socket's buffer is full
			}
		})
	}
	return time.Now(), err
}

func (g *gossip) DialTimeout(address string, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return g.owner.Dial(ctx, address)
}

func (g *gossip) Shutdown() error {
	g.stop()
	return g.Close()
}
