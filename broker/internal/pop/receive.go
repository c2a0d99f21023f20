package pop

import (
	"context"
	"math/rand/v2"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
)

// MaxOrderedAssignments is how many of a group's queues an ordered push consumer polls one by one. With
// more, it polls them together.
const MaxOrderedAssignments = 16

// Receive is a pop that may look in every group, waits for its topic to be created, and outlasts an
// election. It also takes from the consumer group's retry topic, where redriven dead letters are. The
// consumer group's settings decide whether it is ordered.
type Receive struct {
	Request
	// Client, if set, holds the messages for as long as it sends heartbeats. It has one receive at a time
	// under way for each queue that was assigned to it, and Broker and Queue name that queue.
	Client, Broker string
}

// Receive returns nil if it found no message in time, or the node is stopping. The caller must Finish a batch.
func (s *Service) Receive(ctx context.Context, from *Receiver, r *Receive) (*Batch, error) {
	groups, err := s.admit(ctx, r)
	if err != nil {
		return nil, err
	}
	assigned := assignedQueue{r.ConsumerGroupQueue, r.Broker}
	repeats := false
	if r.Client != "" {
		r.InvisibleMillis = max(r.InvisibleMillis, LeaseTime.Milliseconds())
		repeats = s.settlePrevious(ctx, from, assigned, r.Attempt)
		s.releaseLost(ctx, from, groups, r)
	}
	for {
		attempt := s.begin(from, assigned, r)
		attempt.repeats = repeats
		attempt.deadline, _ = ctx.Deadline()
		polls := s.pollsOf(groups, r, attempt.Lease)
		batch, err := serve(ctx, polls)
		if batch != nil {
			attempt.group, attempt.topic, batch.receive = batch.group, batch.Topic, attempt
			return batch, nil
		}
		s.pending.Delete(attempt.Receive)
		for _, p := range polls {
			if p.mayHold {
				go s.release(context.WithoutCancel(ctx), p.group, r.ConsumerGroup, attempt.Lease, true)
			}
		}
		switch {
		case core.KindOf(err) != core.Unavailable:
			return nil, err
		case !r.Hold.Over() && s.core.Pause(ctx):
		case s.core.Stopping():
			return nil, nil
		default:
			return nil, err
		}
	}
}

// admit checks and completes a receive, and returns the groups that it looks in.
func (s *Service) admit(ctx context.Context, r *Receive) ([]*core.Group, error) {
	if err := r.Check(); err != nil {
		return nil, err
	}
	consumerGroup, err := s.core.ConsumerGroup(ctx, r.ConsumerGroup)
	if err == nil {
		err = core.CheckReader(consumerGroup, r.Topic)
	}
	if err != nil {
		return nil, err
	}
	if r.Ordered = consumerGroup.Orderly; !r.Ordered || r.Client == "" {
		r.Queue = core.AnyQueue
	}
	groups, known, readable := s.core.Groups(), false, []*core.Group{}
	for _, g := range groups {
		topic, has := g.Tables().Topic(r.Topic)
		if known = known || has; !has || topic.Perm&protocol.PermRead != 0 && topic.ReadQueues > 0 {
			readable = append(readable, g)
		}
	}
	if !known {
		if _, _, err := s.core.Locate(ctx, r.Topic); err != nil {
			return nil, err
		}
	}
	if named := s.core.GroupNamed(r.Broker); named != nil && r.Client != "" {
		return []*core.Group{named}, nil
	}
	if r.Broker, r.Queue = "", core.AnyQueue; len(readable) > 0 {
		return readable, nil
	}
	return groups, nil // which refuse it, and say why
}

// pollsOf starts at a random group, which is fair to them. Retries come first, since there are few.
func (s *Service) pollsOf(groups []*core.Group, r *Receive, lease fsm.Lease) []*poll {
	retries := r.Request
	retries.Topic, retries.Queue, retries.Subscription = protocol.RetryTopicPrefix+r.ConsumerGroup, core.AnyQueue, fsm.Subscription{}
	polls := make([]*poll, 0, 2*len(groups))
	start := rand.IntN(len(groups))
	for i := range groups {
		for _, request := range [...]*Request{&retries, &r.Request} {
			polls = append(polls, &poll{Request: request, service: s, group: groups[(start+i)%len(groups)], lease: lease, receives: true})
		}
	}
	return polls
}
