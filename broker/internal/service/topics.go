package service

import (
	"fmt"
	"slices"

	"github.com/raftmq/raftmq/broker/internal/access"
	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/stats"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/settings"
	"github.com/raftmq/raftmq/store"
)

// Broker is a group as clients know it.
type Broker struct {
	Name string
	// Addresses are where the caller can reach it, best first and never none.
	Addresses []string
	// Topic has, in a route, the topic's settings there.
	Topic fsm.Topic
}

// unlessOpen waives a permission while routes are open, since some clients cannot sign their lookups.
func (c *Call) unlessOpen(needs permission) permission {
	return func(caller access.Caller) error {
		err := needs(caller)
		if err == nil || c.core.Settings().OpenRoutes {
			return nil
		}
		return fmt.Errorf("%w; if this client cannot sign lookups of routes and topics, open them with `raftmq config set %s true`", err, settings.OpenRoutes.Name)
	}
}

// Route is core.Core.Route, with addresses.
func (c *Call) Route(topic string, foresee bool) (brokers []Broker, _ error) {
	if err := c.authorize(c.unlessOpen(access.Caller.Known)); err != nil {
		return nil, err
	}
	places, err := c.core.Route(c.ctx, topic, foresee)
	for _, place := range places {
		brokers = append(brokers, Broker{place.Broker.Name(), c.routes.Addresses(place.Broker, c.session.Listener), place.Topic})
	}
	return brokers, err
}

// Place is a topic's settings in one group.
type Place struct {
	Group Group
	Topic fsm.Topic
}

// Locate is core.Core.Locate.
func (c *Call) Locate(topic string) (places []Place, _ error) {
	if err := c.Authenticate(); err != nil {
		return nil, err
	}
	found, _, err := c.core.Locate(c.ctx, topic)
	for _, place := range found {
		places = append(places, Place{Group{place.Broker}, place.Topic})
	}
	return places, err
}

// Brokers returns all of the cluster's.
func (c *Call) Brokers() (brokers []Broker, _ error) {
	if err := c.Authenticate(); err != nil {
		return nil, err
	}
	for _, g := range c.core.Brokers() {
		brokers = append(brokers, Broker{Name: g.Name(), Addresses: c.routes.Addresses(g, c.session.Listener)})
	}
	return brokers, nil
}

// MayListTopics refuses a caller whom TopicNames would, so that they need not wait for memory.
func (c *Call) MayListTopics() error { return c.authorize(c.unlessOpen(access.Caller.MayAdminister)) }

// TopicNames returns the topics that are wanted in some group, sorted. The template counts as one.
func (c *Call) TopicNames(wanted func(topic fsm.Topic, system bool) bool) ([]string, error) {
	if err := c.MayListTopics(); err != nil {
		return nil, err
	}
	err, names := c.core.RefreshPlaces(c.ctx), []string{}
	if template, ok := c.core.Template(); ok && wanted(template, true) {
		names = append(names, template.Name)
	}
	for _, name := range c.core.TopicNames() {
		if slices.ContainsFunc(c.core.Places(name), func(p core.Place) bool { return wanted(p.Topic, p.Broker.IsSystemTopic(name)) }) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, err
}

// toInspect admits either right, or any administrator, to operations that show only settings and offsets.
func toInspect(topic string) permission {
	return func(caller access.Caller) error {
		if caller.User.Admin || caller.MayUseTopic(topic, fsm.Publish) == nil {
			return nil
		}
		return caller.MayUseTopic(topic, fsm.Subscribe)
	}
}

// Topic returns the settings of a topic, or of the template.
func (c *Call) Topic(name string) (fsm.Topic, error) {
	if err := c.authorize(toInspect(name)); err != nil {
		return fsm.Topic{}, err
	}
	if template, ok := c.core.Template(); ok && name == template.Name {
		return template, nil
	}
	return c.group.CurrentTopic(c.ctx, name)
}

// TopicStatus returns the bounds and the last store time of each of a topic's queues, and how many messages it stores a second.
func (c *Call) TopicStatus(name string) (queues []protocol.QueueStats, rate float64, _ error) {
	if err := c.authorizeFresh(toInspect(name)); err != nil {
		return nil, 0, err
	}
	topic, err := c.group.Topic(c.ctx, name)
	if routed, listed := c.group.RoutedTopic(name); listed { // tools ask about every topic in the list, the template too
		topic, err = routed, nil
	}
	for id := int32(0); id < topic.Queues() && err == nil; id++ {
		bounds := c.group.Store().Bounds(name, id)
		queue := protocol.QueueStats{MinOffset: int64(bounds.Min), MaxOffset: int64(bounds.Max)}
		if bounds.Dispatched > bounds.Min {
			queue.LastUpdate, err = c.group.StoreTimeIn(c.ctx, name, id, bounds.Dispatched-1)
		}
		queues = append(queues, queue)
	}
	return queues, c.stats.Rise(c.group, stats.Key{Figure: stats.Stored, Topic: name}, stats.Minute).PerSecond, err
}

// QueueStart returns a queue's first offset.
func (c *Call) QueueStart(topic string, queue int32) (store.QueueOffset, error) {
	bounds, err := c.queueBounds(topic, queue)
	if err == nil {
		c.group.NoteSeek(c.ctx, topic, queue)
	}
	return bounds.Min, err
}

// FirstStoreTime returns -1 for an empty queue.
func (c *Call) FirstStoreTime(topic string, queue int32) (int64, error) {
	bounds, err := c.queueBounds(topic, queue)
	if err != nil || bounds.Min == bounds.Max {
		return -1, err
	}
	return c.group.StoreTimeIn(c.ctx, topic, queue, bounds.Min)
}

func (c *Call) queueBounds(topic string, queue int32) (store.Bounds, error) {
	if err := c.authorize(toInspect(topic)); err != nil {
		return store.Bounds{}, err
	}
	return c.group.QueueBounds(c.ctx, topic, queue)
}

// QueueEnd is core.Group.QueueEnd.
func (c *Call) QueueEnd(topic string, queue int32) (store.QueueOffset, error) {
	if err := c.authorize(toInspect(topic)); err != nil {
		return 0, err
	}
	return c.group.QueueEnd(c.ctx, topic, queue)
}

// OffsetAt returns the first offset stored at or after a time, or else the queue's end. With upper
// it returns the last offset stored at or before that time, or else the queue's start.
func (c *Call) OffsetAt(topic string, queue int32, time int64, upper bool) (store.QueueOffset, error) {
	bounds, err := c.queueBounds(topic, queue)
	offset := bounds.Min
	switch {
	case err != nil || bounds.Min == bounds.Max:
	case upper:
		offset, err = c.group.FirstSince(c.ctx, topic, queue, min(time, c.group.Tables().Now())+1)
		offset = max(offset-1, bounds.Min)
	default:
		offset, err = c.group.FirstSince(c.ctx, topic, queue, time)
	}
	if err == nil {
		c.group.NoteSeek(c.ctx, topic, queue)
	}
	return offset, err
}
