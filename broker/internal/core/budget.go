package core

import (
	"context"
	"slices"
	"sort"
	"sync"
	"time"
)

// budget shares a number of bytes between clients, by fair queueing. It keeps a clock that counts
// bytes. Each client's claims lie end to end on that clock, none starting before the present, and
// the claim that ends first goes first. So a client that asks for much waits behind itself.
type budget struct {
	limit int

	mu      sync.Mutex
	used    int
	now     int64
	waiting []*claim // by their ends
}

type claim struct {
	start, end int64
	since      time.Time
	granted    chan struct{}
}

// take waits until the bytes fit, or nothing else is taken. last is where the client's latest claim
// ends, which only this budget may touch.
func (b *budget) take(ctx context.Context, last *int64, bytes int) error {
	b.mu.Lock()
	start := max(b.now, *last)
	*last = start + int64(bytes)
	if len(b.waiting) == 0 && b.admit(start, bytes) {
		b.mu.Unlock()
		return nil
	}
	c := &claim{start, *last, time.Now(), make(chan struct{})}
	b.waiting = slices.Insert(b.waiting, sort.Search(len(b.waiting), func(i int) bool { return b.waiting[i].end > c.end }), c)
	b.grant()
	b.mu.Unlock()

	select {
	case <-c.granted:
		return nil
	case <-ctx.Done():
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if i := slices.Index(b.waiting, c); i >= 0 {
		b.waiting = slices.Delete(b.waiting, i, i+1)
	} else {
		b.used -= bytes
	}
	b.grant()
	return ctx.Err()
}

func (b *budget) give(bytes int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used -= bytes
	b.grant()
}

// waiters returns how many claims wait, and how long the oldest has.
func (b *budget) waiters() (count int, longest time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, c := range b.waiting {
		longest = max(longest, time.Since(c.since))
	}
	return len(b.waiting), longest
}

// admit and grant need mu.
func (b *budget) admit(start int64, bytes int) bool {
	if b.used > 0 && b.used+bytes > b.limit {
		return false
	}
	b.used, b.now = b.used+bytes, max(b.now, start)
	return true
}

func (b *budget) grant() {
	for len(b.waiting) > 0 {
		next := b.waiting[0]
		if !b.admit(next.start, int(next.end-next.start)) {
			return
		}
		b.waiting[0], b.waiting = nil, b.waiting[1:]
		close(next.granted)
	}
}
