package transport

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"
)

// unlimited is a limit that is never reached, yet survives callHeadroom.
const unlimited = math.MaxInt / callHeadroom

// load is an amount of work in flight, or a limit on it.
type load struct{ requests, bytes int }

func (l load) plus(m load) load  { return load{l.requests + m.requests, l.bytes + m.bytes} }
func (l load) minus(m load) load { return load{l.requests - m.requests, l.bytes - m.bytes} }

func (l load) under(limit load, headroom int) bool {
	return l.requests < limit.requests*headroom && l.bytes < limit.bytes*headroom
}

// budget shares a limit between connections, first come first served. It grants
// any cost while it is under the limit, so a large frame cannot starve.
type budget struct {
	limit load

	mu      sync.Mutex
	used    load
	waiting []*ticket // empty whenever used is under limit
}

// ticket is a place in a budget's queue.
type ticket struct {
	cost    load
	granted chan struct{}
}

// try takes cost if the limit, times headroom, is not used up.
func (b *budget) try(cost load, headroom int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.used.under(b.limit, headroom) {
		return false
	}
	b.used = b.used.plus(cost)
	return true
}

func (b *budget) enqueue(cost load) *ticket {
	t := &ticket{cost, make(chan struct{})}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.waiting = append(b.waiting, t)
	b.grant()
	return t
}

// withdraw leaves the queue, giving the cost back if it was granted meanwhile.
func (b *budget) withdraw(t *ticket) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if i := slices.Index(b.waiting, t); i >= 0 {
		b.waiting = slices.Delete(b.waiting, i, i+1)
		return
	}
	b.used = b.used.minus(t.cost)
	b.grant()
}

// force takes cost whatever the limit.
func (b *budget) force(cost load) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used = b.used.plus(cost)
}

func (b *budget) release(cost load) {
	if cost == (load{}) {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used = b.used.minus(cost)
	b.grant()
}

func (b *budget) grant() {
	for len(b.waiting) > 0 && b.used.under(b.limit, 1) {
		t := b.waiting[0]
		b.waiting = b.waiting[1:]
		b.used = b.used.plus(t.cost)
		close(t.granted)
	}
}

func (b *budget) full() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return !b.used.under(b.limit, 1)
}

// sharedLimits is what the connections of one Server share. A dialled connection has its own.
type sharedLimits struct {
	Options
	backlogBytes int

	inFlight budget // whole requests, which the handler frees at its own pace
	arriving budget // buffers of frames that have partly arrived
	// overLimit lets one frame at a time outgrow arriving, so that partial frames cannot deadlock.
	overLimit chan struct{}

	unsentBytes atomic.Int64
	lazyReplies atomic.Int64
	bulkBuffers atomic.Int64 // read buffers on loan

	// clock counts sweeps, from 1. Unlike real time it stands still while the
	// process is paused, so peers are not blamed for that.
	clock atomic.Int64
}

func newSharedLimits(o Options, backlogBytes int) *sharedLimits {
	c := &sharedLimits{Options: o, backlogBytes: backlogBytes, overLimit: make(chan struct{}, 1)}
	c.inFlight.limit = load{o.MaxRequests, o.MaxBytes}
	c.arriving.limit = load{unlimited, o.MaxArrivingBytes}
	c.clock.Store(1)
	return c
}

func (c *sharedLimits) unsentFull() bool { return c.unsentBytes.Load() >= int64(c.MaxUnsentBytes) }

// roomFor reports whether a body may be added to the output. Small ones have a quarter more room,
// so that they do not wait for a crowd to take its large ones.
func (c *sharedLimits) roomFor(bodyBytes int) bool {
	limit := int64(c.MaxUnsentBytes)
	if bodyBytes <= progressBytes {
		limit += limit / 4
	}
	return c.unsentBytes.Load() < limit
}

// outputStrained reports whether replies, built or not, have piled up to a limit.
func (c *sharedLimits) outputStrained() bool {
	return c.unsentFull() || c.lazyReplies.Load() >= int64(c.MaxRequests)
}
