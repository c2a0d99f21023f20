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
// One that such a replica would refuse loses its turn, and is judged again once it has caught up.
func (g *Group) CommitOffset(ctx context.Context, commit *fsm.CommitOffset, done func(error)) {
	if commit.Offset < 0 {
		done(Invalid.Errorf("offset %d is negative; commit the next offset to read", commit.Offset))
		return
	}
	if err := CheckTopicName(commit.Topic); err != nil {
		done(err)
		return
	}
	finish := func(err error) { done(g.explainCommit(err, commit)) }
	again := func() { finish(g.refreshAndCommit(context.WithoutCancel(ctx), commit)) }
	if _, ok := g.Core.ConsumerGroupNow(commit.ConsumerGroup); !ok {
		go again()
		return
	}
	command, err := g.commitCommand(ctx, commit)
	if err != nil {
		go again()
		return
	}
	g.Submit(command, nil, func(err error) {
		if errors.Is(err, fsm.ErrOtherHistory) {
			go again()
			return
		}
		finish(err)
	})
}

func (g *Group) refreshAndCommit(ctx context.Context, commit *fsm.CommitOffset) error {
	if _, err := g.Core.ConsumerGroup(ctx, commit.ConsumerGroup); err != nil {
		return err
	}
	if err := g.Refresh(ctx); err != nil {
		return err
	}
	command, err := g.commitCommand(ctx, commit)
	if err != nil {
		return err
	}
	return g.Do(command, nil)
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
