package faultnet

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"time"

	"github.com/raftmq/raftmq/internal/codec"
)

func accept(listener net.Listener, target string, relay func(front, back net.Conn)) {
	for {
		front, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer front.Close()
			if back, err := net.Dial("tcp", target); err == nil {
				defer back.Close()
				relay(front, back)
			}
		}()
	}
}

// relayDatagrams knows the sender by its port.
func (w *Network) relayDatagrams(to *node) {
	target, err := net.ResolveUDPAddr("udp", to.real.Gossip)
	for buffer := make([]byte, 1<<16); err == nil; {
		var size int
		var source net.Addr
		if size, source, err = to.datagrams.ReadFrom(buffer); err != nil {
			return
		}
		datagram := bytes.Clone(buffer[:size])
		w.mu.Lock()
		for _, from := range w.nodes {
			if l := (link{from.name, to.name}); from.real.Gossip == source.String() && !w.cut[l] {
				// Sent from the source's advertised port, so that an answer passes here too.
				time.AfterFunc(w.delays[l], func() { _, _ = from.datagrams.WriteTo(datagram, target) })
			}
		}
		w.mu.Unlock()
	}
}

// relayGossip cannot tell who calls, so it refuses everyone while any link of the node is cut.
// Gossip needs streams only to join, to resynchronize and to repeat a failed probe.
func (w *Network) relayGossip(to *node, front, back net.Conn) {
	open := true
	w.mu.Lock()
	for l := range w.cut {
		open = open && l.from != to.name && l.to != to.name
	}
	w.mu.Unlock()
	if open {
		w.join(front, front, back, &node{}, &node{})
	}
}

// The peer protocol begins with a preamble each way, and then the caller's hello in a frame.
const (
	preambleBytes = 6
	maxHelloBytes = 4 << 10
)

type hello struct {
	purpose, group          int
	cluster, caller, target string
}

func (h *hello) Fields(c *codec.Coder) {
	codec.Int(c, &h.purpose)
	codec.String(c, &h.cluster)
	codec.String(c, &h.caller)
	codec.Int(c, &h.group)
	codec.String(c, &h.target)
}

// relayPeer knows the caller by its hello.
func (w *Network) relayPeer(to *node, front, back net.Conn) {
	if _, err := io.CopyN(front, back, preambleBytes); err != nil {
		return
	}
	var opening bytes.Buffer
	if _, err := io.CopyN(&opening, front, preambleBytes+4); err != nil {
		return
	}
	size := binary.BigEndian.Uint32(opening.Bytes()[preambleBytes:])
	var h hello
	if _, err := io.CopyN(&opening, front, int64(min(size, maxHelloBytes))); err == nil && codec.Decode(opening.Bytes()[preambleBytes+4:], &h) == nil {
		w.join(io.MultiReader(&opening, front), front, back, w.node(h.caller), to)
	}
}

// join copies both ways, until either side ends.
func (w *Network) join(fromFront io.Reader, front io.Writer, back net.Conn, caller, callee *node) {
	ended := make(chan struct{}, 2)
	pipe := func(dst io.Writer, src io.Reader, from, to *node) {
		defer func() { ended <- struct{}{} }()
		for buffer := make([]byte, 64<<10); ; {
			size, err := src.Read(buffer)
			if time.Sleep(w.awaitOpen(link{from.name, to.name})); err != nil {
				return
			}
			to.peerBytes.Add(int64(size))
			if _, err := dst.Write(buffer[:size]); err != nil {
				return
			}
		}
	}
	go pipe(back, fromFront, caller, callee)
	go pipe(front, back, callee, caller)
	<-ended
}

// awaitOpen waits while a link is cut, and returns its delay.
func (w *Network) awaitOpen(l link) time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.cut[l] {
		w.changed.Wait()
	}
	return w.delays[l]
}
