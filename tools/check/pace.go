package check

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/raftmq/raftmq/internal/loop"
)

// BurstLength is the time over which the workers of a burst begin their calls.
const BurstLength = 20 * time.Millisecond

// pool is workers that stop together. They finish the call that they are making.
type pool struct {
	context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func newPool() *pool {
	ctx, cancel := context.WithCancel(context.Background())
	return &pool{Context: ctx, cancel: cancel}
}

func (p *pool) stop() {
	p.cancel()
	p.running.Wait()
}

// worker is one goroutine of a run. It has its own generator, so that its choices do not depend on the others' timing.
type worker struct {
	*Run
	ctx    context.Context
	random *rand.Rand
}

func (w *worker) fork(ctx context.Context) *worker {
	return &worker{Run: w.Run, ctx: ctx, random: rand.New(rand.NewPCG(w.random.Uint64(), w.random.Uint64()))}
}

func (w *worker) spawn(p *pool, work func(*worker)) {
	child := w.fork(p)
	p.running.Go(func() { work(child) })
}

func (w *worker) upTo(d time.Duration) time.Duration { return time.Duration(w.random.Int64N(int64(d))) }

// rest is pause, after which a worker takes a random place in the burst.
func (w *worker) rest(d time.Duration) bool {
	return w.pause(w.ctx, d) && (w.options.Pace == 0 || loop.Sleep(w.ctx, w.upTo(BurstLength)) == nil)
}

// pause waits for d, or for the next burst if the run has a pace. It reports whether ctx outlasted the wait.
func (r *Run) pause(ctx context.Context, d time.Duration) bool {
	if r.options.Pace == 0 {
		return loop.Sleep(ctx, d) == nil
	}
	select {
	case <-ctx.Done():
	case <-*r.nextBurst.Load():
	}
	return ctx.Err() == nil
}

// Burst starts a burst now, besides those of Options.Pace. A fault that follows within BurstLength meets requests in flight.
func (r *Run) Burst() {
	next := make(chan struct{})
	if current := r.nextBurst.Swap(&next); current != nil {
		close(*current)
	}
}

func (w *worker) keepPace() {
	for loop.Sleep(w.ctx, w.options.Pace/2+w.upTo(w.options.Pace)) == nil {
		w.Burst()
	}
}
