// Package simnet is a network in memory, for use under testing/synctest. Its streams behave as TCP's
// do: they keep their bytes in order, and stall or break when packets are lost. Different connections
// overtake each other.
package simnet

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// never is when bytes arrive over a link that is cut.
var never = time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)

// retransmitAfter is TCP's first time-out. It doubles with each further loss.
const retransmitAfter = 200 * time.Millisecond

// Net connects hosts, which it tells apart by IP address.
type Net struct {
	mu        sync.Mutex
	random    *rand.Rand
	latency   time.Duration
	faults    []*Fault
	conns     []*conn // both ends of each, oldest first
	listeners map[netip.AddrPort]*listener
	gossip    map[netip.AddrPort]*gossip
	off       map[netip.Addr]bool // hosts without power
	lastPort  uint16
}

// New returns a network whose healthy links take between latency and twice that.
func New(random *rand.Rand, latency time.Duration) *Net {
	return &Net{
		random: random, latency: latency,
		listeners: map[netip.AddrPort]*listener{}, gossip: map[netip.AddrPort]*gossip{}, off: map[netip.Addr]bool{},
	}
}

// Fault is a disturbance of some links. Those on one link add up.
type Fault struct {
	// Hits says which links, each in one direction.
	Hits func(from, to netip.Addr) bool
	// Cut lets nothing through. Streams hold their bytes until it ends.
	Cut bool
	// Delay is the most that is added to each packet's time.
	Delay time.Duration
	// Loss is the chance that a packet is lost.
	Loss float64
	// Spared is the share of connections that take another route, and so escape Delay and Loss.
	Spared float64
}

// Disturb applies a fault until heal is called.
func (n *Net) Disturb(f Fault) (heal func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	began := time.Now()
	n.faults = append(n.faults, &f)
	for _, c := range n.conns {
		if f.Cut && f.Hits(c.remote.Addr(), c.local.Addr()) {
			c.holdBack()
		}
	}
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.faults = slices.DeleteFunc(n.faults, func(other *Fault) bool { return other == &f })
		// A sender that has backed off notices the repair only at its next attempt.
		backoff := min(time.Since(began), 3*time.Second)
		for _, c := range n.conns {
			if !n.link(c.peer.route).Cut {
				c.resume(n.upTo(backoff))
			}
		}
	}
}

// Reset breaks each connection on the chosen links with the given chance, as a middlebox might.
// Bytes on their way are lost, and the two ends learn of it at different times.
func (n *Net) Reset(hits func(from, to netip.Addr) bool, chance float64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, c := range n.conns {
		if c.dialled && (hits(c.local.Addr(), c.remote.Addr()) || hits(c.remote.Addr(), c.local.Addr())) && n.random.Float64() < chance {
			for _, end := range []*conn{c, c.peer} {
				end.holdBack()
				end.resetIn(n.upTo(retransmitAfter << n.random.IntN(2) >> n.random.IntN(10)))
			}
		}
	}
}

// route is the way that the packets of one stream take, or one datagram.
type route struct {
	from, to netip.Addr
	luck     float64 // decides which faults spare it
}

func (n *Net) newRoute(from, to netip.Addr) route { return route{from, to, n.random.Float64()} }

// link sums up the faults on a route.
func (n *Net) link(r route) (sum Fault) {
	for _, f := range n.faults {
		if r.from != r.to && r.luck >= f.Spared && f.Hits(r.from, r.to) {
			sum.Cut, sum.Delay, sum.Loss = sum.Cut || f.Cut, sum.Delay+f.Delay, max(sum.Loss, f.Loss)
		}
	}
	return sum
}

// packet draws the fate of one packet.
func (n *Net) packet(r route) (takes time.Duration, arrives bool) {
	link := n.link(r)
	return n.latency + n.upTo(n.latency+link.Delay), !link.Cut && !n.off[r.to] && n.random.Float64() >= link.Loss
}

// arrival returns when bytes that a stream sends now get there.
func (n *Net) arrival(r route) time.Time {
	if n.link(r).Cut || n.off[r.to] {
		return never
	}
	for lost := 0; ; lost++ {
		if takes, arrives := n.packet(r); arrives || lost == 4 {
			return time.Now().Add(takes + retransmitAfter<<lost - retransmitAfter)
		}
	}
}

func (n *Net) upTo(d time.Duration) time.Duration {
	return time.Duration(n.random.Int64N(int64(d) + 1))
}
