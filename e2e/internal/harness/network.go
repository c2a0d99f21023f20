package harness

import (
	"maps"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// network carries the peer and gossip traffic of a proxied cluster. A cut link
// behaves like a pulled cable: datagrams vanish, and connections stall without
// an error until it is healed. Clients' connections never pass through it.
type network struct {
	t       testing.TB
	mu      sync.Mutex
	changed *sync.Cond
	links   map[*Node]*link
	pids    map[*Node]int
	cut     map[[2]*Node]bool // from, to
	closed  bool
}

// link is a node's attachment to the network.
type link struct {
	gossip   net.PacketConn // the advertised gossip port
	received atomic.Int64   // bytes from peers, gossip aside
}

func newNetwork(t testing.TB) *network {
	if runtime.GOOS != "linux" {
		t.Skip("only on Linux can the proxies tell which node made a connection")
	}
	w := &network{t: t, links: map[*Node]*link{}, pids: map[*Node]int{}, cut: map[[2]*Node]bool{}}
	w.changed = sync.NewCond(&w.mu)
	t.Cleanup(func() { w.update(func() { w.closed = true }) })
	return w
}

// Isolate cuts the node off from every other node, though not from clients.
func (n *Node) Isolate() {
	n.t.Helper()
	for _, other := range n.cluster.Others(n) {
		n.cluster.Cut(n, other)
		n.cluster.Cut(other, n)
	}
	n.isolated = true
}

// Cut stops what one node sends to another. The other direction stays open.
func (c *Cluster) Cut(from, to *Node) {
	c.t.Helper()
	require.NotNil(c.t, c.network, "set Options.Proxied")
	c.network.update(func() { c.network.cut[[2]*Node{from, to}] = true })
}

// Heal undoes every Isolate and Cut.
func (c *Cluster) Heal() {
	c.network.update(func() { clear(c.network.cut) })
	for _, n := range c.Nodes {
		n.isolated = false
	}
}

// PeerBytes returns how much the other nodes of a proxied cluster have sent to
// this one so far, gossip aside.
func (n *Node) PeerBytes() int64 {
	return n.cluster.network.link(n).received.Load()
}

func (w *network) update(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
	w.changed.Broadcast()
}

func (w *network) link(n *Node) *link {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.links[n]
}

func (w *network) started(n *Node, pid int) {
	if w != nil {
		w.update(func() { w.pids[n] = pid })
	}
}

func (w *network) attach(n *Node) {
	gossip, err := net.ListenPacket("udp", n.addr(gossipProxyPort))
	require.NoError(w.t, err)
	w.t.Cleanup(func() { _ = gossip.Close() })
	w.update(func() { w.links[n] = &link{gossip: gossip} })
	go w.relayDatagrams(n, gossip)

	for front, back := range map[int]int{peerProxyPort: peerPort, gossipProxyPort: gossipPort} {
		listener, err := net.Listen("tcp", n.addr(front))
		require.NoError(w.t, err)
		w.t.Cleanup(func() { _ = listener.Close() })
		go func() {
			for {
				conn, err := listener.Accept()
				if err != nil {
					return
				}
				go w.relayStream(conn, n, back)
			}
		}()
	}
}

func (w *network) relayDatagrams(to *Node, front net.PacketConn) {
	back := &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1), Port: to.ports + gossipPort}
	buf := make([]byte, 1<<16)
	for {
		size, source, err := front.ReadFrom(buf)
		if err != nil {
			return
		}
		w.mu.Lock()
		for from, l := range w.links {
			if from.ports+gossipPort == source.(*net.UDPAddr).Port && !w.cut[[2]*Node{from, to}] {
				// Sent from the source's proxy, so that an answer passes here too.
				_, _ = l.gossip.WriteTo(buf[:size], back)
			}
		}
		w.mu.Unlock()
	}
}

func (w *network) relayStream(front net.Conn, to *Node, port int) {
	defer front.Close()
	from := w.dialler(front)
	if from == nil {
		return // only nodes know the proxies' addresses, so this one has given up
	}
	back, err := net.Dial("tcp", to.addr(port))
	if err != nil {
		return
	}
	defer back.Close()
	ended := make(chan struct{}, 2)
	pipe := func(dst, src net.Conn, from, to *Node) {
		defer func() { ended <- struct{}{} }()
		buf := make([]byte, 64<<10)
		for {
			size, err := src.Read(buf)
			if !w.awaitOpen(from, to) || err != nil {
				return
			}
			if port == peerPort {
				w.link(to).received.Add(int64(size))
			}
			if _, err := dst.Write(buf[:size]); err != nil {
				return
			}
		}
	}
	go pipe(back, front, from, to)
	go pipe(front, back, to, from)
	<-ended
}

// awaitOpen waits while the link is cut, and reports false if the test has ended.
func (w *network) awaitOpen(from, to *Node) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.cut[[2]*Node{from, to}] && !w.closed {
		w.changed.Wait()
	}
	return !w.closed
}

// dialler returns the node that holds the far end of conn, or nil if none does any more.
func (w *network) dialler(conn net.Conn) *Node {
	socket, err := farSocket(conn)
	if err != nil {
		return nil
	}
	w.mu.Lock()
	pids := maps.Clone(w.pids)
	w.mu.Unlock()
	for n, pid := range pids {
		if holdsSocket(pid, socket) {
			return n
		}
	}
	return nil
}
