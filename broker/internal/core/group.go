package core

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/store"
)

// Group is one Raft group, which clients know as a broker name, as this node serves it from its replica.
type Group struct {
	GroupLog
	proposer
	Core    *Core
	Broker  *Broker
	arrival arrivals
	readers atomic.Pointer[readersAt]
	// ctx ends when the node stops, or stops serving the group.
	ctx    context.Context
	cancel context.CancelFunc
}

func newGroup(b *Broker, log GroupLog) *Group {
	c := b.Core
	g := &Group{GroupLog: log, proposer: proposer{c, log}, Core: c, Broker: b}
	g.ctx, g.cancel = context.WithCancel(c.tasks.Context())
	g.WhenOpened(func() { g.Store().Watch(g.arrival.wake) })
	g.Watch(func(event fsm.Event) {
		switch event := event.(type) {
		case fsm.TopicChanged:
			if c.hasDirectory() {
				c.topicChanged.Fire()
			} else {
				c.noteTopicChange(event.Topic, true)
			}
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
			c.topicChanged.Fire()
		}
	})
	return g
}

// release ends the group's duties and its held requests. Its replica stays for a moment, so other requests finish.
func (g *Group) release() {
	g.cancel()
	g.arrival.wakeAll()
}

// Released reports whether another node serves the group in place of this one.
func (g *Group) Released() bool { return g.Broker.Local() != g }

// Go is Core.Go for a task that also ends when the group is released.
func (g *Group) Go(task func(context.Context)) { g.Core.Go(func(context.Context) { task(g.ctx) }) }

// Every runs task at intervals until then.
func (g *Group) Every(interval time.Duration, task func(context.Context)) {
	g.Go(func(ctx context.Context) { repeat(ctx, interval, task) })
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

// Metadata is what is cluster-wide: settings, users, consumer groups, the directory of topics, and clients' registrations.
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
