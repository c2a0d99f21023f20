package replica

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/raftmq/raftmq/internal/loop"
)

// sequencer is a leader's group commit. Each entry costs every replica a sync, and a follower takes one
// request at a time. So whatever arrives while an entry is being committed gathers for the next, which
// starts early only if it is full. Entries thus grow with the load and with the time that a sync takes.
type sequencer struct {
	l           *leadership
	local       *proposer
	arrivals    chan batch    // from the other proposers
	slots       chan struct{} // holds a token for each entry that is not applied yet
	uncommitted atomic.Int32  // entries
	// gatheredCommands counts those in gathered, and leftWaiting all that waited at the latest commit.
	gatheredCommands, leftWaiting atomic.Int64

	// These are run's alone.
	accepted      map[uint64]uint64 // each origin's highest sequence
	gathered      []batch
	gatheredBytes int
	carried       uint64    // the commit that the latest entry tells the followers of
	appended      time.Time // when that entry was cut; zero once it is committed
	commands      int       // in that entry
	pause         pause
	pauseOver     *time.Timer

	mu          sync.Mutex
	subscribers map[uint64]chan outcome
}

func newSequencer(l *leadership) *sequencer {
	return &sequencer{
		l: l, local: l.r.proposer, arrivals: make(chan batch, 4*maxInFlight), slots: make(chan struct{}, maxInFlight),
		accepted: map[uint64]uint64{}, subscribers: map[uint64]chan outcome{}, pauseOver: time.NewTimer(0),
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

// run takes the local proposer's goroutine until the term is over. It begins with an entry that may be
// empty, from which the proposers learn that the earlier terms are over.
func (s *sequencer) run() {
	for due := true; due; due = s.awaitWork() {
		now, ok := s.awaitTurn()
		if !ok {
			return
		}
		s.uncommitted.Add(1)
		s.carried, s.appended = s.l.committed.Load(), time.Now()
		if s.l.r.raft.Append(s.l.ctx, s.cut(now)) != nil {
			return
		}
	}
}

// awaitWork returns true when an entry is due, and false when the term is over. An entry tells the followers
// of the commits before it, so those are announced only if none is about to follow.
func (s *sequencer) awaitWork() bool {
	for {
		commands, size := s.local.sendable(s.l.term)
		commands, size = commands+int(s.gatheredCommands.Load()), size+s.gatheredBytes
		idle := s.uncommitted.Load() == 0
		if size >= fullBytes || idle && s.isDue(commands) {
			return true
		} else if committed := s.l.committed.Load(); (idle || commands == 0) && committed > s.carried {
			s.l.announce(committed)
		}
		select {
		case b := <-s.arrivals:
			s.accept(b)
		case <-s.local.wake:
			gather()
		case <-s.pauseOver.C:
		case <-s.l.ctx.Done():
			return false
		}
	}
}

// isDue reports whether the waiting commands should go now that every entry is committed. If they are
// to pause, it arranges the wake-up.
func (s *sequencer) isDue(waiting int) bool {
	now := time.Now()
	if !s.appended.IsZero() {
		s.pause.begin(now, now.Sub(s.appended), s.commands+int(s.leftWaiting.Load()))
		s.appended = time.Time{}
	}
	left := s.pause.left(now, waiting)
	if left > 0 {
		s.pauseOver.Reset(left)
		s.local.wakeAt(s.l.term, s.pause.awaited-int(s.gatheredCommands.Load()))
	}
	return waiting > 0 && left == 0
}

// noteCommit comes before the entry's answers, so no sender that they bring back counts as left waiting.
func (s *sequencer) noteCommit() {
	local, _ := s.local.sendable(s.l.term)
	s.leftWaiting.Store(int64(local) + s.gatheredCommands.Load())
	s.uncommitted.Add(-1)
	s.local.wake.Notify()
}

// awaitTurn takes a slot for an entry, and returns the time to stamp it with. It fails when the term is over.
func (s *sequencer) awaitTurn() (time.Time, bool) {
	for s.l.ctx.Err() == nil {
		select {
		case s.slots <- struct{}{}:
			// In this order, so that a clock which jumps is found out before its reading is used.
			if now := s.l.r.config.Now(); s.l.mayAppend() {
				return now, true
			}
			s.release()
			_ = loop.Sleep(s.l.ctx, recheckInterval)
		case <-time.After(recheckInterval):
		case <-s.l.ctx.Done():
		}
		s.l.announce(s.l.committed.Load())
	}
	return time.Time{}, false
}

// cut encodes an entry of the batches that have waited longest.
func (s *sequencer) cut(now time.Time) []byte {
	for len(s.arrivals) > 0 && s.gatheredBytes < batchBytes {
		s.accept(<-s.arrivals)
	}
	if !slices.ContainsFunc(s.gathered, func(b batch) bool { return b.Origin == s.local.origin }) {
		if b, ok := s.local.nextBatch(s.l.term); ok {
			s.accept(b)
		}
	}
	n, size := 0, 0
	s.commands = 0
	for ; n < len(s.gathered) && (n == 0 || size+s.gathered[n].bytes() <= batchBytes); n++ {
		size, s.commands = size+s.gathered[n].bytes(), s.commands+len(s.gathered[n].Commands)
	}
	e := entry{Term: s.l.term, Now: now.UnixMilli(), Batches: s.gathered[:n]}
	data := e.encode()
	s.gatheredCommands.Add(-int64(s.commands))
	s.gathered, s.gatheredBytes = slices.Delete(s.gathered, 0, n), s.gatheredBytes-size
	return data
}

// accept drops a batch that was sent again after a lost connection, or was overtaken.
func (s *sequencer) accept(b batch) {
	if b.Sequence <= s.accepted[b.Origin] {
		return
	}
	s.accepted[b.Origin] = b.Sequence
	s.gathered, s.gatheredBytes = append(s.gathered, b), s.gatheredBytes+b.bytes()
	s.gatheredCommands.Add(int64(len(b.Commands)))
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
	c := make(chan outcome, 2*maxPending)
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
