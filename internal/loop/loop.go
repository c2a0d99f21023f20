// Package loop runs a node's background work. A loop starts each step from what it finds, so it
// needs no events: it is woken whenever anything may have changed, and on every Tick.
package loop

import (
	"context"
	"sync"
	"time"

	"github.com/raftmq/raftmq/internal/metronome"
)

// Tick is how often a loop looks again without having been woken.
const Tick = 200 * time.Millisecond

// Runner runs goroutines until Cancel, and wakes those that wait.
type Runner struct {
	ctx            context.Context
	cancel         context.CancelFunc
	running        sync.WaitGroup
	woken, changed Broadcast
}

// NewRunner returns a Runner with nothing to do yet.
func NewRunner() *Runner {
	ctx, cancel := context.WithCancel(context.Background())
	return &Runner{ctx: ctx, cancel: cancel}
}

// Context ends at Cancel.
func (r *Runner) Context() context.Context { return r.ctx }

// Cancel tells every goroutine to end.
func (r *Runner) Cancel() { r.cancel() }

// Wait returns once they all have.
func (r *Runner) Wait() { r.running.Wait() }

// Go starts a goroutine, which must return when its context ends.
func (r *Runner) Go(run func(context.Context)) { r.running.Go(func() { run(r.ctx) }) }

// Repeat starts a goroutine that runs step after each Wake, and at least every Tick.
func (r *Runner) Repeat(step func(context.Context)) {
	r.Go(func(ctx context.Context) { _ = r.Await(ctx, func() bool { step(ctx); return false }) })
}

// Await returns once done is true. It asks after each Wake, and at least every Tick.
func (r *Runner) Await(ctx context.Context, done func() bool) error {
	for ctx.Err() == nil {
		woken := r.woken.Next()
		if done() {
			return nil
		}
		select {
		case <-woken:
		case <-metronome.Next(Tick):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// AwaitFor returns once done is true, or timeout has passed.
func (r *Runner) AwaitFor(ctx context.Context, timeout time.Duration, done func() bool) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	_ = r.Await(ctx, done)
}

// Retry repeats try until it succeeds or timeout has passed, and returns its last error.
func (r *Runner) Retry(ctx context.Context, timeout time.Duration, try func() error) error {
	err := context.Canceled // if ctx leaves no time for even one try
	r.AwaitFor(ctx, timeout, func() bool { err = try(); return err == nil })
	return err
}

// Wake has every loop look again.
func (r *Runner) Wake() { r.woken.Fire() }

// AnnounceChange is Wake for a change that the node's users must hear of too.
func (r *Runner) AnnounceChange() {
	r.changed.Fire()
	r.Wake()
}

// Changed returns a channel that the next AnnounceChange closes.
func (r *Runner) Changed() <-chan struct{} { return r.changed.Next() }

// Parallel runs do for all items at once, and returns the results in their order.
func Parallel[Item, Result any](items []Item, do func(int, Item) Result) []Result {
	results := make([]Result, len(items))
	var running sync.WaitGroup
	for i, item := range items {
		running.Go(func() { results[i] = do(i, item) })
	}
	running.Wait()
	return results
}
