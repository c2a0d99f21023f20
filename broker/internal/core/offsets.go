package core

import (
	"context"
	"errors"

	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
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

// CommitWithPull is CommitOffset for the offset that a pull carries, unless the pull will be refused.
// The channel closes when the attempt has ended. A failure does not keep the consumer from its
// messages, since its next pull or periodic commit carries the offset again.
func (g *Group) CommitWithPull(ctx context.Context, commit *fsm.CommitOffset) <-chan struct{} {
	ended := make(chan struct{})
	consumerGroup, _ := g.Core.ConsumerGroupNow(commit.ConsumerGroup)
	if topic, known := g.Tables().Topic(commit.Topic); consumerGroup.MayConsume && (!known || topic.Perm&protocol.PermRead != 0) {
		g.CommitOffset(ctx, commit, func(error) { close(ended) })
	} else {
		close(ended)
	}
	return ended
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

// OffsetAt returns the first offset stored at or after a time, or else the queue's end. With upper
// it returns the last offset stored at or before that time, or else the queue's start.
func (g *Group) OffsetAt(ctx context.Context, topic string, queue int32, time int64, upper bool) (store.QueueOffset, error) {
	bounds, err := g.QueueBounds(ctx, topic, queue)
	if err != nil || bounds.Min == bounds.Max {
		return bounds.Min, err
	}
	if !upper {
		return g.FirstSince(ctx, topic, queue, time)
	}
	after, err := g.FirstSince(ctx, topic, queue, min(time, g.Tables().Now())+1)
	return max(after-1, bounds.Min), err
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

// EntryIn returns the entry at a queue offset of the local replica.
func (g *Group) EntryIn(topic string, queue int32, offset store.QueueOffset) (store.Entry, error) {
	entries, err := g.Store().Entries(nil, topic, queue, offset, 1)
	if err != nil {
		return store.Entry{}, err
	}
	if len(entries) == 0 {
		return store.Entry{}, NotFound.Errorf("queue %d of %q has no message at offset %d", queue, topic, offset)
	}
	return entries[0], nil
}

// RecordIn returns the record there, for Reading.
func (g *Group) RecordIn(ctx context.Context, topic string, queue int32, offset store.QueueOffset) (record.Record, Grant, error) {
	entry, err := g.EntryIn(topic, queue, offset)
	if err != nil {
		return nil, Grant{}, err
	}
	return g.RecordOf(ctx, topic, queue, Selected{offset, entry})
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

// QueueStatus is a queue's bounds and the store time of its last message, or 0.
type QueueStatus struct {
	store.Bounds
	LastStoreTime int64
}

// TopicStatus returns the status of each of a topic's queues.
func (g *Group) TopicStatus(ctx context.Context, name string) ([]QueueStatus, error) {
	if err := g.RefreshQueues(ctx); err != nil {
		return nil, err
	}
	topic, err := g.Topic(ctx, name)
	if routed, listed := g.RoutedTopic(name); listed { // tools ask about every topic in the list, the template too
		topic, err = routed, nil
	}
	if err != nil {
		return nil, err
	}
	queues := make([]QueueStatus, topic.Queues())
	for id := range topic.Queues() {
		status := &queues[id]
		if status.Bounds = g.Store().Bounds(name, id); status.Dispatched > status.Min {
			if status.LastStoreTime, err = g.StoreTimeIn(ctx, name, id, status.Dispatched-1); err != nil {
				return nil, err
			}
		}
	}
	return queues, nil
}
