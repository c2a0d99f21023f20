package core

import (
	"cmp"
	"context"
	"hash/fnv"
	"math/rand/v2"
	"slices"

	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
)

// Locate is Route for a client whose requests name no queue, and so loses nothing by an answer that is a
// moment old. A topic that the first send would create is where it would be, and does not exist.
func (c *Core) Locate(ctx context.Context, name string) (places []TopicInGroup, exists bool, err error) {
	if places = c.groupsWith(name, nil); len(places) == len(c.Groups()) {
		return places, true, nil
	}
	places, err = c.Route(ctx, name, false)
	if topic := NewTopic(name, c.DefaultQueues()); KindOf(err) == NoTopic && c.Settings().AutoCreateTopics && CheckTopic(topic) == nil {
		return c.groupsWith(name, &topic), false, nil
	}
	return places, err == nil, err
}

// Pick gives a send its queue, and returns the queue's group. It creates the topic if that is allowed.
//
// Messages of one message group always get the same queue, whichever groups can take them now. Others go
// by their unique key, so that a repeated send meets the first in a topic's dedup window.
func (c *Core) Pick(ctx context.Context, send *Send) (*Group, error) {
	properties := send.Properties
	if len(send.Batch) > 0 {
		properties = send.Batch[0].Properties
	}
	messageGroup := properties.Get(record.PropMessageGroup)
	places, err := c.placesToSend(ctx, send.Topic, messageGroup != "")
	if err != nil {
		return nil, err
	}
	var queues uint64
	for _, place := range places {
		queues += uint64(place.Topic.WriteQueues)
	}
	position := hashKey(cmp.Or(messageGroup, properties.Get(record.PropUniqueKey))) % max(queues, 1)
	for _, place := range places {
		if position < uint64(place.Topic.WriteQueues) {
			if place.Topic.Perm&protocol.PermWrite == 0 {
				break
			}
			send.QueueID = int32(position)
			return place.Group, nil
		}
		position -= uint64(place.Topic.WriteQueues)
	}
	return nil, Forbidden.Errorf("topic %q has no writable queue for the message; add 2 to its perm, and give it write queues", send.Topic)
}

// hashKey must never change, or an upgrade would move message groups to other queues.
func hashKey(key string) uint64 {
	if key == "" {
		return rand.Uint64()
	}
	hash := fnv.New64a()
	hash.Write([]byte(key))
	sum := hash.Sum64()
	return sum ^ sum>>32 // FNV's low bits depend only on the low bits of each byte
}

// placesToSend returns the groups that take a topic's messages now, or with all every group that has it.
func (c *Core) placesToSend(ctx context.Context, name string, all bool) ([]TopicInGroup, error) {
	places := c.groupsWith(name, nil)
	if len(places) == 0 {
		if err := c.createOnFirstSend(ctx, name); err != nil {
			return nil, err
		}
		places = c.groupsWith(name, nil)
	}
	if !all {
		return slices.DeleteFunc(places, func(p TopicInGroup) bool { return p.Topic.Perm&protocol.PermWrite == 0 }), nil
	}
	if len(places) == len(c.Groups()) {
		return places, nil
	}
	// Every node must count the same queues, so a replica that lacks the topic must be current.
	c.awaitPropagation(ctx, name)
	err := c.EachGroup(func(g *Group) error {
		if _, has := g.Tables().Topic(name); has {
			return nil
		}
		return g.Refresh(ctx)
	})
	return c.groupsWith(name, nil), err
}

// createOnFirstSend goes on after its request has ended, so that the topic does not stay in only some groups.
func (c *Core) createOnFirstSend(ctx context.Context, name string) error {
	places, exists, err := c.Locate(ctx, name)
	if exists || err != nil {
		return err
	}
	if err := c.CheckSpace(); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	return c.EachGroup(func(g *Group) error {
		return c.Insist(ctx, func() error { return cmp.Or(g.EnsureTopic(places[0].Topic), g.Refresh(ctx)) })
	})
}
