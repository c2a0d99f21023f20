package replica

import (
	"context"
	"sync"
	"time"

	"github.com/raftmq/raftmq/internal/loop"
)

// sequencer is a leader's group commit: whatever batches have arrived go into the next entry.
type sequencer struct {
	l        *leadership
	arrivals chan batch
	slots    chan struct{}     // holds a token for each entry that is not applied yet
	accepted map[uint64]uint64 // each origin's highest sequence; run's alone

	mu          sync.Mutex
	subscribers map[uint64]chan outcome
}

func newSequencer(l *leadership) *sequencer {
	return &sequencer{
		l: l, arrivals: make(chan batch, 4*maxInFlight), slots: make(chan struct{}, maxInFlight),
		accepted: map[uint64]uint64{}, subscribers: map[uint64]chan outcome{},
	}
}

func (s *sequencer) submit(b batch) error {
	select {
	case s.arrivals <- b:
		return nil
	case <-s.l.ctx.Done():
		return ErrNotLeader
	}
}

// run begins with an empty entry, from which the proposers learn that the earlier terms are over.
func (s *sequencer) run() {
	var first *batch
	for {
		now, ok := s.awaitTurn()
		if !ok {
			return
		}
		e := entry{Term: s.l.term, Now: now.UnixMilli()}
		first = s.fill(&e, first)
		if s.l.r.raft.Append(s.l.ctx, e.encode()) != nil {
			return
		}
		for first == nil {
			select {
			case b := <-s.arrivals:
				first = s.accept(b)
			case <-s.l.ctx.Done():
				return
			}
		}
	}
}

// awaitTurn takes a slot for an entry, and returns the time to stamp it with. It fails when the term is over.
func (s *sequencer) awaitTurn() (time.Time, bool) {
	for s.acquire(s.l.ctx) {
		// In this order, so that a clock which jumps is found out before its reading is used.
		if now := s.l.r.config.Now(); s.l.mayAppend() {
			return now, true
		}
		s.release()
		if loop.Sleep(s.l.ctx, recheckInterval) != nil {
			break
		}
	}
	return time.Time{}, false
}

// fill adds next, if any, and the waiting batches to e. It returns the first that does not fit.
func (s *sequencer) fill(e *entry, next *batch) *batch {
	for size := 0; ; {
		if next != nil {
			if size += next.bytes(); size > batchBytes && len(e.Batches) > 0 {
				return next
			}
			e.Batches = append(e.Batches, *next)
		}
		select {
		case b := <-s.arrivals:
			next = s.accept(b)
		default:
			return nil
		}
	}
}

// accept returns nil for a batch that was sent again after a lost connection, or was overtaken.
func (s *sequencer) accept(b batch) *batch {
	if b.Sequence <= s.accepted[b.Origin] {
		return nil
	}
	s.accepted[b.Origin] = b.Sequence
	return &b
}

func (s *sequencer) acquire(ctx context.Context) bool {
	select {
	case s.slots <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (s *sequencer) release() { <-s.slots }

// drain waits until every entry is applied, and holds back new ones until resume is called.
// ctx must end with the leadership.
func (s *sequencer) drain(ctx context.Context) (resume func(), drained bool) {
	held := 0
	for held < maxInFlight && s.acquire(ctx) {
		held++
	}
	return func() {
		for range held {
			s.release()
		}
	}, held == maxInFlight
}

// subscribe returns the outcomes of a remote proposer's batches.
func (s *sequencer) subscribe(origin uint64) (outcomes <-chan outcome, unsubscribe func()) {
	c := make(chan outcome, 4*maxInFlight)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.subscribers[origin] = c
	return c, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.subscribers[origin] == c {
			delete(s.subscribers, origin)
		}
	}
}

// report may drop an outcome, since the proposer also finds it when it applies the entry.
func (s *sequencer) report(origin uint64, o outcome) {
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case s.subscribers[origin] <- o:
	default:
	}
}
