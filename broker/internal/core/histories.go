package core

import (
	"context"

	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/store"
)

// entering is the command that tells a group which cluster it is in.
func (c *Core) entering() fsm.EnterCluster {
	entering := fsm.EnterCluster{ID: c.Node.ClusterID(), Restored: c.Node.Restored()}
	// A group that a recovery left empty cannot tell by itself.
	if id, broken := c.First().FSM().Cluster(); broken || id != "" && id != entering.ID {
		entering.Successor = true
	}
	return entering
}

// enter must be submitted before a command that takes note of a reader.
func (g *Group) enter() {
	if id, _ := g.FSM().Cluster(); id != g.Core.Node.ClusterID() {
		g.Submit(new(g.Core.entering()), nil, func(error) {})
	}
}

// standing is zero for the tools, which read wherever they are told to, and at level 1, which keeps no record.
func (g *Group) standing(r fsm.Reader) fsm.Standing {
	if r.Group == ToolsGroup || g.FSM().Level() < 2 {
		return fsm.Standing{}
	}
	return g.FSM().Standing(r, g.Core.entering())
}

// committed returns a consumer group's offset on a queue. One beyond the end, which only level 1
// stores, says nothing of what was read.
func (g *Group) committed(q fsm.GroupQueue) (store.QueueOffset, bool) {
	offset, ok := g.FSM().Offset(q)
	if bounds := g.Store().Bounds(q.Topic, q.Queue); offset > bounds.Max {
		return bounds.Min, true
	}
	return offset, ok
}

// safeOffset is the furthest that a reader can go on from without missing a message.
func (g *Group) safeOffset(r fsm.Reader) (offset store.QueueOffset) {
	if r.Client == "" {
		offset, _ = g.committed(r.GroupQueue)
	}
	return max(offset, g.Store().Bounds(r.Topic, r.Queue).Min)
}

// readerOf returns whose position a connection's pull carries. A broadcasting member is not named
// until its heartbeat has come on that connection.
func (g *Group) readerOf(b *bearings, q fsm.GroupQueue) (reader fsm.Reader, named bool) {
	if client, broadcasts := b.broadcaster(q.Group); broadcasts {
		return fsm.Reader{GroupQueue: q, Client: client}, true
	}
	model := g.Core.First().FSM().Consumption(q.Group).Model // none while the group has no member
	return fsm.Reader{GroupQueue: q}, model != protocol.Broadcasting && (model != "" || !g.FSM().OnlyBroadcasters(q))
}

// checkPosition moves a pull back if its offset may be of another history, or lies beyond the end.
func (g *Group) checkPosition(ctx context.Context, history store.TopicID, pull *Pull, pulled *Pulled) error {
	b, beyond := bearingsOf(ctx), pulled.Moved && pulled.Next < pull.Offset
	if !beyond && b.serveIfPlaced(history, pull, pulled) {
		return nil
	}
	// These may wait for the disk, so they come before the lock, which the connection's read goroutine takes.
	reader, named := g.readerOf(b, pull.GroupQueue)
	safe := g.safeOffset(reader)
	var standing fsm.Standing
	if named {
		standing = g.standing(reader)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	at, vouched := b.in(history, pull.GroupQueue), b.vouch(history, pull.GroupQueue, pull.Offset)
	switch old := at.stale && at.from <= pull.Offset && pull.Offset <= at.next || standing.Doubted && !vouched; {
	case old && pull.Offset > safe:
		at.wary, at.reach = true, max(at.reach, safe)
		pulled.Selection, pulled.Moved = Selection{Next: safe}, true
		if !beyond {
			pulled.Status = OffsetReset
		}
	case beyond:
		pulled.Next = safe
	case !named && !vouched && pull.Offset > safe && g.FSM().Level() >= 2 && g.FSM().AwaitsBroadcasters(pull.GroupQueue, g.Core.entering()):
		return NoSubscription.Errorf("a member of %q may hold an offset from before a restore, or of a deleted %q; send a heartbeat to say which this is",
			pull.Group, pull.Topic)
	default:
		if standing.Unplaced {
			g.enter()
			g.Submit(&fsm.PlaceReader{Reader: reader, History: history}, nil, func(error) {}) // else the next connection repeats it
		}
		b.withdrawPromise(pull.GroupQueue)
		at.placed = named && g.FSM().Level() >= 2
		at.serve(pull, pulled)
	}
	return nil
}

// serveIfPlaced takes note of a pull that needs no check, and reports whether this is one.
func (b *bearings) serveIfPlaced(history store.TopicID, pull *Pull, pulled *Pulled) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	at := b.in(history, pull.GroupQueue)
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
	b, reader := bearingsOf(ctx), fsm.Reader{GroupQueue: commit.GroupQueue}
	b.mu.Lock()
	old := false
	if b.byQueue[commit.GroupQueue] != nil || g.standing(reader).Doubted {
		at := b.in(history, commit.GroupQueue)
		old = at.wary || !at.placed && !b.vouch(history, commit.GroupQueue, commit.Offset) && g.standing(reader).Doubted
		old = old && commit.Offset > at.reach
	}
	b.mu.Unlock()
	switch {
	case old && commit.Offset > g.safeOffset(reader):
		return nil, fsm.ErrOtherHistory
	case g.FSM().Level() >= 2:
		g.enter()
		return &fsm.CommitInHistory{CommitOffset: *commit, History: history}, nil
	case commit.Offset > g.Store().Bounds(commit.Topic, commit.Queue).Max:
		return nil, fsm.ErrBeyondEnd
	}
	return commit, nil
}
