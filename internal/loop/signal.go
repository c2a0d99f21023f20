package loop

import (
	"context"
	"sync"
	"time"
)

// Signal wakes one goroutine. Notify never blocks, and calls that are not yet seen count as one.
type Signal chan struct{}

// NewSignal returns a Signal that has not been notified.
func NewSignal() Signal { return make(Signal, 1) }

// Notify wakes whoever receives from s next.
func (s Signal) Notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Sleep waits until s is notified, but no longer than d. It returns ctx's error.
func (s Signal) Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-s:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// Sleep waits for d, or until ctx ends. It returns ctx's error.
func Sleep(ctx context.Context, d time.Duration) error { return Signal(nil).Sleep(ctx, d) }

// Broadcast wakes all who wait, each time it fires. The zero value is ready.
type Broadcast struct {
	mu      sync.Mutex
	waiting chan struct{} // nil while nobody waits
}

// Next returns a channel that the next Fire closes.
func (b *Broadcast) Next() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.waiting == nil {
		b.waiting = make(chan struct{})
	}
	return b.waiting
}

// Fire wakes those who have called Next.
func (b *Broadcast) Fire() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.waiting != nil {
		close(b.waiting)
		b.waiting = nil
	}
}
