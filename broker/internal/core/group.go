package core

import (
	"context"
	"errors"
	"time"

	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/loop"
	"github.com/raftmq/raftmq/store"
)

// Group is one Raft group, which clients know as a broker name.
type Group struct {
	GroupLog
	proposer
	Core    *Core
	arrival arrivals
}

func newGroup(c *Core, log GroupLog) *Group {
	g := &Group{GroupLog: log, proposer: proposer{c, log}, Core: c}
	g.WhenOpened(func() { g.Store().Watch(g.arrival.wake) })
	g.Watch(func(event fsm.Event) {
		switch event := event.(type) {
		case fsm.TopicChanged:
			c.topicChanges.Add(event.Topic, time.Now())
			g.arrival.wakeTopic(event.Topic)
			g.arrival.wakeTopic(anyNewTopic)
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

// Watch has watcher called with each event of the local replica, and must not block. It reports
// fsm.Restored at the start, and when the replica is replaced.
func (g *Group) Watch(watcher func(fsm.Event)) {
	g.WhenOpened(func() {
		g.Tables().Watch(watcher)
		watcher(fsm.Restored{})
	})
}

// Store reads the local replica's messages.
func (g *Group) Store() *store.Reader { return g.Tables().Messages() }

// RefreshQueues is Refresh that also waits until those messages can be read.
func (g *Group) RefreshQueues(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	if err := g.Refresh(ctx); err != nil {
		return err
	}
	return g.unavailable(g.Store().AwaitDispatched(ctx))
}

// EachGroup runs work on all groups at once, and joins the errors.
func (c *Core) EachGroup(work func(*Group) error) error {
	return errors.Join(loop.Parallel(c.Groups(), func(_ int, g *Group) error { return work(g) })...)
}

// Metadata is what is cluster-wide: settings, users, consumer groups, and clients' registrations.
type Metadata struct {
	MetadataLog
	proposer
}

// Watch is as for a Group.
func (m *Metadata) Watch(watcher func(fsm.Event)) {
	m.WhenOpened(func() {
		m.Tables().Watch(watcher)
		watcher(fsm.Restored{})
	})
}
