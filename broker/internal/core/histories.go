package core

import (
	"context"

	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/store"
)

// entering is the command that tells a group which cluster it is in.
func (c *Core) entering() fsm.EnterCluster {
	entering := fsm.EnterCluster{ID: c.Metadata.Roster().ClusterID, Restored: c.Metadata.RestoredAt()}
	// A group that a recovery left empty cannot tell by itself.
	if id, broken := c.Metadata.Tables().Cluster(); broken || id != "" && id != entering.ID {
		entering.Successor = true
	}
	return entering
}

// enter must be submitted before a command that takes note of a reader.
func (g *Group) enter() {
	if id, _ := g.Tables().Cluster(); id != g.Core.Metadata.Roster().ClusterID {
		g.Submit(new(g.Core.entering()), nil, func(error) {})
	}
}

// standing is zero for the tools, which read wherever they are told to, and at level 1, which keeps no record.
func (g *Group) standing(r fsm.Reader) fsm.Standing {
	if r.ConsumerGroup == ToolsGroup || g.Tables().Level() < 2 {
		return fsm.Standing{}
	}
	return g.Tables().Standing(r, g.Core.entering())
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

// readerOf returns whose position a connection's pull carries. A broadcasting member is not named
// until its heartbeat has come on that connection.
func (g *Group) readerOf(b *bearings, q fsm.ConsumerGroupQueue) (reader fsm.Reader, named bool) {
	if client, broadcasts := b.broadcaster(q.ConsumerGroup); broadcasts {
		return fsm.Reader{ConsumerGroupQueue: q, Client: client}, true
	}
	model := g.Core.Metadata.Tables().Consumption(q.ConsumerGroup).Model // none while the group has no member
	return fsm.Reader{ConsumerGroupQueue: q}, model != protocol.Broadcasting && (model != "" || !g.Tables().OnlyBroadcasters(q))
}

// checkPosition moves a pull back if its offset may be of another history, or lies beyond the end.
func (g *Group) checkPosition(ctx context.Context, history store.TopicID, pull *Pull, pulled *Pulled) error {
	b, beyond := bearingsOf(ctx), pulled.Moved && pulled.Next < pull.Offset
	if !beyond && b.serveIfPlaced(history, pull, pulled) {
		return nil
	}
	// These may wait for the disk, so they come before the lock, which the connection's read goroutine takes.
	reader, named := g.readerOf(b, pull.ConsumerGroupQueue)
	safe := g.safeOffset(reader)
	var standing fsm.Standing
	if named {
		standing = g.standing(reader)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	at, vouched := b.in(history, pull.ConsumerGroupQueue), b.vouch(history, pull.ConsumerGroupQueue, pull.Offset)
	switch old := at.stale && at.from <= pull.Offset && pull.Offset <= at.next || standing.Doubted && !vouched; {
	case old && pull.Offset > safe:
		at.wary, at.reach = true, max(at.reach, safe)
		pulled.Selection, pulled.Moved = Selection{Next: safe}, true
		if !beyond {
			pulled.Status = OffsetReset
		}
	case beyond:
		pulled.Next = safe
	case !named && !vouched && pull.Offset > safe && g.Tables().Level() >= 2 && g.Tables().AwaitsBroadcasters(pull.ConsumerGroupQueue, g.Core.entering()):
		return NoSubscription.Errorf("a member of %q may hold an offset from before a restore, or of a deleted %q; send a heartbeat to say which this is",
			pull.ConsumerGroup, pull.Topic)
	default:
		if standing.Unplaced {
			g.enter()
			g.Submit(&fsm.PlaceReader{Reader: reader, History: history}, nil, func(error) {}) // else the next connection repeats it
		}
		b.withdrawPromise(pull.ConsumerGroupQueue)
		at.placed = named && g.Tables().Level() >= 2
		at.serve(pull, pulled)
	}
	return nil
}

// serveIfPlaced takes note of a pull that needs no check, and reports whether this is one.
func (b *bearings) serveIfPlaced(history store.TopicID, pull *Pull, pulled *Pulled) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	at := b.in(history, pull.ConsumerGroupQueue)
	if at.placed {
		at.serve(pull, pulled)
	}
	return at.placed
}

func (b *bearing) serve(pull *Pull, pulled *Pulled) {
	b.served, b.stale, b.from, b.next, b.reach = true, false, pull.Offset, pulled.Next, max(b.reach, pulled.Next)
}

// commandFor returns what to propose for a commit, unless its offset may be of another history than the local replica's.
func (g *Group) commandFor(ctx context.Context, commit *fsm.CommitOffset) (fsm.Command, error) {
	history, exists := g.Store().TopicID(commit.Topic)
	if !exists {
		return nil, fsm.ErrNoTopic
	}
	b, reader := bearingsOf(ctx), fsm.Reader{ConsumerGroupQueue: commit.ConsumerGroupQueue}
	b.mu.Lock()
	old := false
	if b.byQueue[commit.ConsumerGroupQueue] != nil || g.standing(reader).Doubted {
		at := b.in(history, commit.ConsumerGroupQueue)
		old = at.wary || !at.placed && !b.vouch(history, commit.ConsumerGroupQueue, commit.Offset) && g.standing(reader).Doubted
		old = old && commit.Offset > at.reach
	}
	b.mu.Unlock()
	switch {
	case old && commit.Offset > g.safeOffset(reader):
		return nil, fsm.ErrOtherHistory
	case g.Tables().Level() >= 2:
		g.enter()
		return &fsm.CommitInHistory{CommitOffset: *commit, History: history}, nil
	case commit.Offset > g.Store().Bounds(commit.Topic, commit.Queue).Max:
		return nil, fsm.ErrBeyondEnd
	}
	return commit, nil
}
