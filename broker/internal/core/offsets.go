package core

import (
	"cmp"
	"context"
	"errors"

	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/store"
)

// CommitOffset stores the next offset that a group will read, without blocking and in the order of
// the calls. Every commit is proposed: a replica that is behind cannot tell that one changes nothing.
// One that such a replica would refuse is judged again once it has caught up, and the connection's
// later commits on that queue wait for it.
func (g *Group) CommitOffset(ctx context.Context, commit *fsm.CommitOffset, done func(error)) {
	if commit.Offset < 0 {
		done(Invalid.Errorf("offset %d is negative; commit the next offset to read", commit.Offset))
		return
	}
	if err := CheckTopicName(commit.Topic); err != nil {
		done(err)
		return
	}
	// Each commit has a channel that closes once it has been submitted, or has failed.
	latest, q, submitted := &connectionOf(ctx).latestCommits, commit.ConsumerGroupQueue, make(chan struct{})
	previous, _ := latest.Swap(q, submitted)
	ahead, _ := previous.(chan struct{})
	finish := func(own chan struct{}, err error) {
		latest.CompareAndDelete(q, own)
		done(g.explainCommit(err, commit))
	}
	commitLate := func(own chan struct{}) {
		defer close(own)
		if command, err := g.refreshForCommit(context.WithoutCancel(ctx), commit, ahead); err != nil {
			finish(own, err)
		} else {
			g.Submit(command, nil, func(err error) { finish(own, err) })
		}
	}
	var command fsm.Command
	if _, known := g.Core.ConsumerGroupNow(commit.ConsumerGroup); known && !pending(ahead) {
		command, _ = g.commitCommand(ctx, commit)
	}
	if command == nil {
		go commitLate(submitted)
		return
	}
	defer close(submitted)
	g.Submit(command, nil, func(err error) {
		if errors.Is(err, fsm.ErrOtherHistory) {
			// If a later commit has been submitted meanwhile, a second attempt would undo it.
			if again := make(chan struct{}); latest.CompareAndSwap(q, submitted, again) {
				go commitLate(again)
				return
			}
		}
		finish(submitted, err)
	})
}

// pending reports whether a channel is there and has yet to close.
func pending(c <-chan struct{}) bool {
	select {
	case <-c:
		return false
	default:
		return c != nil
	}
}

// refreshForCommit is commitCommand on replicas that are up to date. It returns only after the commit
// ahead, if any. That one began to refresh earlier, so the waits do not add up.
func (g *Group) refreshForCommit(ctx context.Context, commit *fsm.CommitOffset, ahead <-chan struct{}) (fsm.Command, error) {
	_, err := g.Core.ConsumerGroup(ctx, commit.ConsumerGroup)
	if err == nil {
		err = g.Refresh(ctx)
	}
	if ahead != nil {
		<-ahead
	}
	if err != nil {
		return nil, err
	}
	return g.commitCommand(ctx, commit)
}

func (g *Group) explainCommit(err error, commit *fsm.CommitOffset) error {
	if errors.Is(err, fsm.ErrBeyondEnd) || errors.Is(err, fsm.ErrOtherHistory) {
		return Invalid.Errorf("offset %d in queue %d of %q on %s, which ends at %d: %w",
			commit.Offset, commit.Queue, commit.Topic, g.Name(), g.Store().Bounds(commit.Topic, commit.Queue).Max, err)
	}
	return g.explain(err, commit.Topic, commit.Queue)
}

// QueueBounds returns a queue's up-to-date bounds, all readable. They are zero for a queue that does
// not exist, as in RocketMQ.
func (g *Group) QueueBounds(ctx context.Context, topic string, queue int32) (store.Bounds, error) {
	if err := CheckTopicName(topic); err != nil {
		return store.Bounds{}, err
	}
	if err := g.RefreshQueues(ctx); err != nil {
		return store.Bounds{}, err
	}
	return g.Store().Bounds(topic, queue), nil
}

// FirstSince is the store's OffsetAt, on the local replica as it is.
func (g *Group) FirstSince(ctx context.Context, topic string, queue int32, time int64) (store.QueueOffset, error) {
	grant, err := g.Core.Admit(ctx, Reading, searchBytes)
	if err != nil {
		return 0, err
	}
	defer grant.Release()
	return g.Store().OffsetAt(topic, queue, time)
}

// RecordIn returns the record at a queue offset of the local replica, for Reading.
func (g *Group) RecordIn(ctx context.Context, topic string, queue int32, offset store.QueueOffset) (record.Record, Grant, error) {
	entries, err := g.Store().Entries(nil, topic, queue, offset, 1)
	if err != nil || len(entries) == 0 {
		return nil, Grant{}, cmp.Or(err, NotFound.Errorf("queue %d of %q has no message at offset %d", queue, topic, offset))
	}
	return g.RecordOf(ctx, topic, queue, Selected{offset, entries[0]})
}

// RecordOf is RecordIn for a message whose entry is known.
func (g *Group) RecordOf(ctx context.Context, topic string, queue int32, m Selected) (record.Record, Grant, error) {
	grant, err := g.Core.Admit(ctx, Reading, int(m.Size))
	if err != nil {
		return nil, grant, err
	}
	r, err := g.Store().Read(nil, topic, queue, m.Offset, m.Entry)
	return withGrant(grant, record.Record(r), err)
}

// StoreTimeIn returns when the record there was stored.
func (g *Group) StoreTimeIn(ctx context.Context, topic string, queue int32, offset store.QueueOffset) (int64, error) {
	r, grant, err := g.RecordIn(ctx, topic, queue, offset)
	if err != nil {
		return 0, err
	}
	defer grant.Release()
	return r.StoreTime(), nil
}
