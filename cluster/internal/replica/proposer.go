package replica

import (
	"context"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/raftmq/raftmq/internal/loop"
)

// proposalTimeout is how long a proposal waits while none is being committed. Clients give up after 3 s.
const proposalTimeout = 2500 * time.Millisecond

// Propose has command committed, through the leader wherever it is, and calls done exactly once
// with its result. It never blocks, and done must not. command must not change, unless done has
// been called with no error.
// Commands proposed in sequence commit in that order, and none commits twice.
// The errors are ErrUnavailable, ErrUnknown and ErrTooLarge.
func (r *Replica) Propose(command []byte, done func(result []byte, err error)) {
	r.proposer.add(proposal{command: command, done: done})
}

// Barrier commits an empty command, which sets the log's clock, and returns once the local FSM has applied it.
func (r *Replica) Barrier(ctx context.Context) error {
	var index uint64
	committed := make(chan error, 1)
	r.proposer.add(proposal{index: &index, done: func(_ []byte, err error) { committed <- err }})
	select {
	case err := <-committed:
		if err != nil {
			return ErrUnavailable // an empty command has no outcome to be unsure of
		}
		return r.machine.await(ctx, index)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

type proposal struct {
	command []byte
	done    func([]byte, error)
	index   *uint64 // if not nil, receives the entry's index before done runs
	created time.Time
	ended   chan struct{} // if not nil, closes after done has run
}

func (p *proposal) end(result []byte, err error) {
	if p.done(result, err); p.ended != nil {
		close(p.ended)
	}
}

// pendingBatch is a batch that has been sent to the leader of a term and has no known outcome yet.
type pendingBatch struct {
	batch
	term      uint64
	size      int
	proposals []proposal // one for each command
	expired   int        // so many of them, from the front, have been told ErrUnknown
}

// proposer turns this replica's proposals into batches, and learns what became of them.
//
// A batch can commit only in the term that it was sent to, and this replica sees every entry. So
// once it applies an entry of a later term, a batch that it has not seen never will commit, and
// its commands go back to the front of the queue. Until then nothing newer is sent.
type proposer struct {
	r      *Replica
	origin uint64
	wake   loop.Signal

	mu          sync.Mutex
	queue       []proposal
	queuedBytes int
	awaited     int             // the length of the queue at which to wake the sequencer for its next batch
	pending     []*pendingBatch // all of one term, oldest first
	sequence    uint64
	appliedTerm uint64
	lastCommit  time.Time // when a batch last committed
	doubtful    uint64    // the latest batch whose outcome is unknown, until a later one commits; else 0
	closed      bool
}

func newProposer(r *Replica) *proposer {
	return &proposer{r: r, origin: rand.Uint64(), wake: loop.NewSignal()}
}

func (p *proposer) add(next proposal) {
	if len(next.command) > MaxCommandBytes {
		go next.done(nil, ErrTooLarge)
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		go next.done(nil, ErrUnavailable) // not inline: the caller may hold a lock that done takes
		return
	}
	next.created = time.Now()
	before := p.queuedBytes
	p.queue, p.queuedBytes = append(p.queue, next), before+commandBytes(next.command)
	if before == 0 || len(p.queue) == p.awaited || before < fullBytes && p.queuedBytes >= fullBytes {
		p.wake.Notify()
	}
}

// wakeAt asks for a wake-up when so many commands have gathered for the leader of term.
func (p *proposer) wakeAt(term uint64, commands int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.awaited = commands; len(p.queue) >= commands && p.maySend(term) {
		p.wake.Notify()
	}
}

// gather follows a wake-up. Go runs a woken goroutine ahead of those that were ready, so where each request
// has its own, as in gRPC, every batch would hold one command. On an idle node it costs no wait.
func gather() { runtime.Gosched() }

// awaitEarlier waits until the proposals so far have ended, and reports whether it is known what became of them.
func (p *proposer) awaitEarlier(ctx context.Context) (known bool, _ error) {
	if ended := p.lastEnded(); ended != nil {
		select {
		case <-ended:
		case <-ctx.Done():
			return false, context.Cause(ctx)
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.doubtful == 0, nil
}

// lastEnded returns a channel that closes when the latest proposal has ended, or nil if none is under way.
func (p *proposer) lastEnded() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	latest := p.queue
	if len(latest) == 0 && len(p.pending) > 0 {
		latest = p.pending[len(p.pending)-1].proposals
	}
	if len(latest) == 0 {
		return nil
	}
	last := &latest[len(latest)-1]
	if last.ended == nil {
		last.ended = make(chan struct{})
	}
	return last.ended
}

// sendable measures what has gathered, if a batch may be sent to the leader of term now.
func (p *proposer) sendable(term uint64) (commands, size int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.maySend(term) {
		return 0, 0
	}
	return len(p.queue), p.queuedBytes
}

func (p *proposer) maySend(term uint64) bool {
	size := 0
	for _, b := range p.pending {
		size += b.size
	}
	return len(p.pending) < maxPending && (len(p.pending) < maxInFlight || size < maxInFlight*batchBytes) &&
		term >= p.appliedTerm && (len(p.pending) == 0 || p.pending[0].term == term)
}

// nextBatch makes a batch of whatever has gathered, if one may be sent to the leader of term now.
func (p *proposer) nextBatch(term uint64) (batch, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.queue) == 0 || !p.maySend(term) {
		return batch{}, false
	}
	n := 1
	for size := commandBytes(p.queue[0].command); n < len(p.queue); n++ {
		if size += commandBytes(p.queue[n].command); size > batchBytes {
			break
		}
	}
	p.sequence, p.awaited = p.sequence+1, 0
	b := &pendingBatch{batch: batch{Origin: p.origin, Sequence: p.sequence, Commands: make([][]byte, n)}, term: term, proposals: p.take(n)}
	for i := range b.proposals {
		b.Commands[i] = b.proposals[i].command
	}
	b.size, p.pending = b.bytes(), append(p.pending, b)
	return b.batch, true
}

// take removes the first n proposals from the queue, which keeps no reference to them.
func (p *proposer) take(n int) []proposal {
	taken := slices.Clone(p.queue[:n])
	clear(p.queue[:n])
	p.queuedBytes -= bytesOf(taken)
	if n == len(p.queue) {
		p.queue = p.queue[:0]
	} else {
		p.queue = p.queue[n:]
	}
	return taken
}

func bytesOf(proposals []proposal) (size int) {
	for i := range proposals {
		size += commandBytes(proposals[i].command)
	}
	return size
}

// unresolved returns the batches that were sent to the leader of term. They are copies, since they may yet
// be resolved, and their commands' memory reused.
func (p *proposer) unresolved(term uint64) (batches []batch) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, b := range p.pending {
		if b.term != term {
			continue
		}
		copied := batch{Origin: b.Origin, Sequence: b.Sequence}
		for _, command := range b.Commands {
			copied.Commands = append(copied.Commands, slices.Clone(command))
		}
		batches = append(batches, copied)
	}
	return batches
}

// busy reports whether anything waits for the leader of term.
func (p *proposer) busy(term uint64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.queue) > 0 || len(p.pending) > 0 && p.pending[0].term == term
}

// resolve finishes a batch. Both the leader and the local machine report it; the first counts.
func (p *proposer) resolve(o outcome) {
	p.mu.Lock()
	i := slices.IndexFunc(p.pending, func(b *pendingBatch) bool { return b.Sequence == o.Sequence && len(b.Commands) == len(o.Results) })
	if i < 0 {
		p.mu.Unlock()
		return
	}
	b := p.pending[i]
	p.pending, p.lastCommit = slices.Delete(p.pending, i, i+1), time.Now()
	if b.Sequence >= p.doubtful {
		p.doubtful = 0
	}
	if len(p.queue) > 0 {
		p.wake.Notify()
	}
	p.mu.Unlock()

	for i := b.expired; i < len(b.proposals); i++ {
		if index := b.proposals[i].index; index != nil {
			*index = o.Index
		}
		b.proposals[i].end(o.Results[i], nil)
	}
}

// noteAppliedTerm is told the term of each applied entry, and settles the batches of earlier terms.
func (p *proposer) noteAppliedTerm(term uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.appliedTerm = max(p.appliedTerm, term)
	if again := p.takePendingBefore(term); again != nil {
		p.queue, p.queuedBytes = append(again, p.queue...), p.queuedBytes+bytesOf(again)
	}
}

// abandonBefore ends the batches that were sent to earlier terms. It is for a replica that applies nothing or
// jumps to a checkpoint, and so would never learn their fate, while they hold back all later ones.
func (p *proposer) abandonBefore(term uint64) {
	p.mu.Lock()
	unknown := p.takePendingBefore(term)
	if len(unknown) > 0 {
		p.doubtful = p.sequence
	}
	p.mu.Unlock()
	finish(unknown, ErrUnknown)
}

// takePendingBefore removes the batches that were sent to earlier terms, and returns the proposals that still wait.
func (p *proposer) takePendingBefore(term uint64) (waiting []proposal) {
	if len(p.pending) == 0 || p.pending[0].term >= term {
		return nil
	}
	for _, b := range p.pending {
		waiting = append(waiting, b.proposals[b.expired:]...)
	}
	p.pending = nil
	p.wake.Notify()
	return waiting
}

// expire ends the proposals that have waited for proposalTimeout.
func (p *proposer) expire(now time.Time) {
	limit := now.Add(-proposalTimeout)
	p.mu.Lock()
	if p.lastCommit.After(limit) {
		p.mu.Unlock()
		return
	}
	p.failOldest(func(made time.Time) bool { return made.Before(limit) })
}

func (p *proposer) close() {
	p.mu.Lock()
	p.closed = true
	p.failOldest(func(time.Time) bool { return true })
}

// failOldest ends the oldest proposals, for as long as overdue holds. It unlocks p.mu.
func (p *proposer) failOldest(overdue func(made time.Time) bool) {
	var unknown []proposal
	for _, b := range p.pending {
		for ; b.expired < len(b.proposals) && overdue(b.proposals[b.expired].created); b.expired++ {
			unknown, p.doubtful = append(unknown, b.proposals[b.expired]), max(p.doubtful, b.Sequence)
		}
	}
	p.pending = slices.DeleteFunc(p.pending, func(b *pendingBatch) bool { return b.expired == len(b.proposals) })
	n := 0
	for n < len(p.queue) && overdue(p.queue[n].created) {
		n++
	}
	unsent := p.take(n)
	p.mu.Unlock()

	if len(unknown) > 0 {
		p.wake.Notify()
	}
	finish(unknown, ErrUnknown)
	finish(unsent, ErrUnavailable)
}

func finish(proposals []proposal, err error) {
	for _, p := range proposals {
		p.end(nil, err)
	}
}
