package store

import (
	"context"
	"slices"
	"sync"

	"github.com/raftmq/raftmq/internal/loop"
)

// progress is where the dispatcher meets other goroutines. It outlives the
// dispatcher, which Restore replaces.
type progress struct {
	wake loop.Signal

	mu       sync.Mutex
	watchers []func(topic string, queue int32)
	requests requests
	scanned  LogOffset // the live scan's position
	complete bool      // no queue awaits a rebuild
	indexed  bool      // nor does the index
	closed   bool
	changed  chan struct{} // nil while nobody waits
}

// requests are the rebuilds that readers have asked for, with their causes.
type requests struct {
	queues map[*queue]error
	index  error
}

// Watch has the dispatcher call grew for each queue that has new entries. It must not block.
func (s *Reader) Watch(grew func(topic string, queue int32)) {
	p := &s.progress
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watchers = append(slices.Clip(p.watchers), grew)
}

// Dispatched returns how far the dispatcher has followed the CommitLog.
func (s *Reader) Dispatched() LogOffset {
	s.progress.mu.Lock()
	defer s.progress.mu.Unlock()
	return s.progress.scanned
}

// AwaitDispatched waits until all that was confirmed at the call is in the
// queues. That includes any rebuild of one, and a Repair that it needs.
func (s *Reader) AwaitDispatched(ctx context.Context) error { return s.await(ctx, false) }

// AwaitIndexed is AwaitDispatched that also waits for the key index.
func (s *Reader) AwaitIndexed(ctx context.Context) error { return s.await(ctx, true) }

func (s *Reader) await(ctx context.Context, index bool) error {
	p, target := &s.progress, s.log.Confirmed()
	for {
		p.mu.Lock()
		closed, done := p.closed, p.complete && (p.indexed || !index) && p.scanned >= min(target, s.log.Confirmed())
		if !done && p.changed == nil {
			p.changed = make(chan struct{})
		}
		changed := p.changed
		p.mu.Unlock()
		switch {
		case closed:
			return ErrClosed
		case done:
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// update changes p under its lock, and wakes those who wait.
func (p *progress) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	if p.changed != nil {
		close(p.changed)
		p.changed = nil
	}
}

func (p *progress) publish(scanned LogOffset, complete, indexed bool) {
	p.update(func() {
		p.scanned, p.complete, p.indexed = scanned, complete && p.requests.queues == nil, indexed && p.requests.index == nil
	})
}

func (p *progress) reset() { p.update(func() { p.complete, p.requests = false, requests{} }) }

func (p *progress) close() { p.update(func() { p.closed = true }) }

func (p *progress) requestRebuild(q *queue, cause error) {
	p.update(func() {
		if p.requests.queues == nil {
			p.requests.queues = map[*queue]error{}
		}
		p.complete, p.requests.queues[q] = false, cause
	})
	p.wake.Notify()
}

func (p *progress) requestReindex(cause error) {
	p.update(func() { p.indexed, p.requests.index = false, cause })
	p.wake.Notify()
}

func (p *progress) takeRequests() (taken requests) {
	p.mu.Lock()
	defer p.mu.Unlock()
	taken, p.requests = p.requests, requests{}
	return taken
}

func (p *progress) currentWatchers() []func(topic string, queue int32) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.watchers
}
