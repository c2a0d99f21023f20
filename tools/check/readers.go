package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/tools/check/history"
	"github.com/raftmq/raftmq/tools/client"
)

const (
	routeInterval = 200 * time.Millisecond
	pullHold      = 500 * time.Millisecond
	// pullPause lets messages gather for a reader that has caught up.
	pullPause = 40 * time.Millisecond
	fullPull  = 32
	// rewind is how far a reader goes back after a failure, to see what its replica kept through it.
	rewind = 1000
)

// tailReplicas keeps the routes fresh, and gives every replica of every queue a reader of its own.
// So whatever a stale or cut-off replica shows is recorded.
func (w *worker) tailReplicas() {
	followed := map[client.Queue]bool{}
	for next := true; next; next = w.rest(routeInterval) {
		_ = w.routes.refresh(w.ctx) // the old routes stand meanwhile
		for _, q := range w.queues {
			for _, address := range w.routes.replicas(q.Broker) {
				if replica := w.at(q, address); !followed[replica] {
					followed[replica] = true
					w.spawn(w.readers, func(w *worker) { w.tail(q, address) })
				}
			}
		}
	}
}

func (w *worker) tail(q history.Queue, address string) {
	var offset, furthest int64
	back := int64(rewind)
	if w.options.Pace > 0 {
		back = fullPull / 2
	}
	for more := true; more; {
		var pull history.Pull
		if slices.Contains(w.routes.replicas(q.Broker), address) {
			pull, _ = w.pull(w.ctx, q, address, offset)
		}
		switch furthest = max(furthest, pull.Next); {
		case pull.Outcome != history.OK:
			offset, more = max(0, furthest-back), w.rest(routeInterval)
		case len(pull.Messages) < fullPull || pull.Next <= offset:
			offset, more = pull.Next, w.rest(pullPause)
		default:
			offset, more = pull.Next, w.ctx.Err() == nil
		}
	}
}

func (r *Run) pull(ctx context.Context, q history.Queue, address string, from int64) (pull history.Pull, err error) {
	var pulled client.Pulled
	call := r.timed(history.Pulling, q.Broker, address, r.Now(), func() error {
		pulled, err = r.client.Pull(ctx, r.name, "*", r.at(q, address), from, pullHold)
		return err
	})
	pull = history.Pull{Call: call, Queue: q, From: from, Next: pulled.Next, Moved: pulled.Moved, Min: pulled.Min, Garbled: errors.Is(err, record.ErrMalformed)}
	for _, m := range pulled.Messages {
		seen := observe(m)
		pull.Messages = append(pull.Messages, seen)
		r.expect(arrival{message: seen.Message}, -1)
	}
	r.update(func(h *history.History) { h.Pulls = append(h.Pulls, pull) })
	return pull, err
}

func observe(m client.Message) history.Seen {
	message, intact := recognize(m.Body())
	return history.Seen{Offset: m.QueueOffset(), Message: message, Intact: intact && m.VerifyBody() == nil, Retries: int(m.Record.Message().ReconsumeTimes)}
}

// scanAll reads each queue afresh from every replica that the name server lists now.
func (r *Run) scanAll(ctx context.Context, replicas int) {
	_ = r.retry(ctx, func() error { // the scans will show what is missing
		if err := r.routes.refresh(ctx); err != nil {
			return err
		}
		if slices.ContainsFunc(r.queues, func(q history.Queue) bool { return len(r.routes.replicas(q.Broker)) < replicas }) {
			return errors.New("some replicas are not listed")
		}
		return nil
	})
	var scans sync.WaitGroup
	for _, q := range r.queues {
		for _, address := range r.routes.replicas(q.Broker) {
			scans.Go(func() {
				scan := r.scan(ctx, q, address)
				r.update(func(h *history.History) { h.Scans = append(h.Scans, scan) })
			})
		}
	}
	scans.Wait()
}

// scan gives up once it has made no progress for the time to settle.
func (r *Run) scan(ctx context.Context, q history.Queue, address string) history.Scan {
	scan, next := history.Scan{Queue: q}, int64(-1)
	step := func() (err error) {
		if next >= 0 {
			pull, err := r.pull(ctx, q, address, next)
			if err == nil {
				next = max(next, pull.Next)
			}
			return err
		}
		if scan.Min, err = r.client.MinOffset(ctx, r.at(q, address)); err == nil {
			if scan.Max, err = r.client.MaxOffset(ctx, r.at(q, address)); err == nil {
				next = max(scan.Min, 0)
			}
		}
		return err
	}
	scan.Call = r.timed(history.Other, q.Broker, address, r.Now(), func() error {
		for moved := time.Now(); next < scan.Max; {
			before := next
			if err := step(); next > before {
				moved = time.Now()
			} else if time.Since(moved) > r.options.Settle || !r.pause(ctx, errorPause) {
				err = cmp.Or(err, fmt.Errorf("it gives nothing from offset %d", next))
				scan.Error = err.Error()
				return err
			}
		}
		return nil
	})
	return scan
}
