package replica

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/cluster/internal/link"
	"github.com/raftmq/raftmq/internal/freeport"
)

// latency is how long a frame takes on a simulated connection.
const latency = 250 * time.Microsecond

// network joins replicas by connections that a test can silence or cut.
type network struct {
	listener net.Listener // nil if the connections are simulated
	// watch, if set, sees each write that starts a frame, and may block it.
	watch atomic.Pointer[func(from, to ID, kind link.Kind)]

	mu       sync.Mutex
	replicas map[ID]*Replica
	isolated map[ID]bool
	wires    map[*wire]bool
	sent     map[ID]int // bytes, by receiver
}

func newNetwork(t testing.TB, simulated bool) *network {
	n := &network{replicas: map[ID]*Replica{}, isolated: map[ID]bool{}, wires: map[*wire]bool{}, sent: map[ID]int{}}
	if !simulated {
		var err error
		n.listener, err = net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", freeport.Block(t, 1)))
		require.NoError(t, err)
		t.Cleanup(func() { n.listener.Close() })
	}
	return n
}

func (n *network) connect() (near, far net.Conn, err error) {
	if n.listener == nil {
		near, far = net.Pipe()
	} else if near, err = net.Dial("tcp", n.listener.Addr().String()); err == nil {
		far, err = n.listener.Accept()
	}
	return near, far, err
}

func (n *network) dial(ctx context.Context, from, to ID) (net.Conn, error) {
	if n.blocks(from, to) {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.replicas[to] == nil {
		return nil, errors.New("connection refused")
	}
	near, far, err := n.connect()
	if err != nil {
		return nil, err
	}
	n.replicas[to].Accept(n.newWire(far, to, from))
	return n.newWire(near, from, to), nil
}

func (n *network) newWire(conn net.Conn, from, to ID) *wire {
	w := &wire{Conn: conn, n: n, from: from, to: to}
	n.wires[w] = true
	return w
}

func (n *network) blocks(from, to ID) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.isolated[from] || n.isolated[to]
}

func (n *network) attach(id ID, r *Replica) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.replicas[id] = r
}

// isolate makes a server silent, as a pause or a partition does: not even a close gets through.
func (n *network) isolate(id ID) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.isolated[id] = true
}

// heal ends the isolation. What was written meanwhile is lost, with its connections.
func (n *network) heal(id ID) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cutLocked(id)
	delete(n.isolated, id)
}

// cut resets a server's connections.
func (n *network) cut(id ID) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cutLocked(id)
}

func (n *network) cutLocked(id ID) {
	for w := range n.wires {
		if w.from == id || w.to == id {
			w.Conn.Close()
			delete(n.wires, w)
		}
	}
}

func (n *network) bytesTo(id ID) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.sent[id]
}

// wire is one end of a connection.
type wire struct {
	net.Conn
	n        *network
	from, to ID
	left     int // bytes of the current frame that are yet to be written
}

func (w *wire) Write(b []byte) (int, error) {
	if w.left == 0 {
		w.left = frameBytes(b)
		if w.n.listener == nil {
			time.Sleep(latency)
		}
		if watch := w.n.watch.Load(); watch != nil {
			(*watch)(w.from, w.to, link.Kind(b[1]))
		}
	}
	w.left -= len(b)
	w.n.mu.Lock()
	lost := w.n.isolated[w.from] || w.n.isolated[w.to]
	if !lost {
		w.n.sent[w.to] += len(b)
	}
	w.n.mu.Unlock()
	if lost {
		return len(b), nil
	}
	return w.Conn.Write(b)
}

func frameBytes(header []byte) int {
	return 14 + int(binary.BigEndian.Uint32(header[2:])) + int(binary.BigEndian.Uint32(header[6:]))
}

func (w *wire) Close() error {
	if w.n.blocks(w.from, w.to) {
		return w.SetDeadline(time.Unix(1, 0)) // wakes this end only; heal closes it
	}
	w.n.mu.Lock()
	delete(w.n.wires, w)
	w.n.mu.Unlock()
	return w.Conn.Close()
}
