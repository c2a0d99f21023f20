package simnet

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"
)

// keepAlive is how often Go has an idle connection probed.
const keepAlive = 15 * time.Second

// Process is one program's use of the network. It is a network.Network.
type Process struct {
	net  *Net
	host netip.Addr
	dead bool
}

// Start returns a new process on a host, which has power from then on.
func (n *Net) Start(host netip.Addr) *Process {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.off, host)
	for _, c := range n.conns {
		if c.remote.Addr() == host && c.peer.closed {
			c.resetIn(n.upTo(keepAlive))
		}
	}
	return &Process{net: n, host: host}
}

// Kill closes the process's sockets, and lets it open no more.
func (p *Process) Kill() {
	p.end(func(c *conn) { c.send(nil) })
}

// CutPower is Kill that tells no peer. The host is silent until the next Start.
func (p *Process) CutPower() {
	p.end(func(c *conn) { c.peer.loseUndelivered() })
	p.net.mu.Lock()
	defer p.net.mu.Unlock()
	p.net.off[p.host] = true
}

// loseUndelivered drops the first segment that has not arrived, and all behind it.
func (c *conn) loseUndelivered() {
	if at := slices.IndexFunc(c.incoming, func(s segment) bool { return !passed(s.due) }); at >= 0 {
		c.incoming = c.incoming[:at]
	}
}

func (p *Process) end(farewell func(*conn)) {
	p.net.mu.Lock()
	defer p.net.mu.Unlock()
	p.dead = true
	for _, c := range slices.Clone(p.net.conns) {
		if c.owner == p && !c.closed {
			farewell(c)
			c.drop()
		}
	}
}

// Dial connects as TCP does: it repeats a lost handshake after a second, and a closed port refuses it.
func (p *Process) Dial(ctx context.Context, address string) (net.Conn, error) {
	to, err := netip.ParseAddrPort(address)
	for wait, answered := time.Duration(0), false; err == nil; wait, answered = p.handshake(to.Addr()) {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
		if err = ctx.Err(); err == nil && answered {
			var c *conn
			if c, err = p.connect(to); err == nil {
				return c, nil
			}
		}
	}
	return nil, &net.OpError{Op: "dial", Net: "tcp", Addr: net.TCPAddrFromAddrPort(to), Err: err}
}

func (p *Process) handshake(to netip.Addr) (takes time.Duration, answered bool) {
	p.net.mu.Lock()
	defer p.net.mu.Unlock()
	there, sent := p.net.packet(p.net.newRoute(p.host, to))
	back, answered := p.net.packet(p.net.newRoute(to, p.host))
	if !p.dead && (!sent || !answered) {
		return time.Second, false
	}
	return there + back, true
}

func (p *Process) connect(to netip.AddrPort) (*conn, error) {
	n := p.net
	n.mu.Lock()
	defer n.mu.Unlock()
	l := n.listeners[to]
	if p.dead || l == nil || l.owner.dead || len(l.backlog) == cap(l.backlog) {
		return nil, syscall.ECONNREFUSED
	}
	n.lastPort++
	from := netip.AddrPortFrom(p.host, 1<<15|n.lastPort)
	near, far := newConn(p, from, to), newConn(l.owner, to, from)
	near.peer, far.peer, near.dialled = far, near, true
	l.backlog <- far
	return near, nil
}

type listener struct {
	owner   *Process
	address netip.AddrPort
	backlog chan *conn
	closed  bool
}

// Listen opens a port of the process's host. That of a dead process stays open, and hears nothing.
func (p *Process) Listen(address string) (net.Listener, error) { return p.listen(address) }

func (p *Process) listen(address string) (*listener, error) {
	at, err := netip.ParseAddrPort(address)
	if err != nil {
		return nil, err
	}
	p.net.mu.Lock()
	defer p.net.mu.Unlock()
	l := &listener{owner: p, address: at, backlog: make(chan *conn, 128)}
	switch former := p.net.listeners[at]; {
	case p.dead:
	case former != nil && !former.owner.dead:
		return nil, syscall.EADDRINUSE
	default:
		p.net.listeners[at] = l
	}
	return l, nil
}

func (l *listener) Addr() net.Addr { return net.TCPAddrFromAddrPort(l.address) }

func (l *listener) Accept() (net.Conn, error) {
	if c, open := <-l.backlog; open {
		return c, nil
	}
	return nil, net.ErrClosed
}

func (l *listener) Close() error {
	n := l.owner.net
	n.mu.Lock()
	if n.listeners[l.address] == l {
		delete(n.listeners, l.address)
	}
	first := !l.closed
	l.closed = true
	n.mu.Unlock()
	if first {
		close(l.backlog)
		for c := range l.backlog {
			_ = c.Close()
		}
	}
	return nil
}
