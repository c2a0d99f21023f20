package pop

import (
	"context"
	"encoding/binary"
	"hash/crc32"
	"hash/fnv"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/loop"
	"github.com/raftmq/raftmq/internal/protocol"
)

// A push consumer never extends a message's invisible time; its heartbeats renew a lease, through any
// node. But a renewed message whose answer was lost would stay hidden for hours. So a receive counts as
// unconfirmed until its client shows, on the same connection and before the deadline, that it went on, and only then is it renewed.

const (
	// LeaseTime is how long a push consumer's messages stay hidden after its latest heartbeat.
	LeaseTime = time.Minute
	// renewalAge spares the log the renewal of messages that have just come.
	renewalAge = 5 * time.Second
	// deadlineMargin covers the way of a deadline from the client, which makes it later here.
	deadlineMargin = 500 * time.Millisecond
	// lostInterval is how often a client's receives look for answers that it has missed.
	lostInterval = 5 * time.Second

	pendingService = "pop.pending/1"
	pendingTimeout = 300 * time.Millisecond
	// counterBits is the part of a receive's number that counts. The rest tells its node.
	counterBits = 40
)

func holderOf(client string) uint64 {
	hash := fnv.New64a()
	hash.Write([]byte(client))
	return hash.Sum64() | 1
}

func nodeBits(node string) uint64 { return uint64(crc32.ChecksumIEEE([]byte(node))|1) << counterBits }

// assignedQueue is what one of a push consumer's loops polls.
type assignedQueue struct {
	fsm.ConsumerGroupQueue
	broker string
}

// receive is one try of a Receive.
type receive struct {
	fsm.Lease
	service  *Service
	from     *Receiver
	assigned assignedQueue
	attempt  string
	// repeats says that the receive before it was lost.
	repeats  bool
	deadline time.Time
	// group and topic say where its messages are, once it has any.
	group *core.Broker
	topic string
}

// mayHaveTimedOut reports whether the client may have given up on the answer. What it does next then says nothing.
func (r *receive) mayHaveTimedOut() bool {
	return !r.deadline.IsZero() && time.Until(r.deadline) < deadlineMargin
}

// Receiver is a client, as one connection shows it. Its zero value is ready.
type Receiver struct {
	mu sync.Mutex
	// answered are the receives that await their confirmation.
	answered map[assignedQueue]*receive
	// searched says when releaseLost last ran.
	searched map[searchKey]time.Time
	closed   bool
}

type searchKey struct {
	group         *core.Broker
	consumerGroup string
}

// Close says that the connection has ended, so that nothing more can be confirmed.
func (r *Receiver) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, unconfirmed := range r.answered {
		unconfirmed.service.pending.Delete(unconfirmed.Receive)
	}
	r.answered, r.closed = nil, true
}

// swap notes the latest answered receive of a queue, or none, and returns the one before.
func (r *Receiver) swap(queue assignedQueue, latest *receive) (previous *receive) {
	r.mu.Lock()
	defer r.mu.Unlock()
	previous = r.answered[queue]
	switch {
	case latest == nil:
		delete(r.answered, queue)
	case r.closed:
		latest.service.pending.Delete(latest.Receive)
	case r.answered == nil:
		r.answered = map[assignedQueue]*receive{queue: latest}
	default:
		r.answered[queue] = latest
	}
	return previous
}

func (s *Service) begin(from *Receiver, assigned assignedQueue, r *Receive) *receive {
	attempt := &receive{service: s, from: from, assigned: assigned, attempt: r.Attempt}
	attempt.Receive = nodeBits(s.core.NodeName) | s.receives.Add(1)&(1<<counterBits-1)
	if r.Client != "" {
		attempt.Holder = holderOf(r.Client)
		s.pending.Store(attempt.Receive, nil)
	}
	return attempt
}

// Outcome is what became of the answer to a receive.
type Outcome int

// The outcomes.
const (
	Sent Outcome = iota
	// Unsent is an answer of which no message was written.
	Unsent
	// Interrupted counts as a delivery, or a message that a client cannot take would return for ever.
	Interrupted
)

// Finish ends a receive. Unless its answer was sent, the messages become visible again.
func (b *Batch) Finish(ctx context.Context, outcome Outcome) {
	r := b.receive
	if outcome != Sent {
		r.service.release(context.WithoutCancel(ctx), r.group, r.assigned.ConsumerGroup, r.Lease, outcome == Unsent)
	} else if r.Holder != 0 {
		r.from.swap(r.assigned, r).confirm(func() {})
	}
}

// confirm submits the confirmation of a receive, which may be nil, and repeats it if need be. It does not block.
func (r *receive) confirm(done func()) {
	if r == nil {
		return
	}
	finish := func() {
		r.service.pending.Delete(r.Receive)
		done()
	}
	command := &fsm.ConfirmReceive{Topic: r.topic, ConsumerGroup: r.assigned.ConsumerGroup, Receive: r.Receive}
	insist := func() {
		defer finish()
		_ = r.service.core.Insist(context.Background(), func() error { return r.group.Do(context.Background(), command) }) // at worst the messages come twice
	}
	g := r.group.Local()
	if g == nil {
		go insist()
		return
	}
	g.Submit(command, nil, func(err error) {
		if err == nil {
			finish()
		} else {
			go insist()
		}
	})
}

// release may fail, and the messages then return when their invisible time ends.
func (s *Service) release(ctx context.Context, g *core.Broker, consumerGroup string, lease fsm.Lease, unseen bool) {
	defer s.pending.Delete(lease.Receive)
	_ = s.core.Insist(ctx, func() error {
		return g.Do(ctx, &fsm.ReleaseLeases{ConsumerGroup: consumerGroup, Lease: lease, Unseen: unseen})
	})
}

// settlePrevious confirms the receive before this one, or reports that the client may have missed its answer.
// Only the first such answer in a row is not counted, since a client may keep failing on one of its messages.
func (s *Service) settlePrevious(ctx context.Context, from *Receiver, assigned assignedQueue, attempt string) (lost bool) {
	previous := from.swap(assigned, nil)
	if lost = previous != nil && (attempt != "" && previous.attempt == attempt || previous.mayHaveTimedOut()); lost {
		s.release(ctx, previous.group, assigned.ConsumerGroup, previous.Lease, !previous.repeats)
	} else {
		previous.confirm(func() {})
	}
	return lost
}

// releaseLost gives back the messages of a client's unconfirmed receives whose connection or node is gone.
func (s *Service) releaseLost(ctx context.Context, from *Receiver, groups []*core.Broker, r *Receive) {
	for _, g := range groups {
		if len(groups) > 1 && !g.Available() {
			continue
		}
		due, first := from.searchDue(searchKey{g, r.ConsumerGroup})
		if !due {
			continue
		}
		holder := holderOf(r.Client)
		unconfirmed, _ := s.operations.unconfirmed.In(ctx, g, leasesOf{r.ConsumerGroup, holder, first}) // the next search makes up for a failure
		loop.Parallel(unconfirmed, func(_ int, number uint64) (none struct{}) {
			if !s.isPending(ctx, number) {
				s.release(ctx, g, r.ConsumerGroup, fsm.Lease{Holder: holder, Receive: number}, true)
			}
			return none
		})
	}
}

// leasesOf names a client's leases. Fresh has the replica refreshed, since the client may have come from a node that was ahead.
type leasesOf struct {
	ConsumerGroup string
	Holder        uint64
	Fresh         bool
}

func findUnconfirmed(ctx context.Context, g *core.Group, of leasesOf) ([]uint64, error) {
	if of.Fresh {
		_ = g.Core.Insist(ctx, func() error {
			if g.Released() {
				return nil
			}
			return g.Refresh(ctx)
		})
	}
	unconfirmed, _ := g.Tables().Leases(of.ConsumerGroup, of.Holder)
	return unconfirmed, nil
}

func (r *Receiver) searchDue(key searchKey) (due, first bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	latest, searched := r.searched[key]
	if searched && time.Since(latest) < lostInterval {
		return false, false
	}
	if r.searched == nil {
		r.searched = map[searchKey]time.Time{}
	}
	r.searched[key] = time.Now()
	return true, !searched
}

// isPending asks a receive's node whether it may yet be confirmed there. One that does not answer is taken for dead.
func (s *Service) isPending(ctx context.Context, number uint64) bool {
	asking, cancel := context.WithTimeout(ctx, pendingTimeout)
	defer cancel()
	for _, peer := range s.core.Members.Peers() {
		if nodeBits(peer.Name) == number>>counterBits<<counterBits && peer.Alive {
			if answer, _ := s.core.Network.Call(asking, peer.Name, pendingService, binary.BigEndian.AppendUint64(nil, number)); len(answer) > 0 {
				return true
			}
		}
	}
	return ctx.Err() != nil
}

// answerPending serves pendingService. Its answer is empty for no.
func (s *Service) answerPending(_ context.Context, _ string, request []byte) ([]byte, error) {
	if len(request) == 8 {
		if _, pending := s.pending.Load(binary.BigEndian.Uint64(request)); pending {
			return []byte{1}, nil
		}
	}
	return nil, nil
}

// Renew serves a client's heartbeat. It confirms the answers on its connection, and keeps its messages hidden.
func (s *Service) Renew(ctx context.Context, from *Receiver, consumerGroup, client string) error {
	var confirming sync.WaitGroup
	for _, r := range from.takeTimely() {
		confirming.Add(1)
		r.confirm(confirming.Done)
	}
	confirming.Wait()
	return s.inGroupsOf(ctx, consumerGroup, nil, func(ctx context.Context, b *core.Broker) error {
		_, err := s.operations.renew.In(ctx, b, leasesOf{ConsumerGroup: consumerGroup, Holder: holderOf(client)})
		return err
	})
}

func renewLeases(_ context.Context, g *core.Group, of leasesOf) (none core.None, _ error) {
	if _, visible := g.Tables().Leases(of.ConsumerGroup, of.Holder); visible == 0 || visible > g.Core.Clock.Now().Add(LeaseTime-renewalAge).UnixMilli() {
		return none, nil
	}
	return none, g.Do(&fsm.RenewLeases{ConsumerGroup: of.ConsumerGroup, Holder: of.Holder, Invisible: LeaseTime.Milliseconds()}, nil)
}

// inGroupsOf insists on something in each group in which a consumer group reads, or has some further topics. It does
// not wait for one that is not available.
func (s *Service) inGroupsOf(ctx context.Context, consumerGroup string, topics []string, do func(context.Context, *core.Broker) error) error {
	topics = slices.AppendSeq(append(topics, protocol.RetryTopicPrefix+consumerGroup), maps.Keys(s.core.Metadata.Tables().Consumption(consumerGroup).Subscriptions))
	return core.Each(s.core.Around(topics...), func(b *core.Broker) error {
		if !b.Available() {
			go func() { _ = do(context.WithoutCancel(ctx), b) }() // or the leases end by themselves
			return nil
		}
		err := s.core.Insist(ctx, func() error { return do(ctx, b) })
		b.NoteOutcome(err)
		return err
	})
}

// takeTimely removes and returns the answered receives that the client has not given up on.
func (r *Receiver) takeTimely() (timely []*receive) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for queue, answered := range r.answered {
		if !answered.mayHaveTimedOut() {
			timely = append(timely, answered)
			delete(r.answered, queue)
		}
	}
	return timely
}

// Release makes the messages of a client that leaves visible at once.
func (s *Service) Release(ctx context.Context, consumerGroup, client string) error {
	command := &fsm.ReleaseLeases{ConsumerGroup: consumerGroup, Lease: fsm.Lease{Holder: holderOf(client)}}
	return s.inGroupsOf(ctx, consumerGroup, s.core.Metadata.Tables().StartedTopics(consumerGroup), func(ctx context.Context, b *core.Broker) error {
		return b.Do(ctx, command)
	})
}
