// Package faultnet carries the peer and gossip traffic of nodes on this machine, so that their links
// can be cut or slowed from outside. The nodes advertise its addresses, and must have no secret.
package faultnet

import (
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// Addresses are where a node takes traffic from other nodes.
type Addresses struct{ Peer, Gossip string }

// Network is a set of links. A cut one behaves like a pulled cable: datagrams vanish, and connections
// stall without an error until it is healed.
type Network struct {
	mu      sync.Mutex
	changed *sync.Cond
	nodes   map[string]*node
	cut     map[link]bool
	delays  map[link]time.Duration
}

type link struct{ from, to string }

type node struct {
	name      string
	real      Addresses
	datagrams net.PacketConn
	listeners []net.Listener
	peerBytes atomic.Int64
}

// New returns a network with no nodes.
func New() *Network {
	w := &Network{nodes: map[string]*node{}, cut: map[link]bool{}, delays: map[link]time.Duration{}}
	w.changed = sync.NewCond(&w.mu)
	return w
}

func (w *Network) update(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
	w.changed.Broadcast()
}

// Attach listens at a node's advertised addresses, and passes what arrives to its real ones.
func (w *Network) Attach(name string, advertised, real Addresses) error {
	datagrams, udpErr := net.ListenPacket("udp", advertised.Gossip)
	gossip, gossipErr := net.Listen("tcp", advertised.Gossip)
	peer, peerErr := net.Listen("tcp", advertised.Peer)
	n := &node{name: name, real: real, datagrams: datagrams, listeners: []net.Listener{gossip, peer}}
	if err := errors.Join(udpErr, gossipErr, peerErr); err != nil {
		n.close()
		return err
	}
	w.update(func() { w.nodes[name] = n })
	go w.relayDatagrams(n)
	go accept(gossip, real.Gossip, func(front, back net.Conn) { w.relayGossip(n, front, back) })
	go accept(peer, real.Peer, func(front, back net.Conn) { w.relayPeer(n, front, back) })
	return nil
}

func (n *node) close() {
	if n.datagrams != nil {
		_ = n.datagrams.Close()
	}
	for _, l := range n.listeners {
		if l != nil {
			_ = l.Close()
		}
	}
}

// Detach frees a node's addresses. Its connections end with its process, once their links are healed.
func (w *Network) Detach(name string) {
	w.update(func() {
		if n := w.nodes[name]; n != nil {
			n.close()
			delete(w.nodes, name)
		}
	})
}

// Cut stops what one node sends to another. The other direction stays open.
func (w *Network) Cut(from, to string) { w.update(func() { w.cut[link{from, to}] = true }) }

// Slow delays each datagram, and each piece of a stream, that one node sends to another.
func (w *Network) Slow(from, to string, delay time.Duration) {
	w.update(func() { w.delays[link{from, to}] = delay })
}

// Heal undoes every Cut and Slow.
func (w *Network) Heal() {
	w.update(func() {
		clear(w.cut)
		clear(w.delays)
	})
}

// PeerBytes returns how much other nodes have sent to a node so far, gossip aside.
func (w *Network) PeerBytes(name string) int64 { return w.node(name).peerBytes.Load() }

// node returns a blank one for a name that is not attached.
func (w *Network) node(name string) *node {
	w.mu.Lock()
	defer w.mu.Unlock()
	if n := w.nodes[name]; n != nil {
		return n
	}
	return &node{name: name}
}
