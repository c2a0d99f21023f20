package core

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/raftmq/raftmq/cluster"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/store"
)

// syncTimeout bounds a wait for the local replica, within the 3 s that clients allow a request.
const syncTimeout = 2500 * time.Millisecond

// Group is one Raft group, which clients know as a broker name.
type Group struct {
	*cluster.Group
	Core     *Core
	arrival  arrivals
	excesses excesses
}

func newGroup(c *Core, raftGroup *cluster.Group) *Group {
	g := &Group{Group: raftGroup, Core: c}
	g.OnOpen(func(f *fsm.FSM) { f.Store().Watch(g.arrival.wake) })
	g.Watch(func(event fsm.Event) {
		switch event := event.(type) {
		case fsm.TopicChanged:
			c.topicChanges.Add(event.Topic, time.Now())
			g.arrival.wakeTopic(event.Topic)
		case fsm.QueueReopened:
			g.arrival.wake(event.Topic, event.Queue)
		case *fsm.Excess:
			if g.IsLeader() { // every replica gets the event
				g.NoteExcess(event)
			}
		case fsm.Restored:
			g.arrival.wakeAll()
		}
	})
	return g
}

// Watch is fsm.Watch that outlives a replacement of the replica, which it reports as fsm.Restored.
// It reports that once at the start too.
func (g *Group) Watch(watcher func(fsm.Event)) {
	g.OnOpen(func(f *fsm.FSM) {
		f.Watch(watcher)
		watcher(fsm.Restored{})
	})
}

// Store returns the local replica's messages.
func (g *Group) Store() *store.Store { return g.FSM().Store() }

// Submit proposes a command without blocking; commands submitted in sequence commit in that order.
// It fills result, which may be nil, and then calls done, which must not block.
func (g *Group) Submit(command fsm.Command, result codec.Value, done func(error)) {
	g.Propose(fsm.Encode(command), func(data []byte, err error) {
		if err != nil {
			done(g.unavailable(err))
			return
		}
		err = fsm.DecodeResult(data, result)
		if excess, ok := errors.AsType[*fsm.Excess](err); ok {
			g.NoteExcess(excess)
		}
		done(err)
	})
}

// Do is Submit that waits. The local replica may not have applied the command yet.
func (g *Group) Do(command fsm.Command, result codec.Value) error {
	outcome := make(chan error, 1)
	g.Submit(command, result, func(err error) { outcome <- err })
	return <-outcome
}

// Refresh waits until the local tables hold all that was acknowledged, on any node, before the call.
func (g *Group) Refresh(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	return g.unavailable(g.Barrier(ctx))
}

// RefreshQueues is Refresh that also waits until those messages can be read.
func (g *Group) RefreshQueues(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	if err := g.Refresh(ctx); err != nil {
		return err
	}
	return g.unavailable(g.Store().AwaitDispatched(ctx))
}

func (g *Group) unavailable(err error) error {
	if err == nil || errors.Is(err, fsm.ErrLevelTooLow) {
		return err
	}
	return Unavailable.Errorf("%s is unavailable on node %s: %w", g.Name(), g.Core.Node.Name(), err)
}

// EachGroup runs work on all groups at once, and joins the errors.
func (c *Core) EachGroup(work func(*Group) error) error {
	groups := c.Groups()
	errs := make([]error, len(groups))
	var running sync.WaitGroup
	for i, g := range groups {
		running.Go(func() { errs[i] = work(g) })
	}
	running.Wait()
	return errors.Join(errs...)
}
