package core

import (
	"context"

	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/store"
)

// A queue offset means a message only within one history. A topic begins a new one when it is created
// again, and all topics do when the cluster is restored or recovered. Clients keep their offsets through
// both. This file keeps a pull or a commit with such an old offset from skipping messages.

// noHistory stands for that of a topic that does not exist.
const noHistory store.TopicID = -1

// enterCluster is the command that tells a group which cluster it is in.
func (c *Core) enterCluster() fsm.EnterCluster {
	roster := c.Metadata.Roster()
	return fsm.EnterCluster{ID: roster.ClusterID, Successor: roster.Successor, Restored: c.Metadata.RestoredAt()}
}

// ensureClusterID must come before a command that takes note of a reader.
func (g *Group) ensureClusterID() {
	if g.Tables().ClusterID() != g.Core.Metadata.Roster().ClusterID {
		g.Submit(new(g.Core.enterCluster()), nil, func(error) {})
	}
}

func (g *Group) tracksReaders() bool { return g.Tables().Level() >= historiesLevel }

// readerStatus is zero for the tools, which read wherever they are told to.
func (g *Group) readerStatus(r fsm.Reader) fsm.ReaderStatus {
	if r.ConsumerGroup == ToolsGroup || !g.tracksReaders() {
		return fsm.ReaderStatus{}
	}
	return g.Tables().ReaderStatus(r, g.Core.enterCluster(), g.Core.Clock.Now().UnixMilli())
}

// committed returns a consumer group's offset on a queue. One beyond the end, which only level 1
// stores, says nothing of what was read.
func (g *Group) committed(q fsm.ConsumerGroupQueue) (store.QueueOffset, bool) {
	offset, ok := g.Tables().Offset(q)
	if bounds := g.Store().Bounds(q.Topic, q.Queue); offset > bounds.Max {
		return bounds.Min, true
	}
	return offset, ok
}

// safeOffset is the furthest that a reader can go on from without missing a message.
func (g *Group) safeOffset(r fsm.Reader) (offset store.QueueOffset) {
	if r.Client == "" {
		offset, _ = g.committed(r.ConsumerGroupQueue)
	}
	return max(offset, g.Store().Bounds(r.Topic, r.Queue).Min)
}

// puller is what the replica knows of whoever's position a pull carries.
type puller struct {
	fsm.Reader
	status fsm.ReaderStatus
	safe   store.QueueOffset
	// identified is false for a broadcasting member until its heartbeat has come on that connection, and for
	// all below historiesLevel. mustIdentify says that some such member may hold an old offset.
	identified, mustIdentify bool
}

// pullerOf may wait for the disk, so it must not be called under the connection's lock.
func (g *Group) pullerOf(c *connection, q fsm.ConsumerGroupQueue) puller {
	p := puller{Reader: fsm.Reader{ConsumerGroupQueue: q}}
	client, broadcasts := c.broadcaster(q.ConsumerGroup)
	if broadcasts {
		p.Client = client
	}
	if g.tracksReaders() {
		members := g.Core.Metadata.Tables().Consumption(q.ConsumerGroup) // which has no Model while there is none
		groupBroadcasts := members.Broadcasts() || members.Model == "" && g.Tables().OnlyBroadcasters(q)
		p.identified = broadcasts || !groupBroadcasts
		p.mustIdentify = !p.identified && g.Tables().AwaitsBroadcasters(q, g.Core.enterCluster(), g.Core.Clock.Now().UnixMilli())
	}
	if p.safe = g.safeOffset(p.Reader); p.identified {
		p.status = g.readerStatus(p.Reader)
	}
	return p
}

// checkPosition moves a pull back if its offset may be of another history, or lies beyond the end.
func (g *Group) checkPosition(ctx context.Context, history store.TopicID, pull *Pull, pulled *Pulled) error {
	c, q := connectionOf(ctx), pull.ConsumerGroupQueue
	beyondEnd := pulled.Moved && pulled.Next < pull.Offset
	if !beyondEnd && c.serveIfVerified(history, pull, pulled) {
		return nil
	}
	p := g.pullerOf(c, q)
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.state(history, q)
	skips := pull.Offset > p.safe
	broughtAlong := !c.couldHaveFound(history, q, pull.Offset)
	continuesOldPull := s.stale && s.from <= pull.Offset && pull.Offset <= s.next
	switch {
	case skips && (continuesOldPull || broughtAlong && p.status.Doubted):
		s.heldOld, s.maxServed = true, max(s.maxServed, p.safe)
		if pulled.Selection, pulled.Moved = (Selection{Next: p.safe}), true; !beyondEnd {
			pulled.Status = OffsetReset
		}
	case beyondEnd:
		pulled.Next = p.safe
	case skips && broughtAlong && p.mustIdentify:
		return NoSubscription.Errorf("a member of %q may hold an offset from before a restore, or of a deleted %q; send a heartbeat to say which this is",
			q.ConsumerGroup, q.Topic)
	default:
		if p.status.NeedsNote {
			g.ensureClusterID()
			g.Submit(&fsm.NoteReader{Reader: p.Reader, History: history}, nil, func(error) {}) // else the next connection repeats it
		}
		c.cancelEndRequest(q)
		s.verified = p.identified
		s.serve(pull.Offset, pulled.Next)
	}
	return nil
}

// serveIfVerified takes note of a pull that needs no check, and reports whether this is one.
func (c *connection) serveIfVerified(history store.TopicID, pull *Pull, pulled *Pulled) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.state(history, pull.ConsumerGroupQueue)
	if s.verified {
		s.serve(pull.Offset, pulled.Next)
	}
	return s.verified
}

// notePullWithoutTopic notes a pull at an offset of a topic that does not exist. Wherever that came from, it is
// not from the topic that may be created next.
func (c *connection) notePullWithoutTopic(pull *Pull) {
	if pull.Offset > 0 {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.state(noHistory, pull.ConsumerGroupQueue).serve(pull.Offset, pull.Offset)
	}
}

// commitCommand returns what to propose for a commit, unless its offset may be of another history than the local replica's.
func (g *Group) commitCommand(ctx context.Context, commit *fsm.CommitOffset) (fsm.Command, error) {
	history, exists := g.Store().TopicID(commit.Topic)
	reader := fsm.Reader{ConsumerGroupQueue: commit.ConsumerGroupQueue}
	switch {
	case !exists:
		return nil, fsm.ErrNoTopic
	case connectionOf(ctx).mayBeOld(history, commit, g.readerStatus(reader)) && commit.Offset > g.safeOffset(reader):
		return nil, fsm.ErrOtherHistory
	case g.tracksReaders():
		g.ensureClusterID()
		return &fsm.CommitInHistory{CommitOffset: *commit, History: history}, nil
	case commit.Offset > g.Store().Bounds(commit.Topic, commit.Queue).Max:
		return nil, fsm.ErrBeyondEnd
	}
	return commit, nil
}

// mayBeOld reports whether the offset of a commit on this connection may be of another history.
func (c *connection) mayBeOld(history store.TopicID, commit *fsm.CommitOffset, status fsm.ReaderStatus) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	q := commit.ConsumerGroupQueue
	if c.queues[q] == nil && !status.Doubted {
		return false
	}
	s := c.state(history, q)
	broughtAlong := !s.verified && !c.couldHaveFound(history, q, commit.Offset)
	return commit.Offset > s.maxServed && (s.heldOld || broughtAlong && status.Doubted)
}
