package check

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/tools/check/history"
	"github.com/raftmq/raftmq/tools/client"
)

// recorder collects the history from all clients.
type recorder struct {
	mu      sync.Mutex
	history *history.History
	// unfired holds the timers that may have been acknowledged and have not been read.
	unfired  map[history.Message]bool
	progress Progress
}

// Progress counts the sends so far.
type Progress struct {
	Elapsed              time.Duration
	Acknowledged, Failed int
}

func newRecorder() *recorder {
	return &recorder{history: &history.History{Began: time.Now()}, unfired: map[history.Message]bool{}}
}

// Now returns the time in the history's terms.
func (r *recorder) Now() time.Duration { return time.Since(r.history.Began) }

// Progress returns the counts so far.
func (r *recorder) Progress() (progress Progress) {
	r.update(func(*history.History) { progress = r.progress })
	progress.Elapsed = r.Now()
	return progress
}

// NoteFault marks something that was done to the cluster from a time until now.
func (r *recorder) NoteFault(text string, since time.Duration) history.Event {
	fault := history.Event{Span: history.Span{Start: since, End: r.Now()}, Text: text}
	r.update(func(h *history.History) { h.Faults = append(h.Faults, fault) })
	return fault
}

func (r *recorder) noteLeader(broker, address string) {
	r.update(func(h *history.History) {
		now := r.Now()
		h.Leaders = append(h.Leaders, history.Event{Span: history.Span{Start: now, End: now}, Text: broker + " moves to " + address})
	})
}

func (r *recorder) update(change func(*history.History)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(r.history)
}

func (r *recorder) awaitsTimers() (waiting bool) {
	r.update(func(*history.History) { waiting = len(r.unfired) > 0 })
	return waiting
}

// refusals are the codes by which a broker says that it did nothing. After any other, it may have.
var refusals = []int{
	protocol.NotSupported, protocol.MessageIllegal, protocol.NoPermission, protocol.TopicNotExist,
	protocol.GroupNotExist, protocol.InvalidParameter, protocol.IllegalOperation,
}

func (r *recorder) timed(address string, do func() error) history.Call {
	call := history.Call{Address: address, Outcome: history.Unknown}
	call.Start = r.Now()
	err := do()
	call.End = r.Now()
	switch refusal, answered := errors.AsType[*client.Refusal](err); {
	case err == nil:
		call.Outcome = history.OK
	case errors.Is(err, client.ErrUnreachable), answered && refusal.Unchanged:
		call.Outcome = history.Unsent
	case answered && slices.Contains(refusals, refusal.Code):
		call.Outcome = history.Refused
	}
	return call
}
