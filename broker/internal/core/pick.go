package core

import (
	"cmp"
	"context"
	"hash/fnv"
	"math/rand/v2"
	"slices"

	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
)

// Locate is Route for a client whose requests name no queue, and so loses nothing by an answer that is a
// moment old. A topic that the first send would create is where it would be, and does not exist.
func (c *Core) Locate(ctx context.Context, name string) (places []Place, exists bool, err error) {
	if places = c.Places(name); c.areWhole(name, places) {
		return places, true, nil
	}
	places, err = c.Route(ctx, name, false)
	if topic := NewTopic(name, c.DefaultQueues()); KindOf(err) == NoTopic && c.Settings().AutoCreateTopics && CheckTopic(topic) == nil {
		return placesIn(c.DefaultGroups(), topic, nil), false, nil
	}
	return places, err == nil, err
}

// areWhole reports whether a topic's places are surely all. The directory gains those of a new topic at once.
func (c *Core) areWhole(name string, places []Place) bool {
	return len(places) > 0 && (c.hasDirectory() || len(places) == len(c.Brokers())) && c.propagating(name, places) == 0
}

// Pick gives a send its queue, and returns the queue's group. It creates the topic if that is allowed.
//
// Messages of one message group always get the same queue, whichever groups can take them now. Others go
// by their unique key, so that a repeated send meets the first in a topic's dedup window.
func (c *Core) Pick(ctx context.Context, send *Send) (*Broker, error) {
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
			return place.Broker, nil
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

// placesToSend returns the groups that take a topic's messages now, or with all every group that is to keep it.
func (c *Core) placesToSend(ctx context.Context, name string, all bool) ([]Place, error) {
	places := c.Places(name)
	if len(places) == 0 {
		if err := c.createOnFirstSend(ctx, name); err != nil {
			return nil, err
		}
		places = c.Places(name)
	}
	if slices.ContainsFunc(places, isPending) || all && !c.areWhole(name, places) {
		c.awaitPropagation(ctx, name)
		if !c.hasDirectory() { // every node must count the same queues, so a replica that lacks the topic must be current
			if err := Each(c.lacking(name, c.Brokers()), func(b *Broker) error {
				_, err := c.basics.topic.In(ctx, b, name)
				return err
			}); err != nil {
				return nil, err
			}
		}
		places = c.Places(name)
	}
	places = slices.DeleteFunc(places, func(p Place) bool { return p.Topic.Leaving || !all && p.Topic.Perm&protocol.PermWrite == 0 })
	if !all {
		places = unlessAll(places, isPending)
		places = unlessAll(places, func(p Place) bool { return p.Topic.DedupWindow == 0 && (!p.Broker.Available() || p.Broker.full.Load()) })
	}
	return places, nil
}

// unlessAll removes the places that had better be avoided, if any other is left.
func unlessAll(places []Place, avoid func(Place) bool) []Place {
	if slices.ContainsFunc(places, func(p Place) bool { return !avoid(p) }) {
		return slices.DeleteFunc(places, avoid)
	}
	return places
}

// createOnFirstSend goes on after its request has ended, so that the topic does not stay in only some groups.
func (c *Core) createOnFirstSend(ctx context.Context, name string) error {
	places, exists, err := c.Locate(ctx, name)
	if exists || err != nil {
		return err
	}
	for _, place := range places {
		if g := place.Broker.Local(); g != nil {
			if err := g.CheckSpace(); err != nil {
				return err
			}
		}
	}
	ctx = context.WithoutCancel(ctx)
	return c.Insist(ctx, func() error { return c.PlaceTopic(ctx, fsm.PlaceTopic{Topic: places[0].Topic}, BrokersOf(places)) })
}
