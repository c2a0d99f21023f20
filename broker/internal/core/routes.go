package core

import (
	"context"
	"strings"
	"time"

	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
)

const (
	// routeTimeout bounds the wait for a group that is electing, after which a route uses what this
	// node knows. A client that got no route would keep a worse one for another 30 s.
	routeTimeout = 1500 * time.Millisecond
	// propagationTime is how long after a topic changed in one group the others are expected to follow.
	propagationTime = time.Second
	propagationPoll = 5 * time.Millisecond
	// changesKept bounds the topics whose last change is remembered.
	changesKept = 16_384
)

// TopicInGroup is a topic's settings in one group.
type TopicInGroup struct {
	Group *Group
	Topic fsm.Topic
}

// RefreshAll refreshes every group's replica, and gives up sooner than Refresh.
func (c *Core) RefreshAll(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, routeTimeout)
	defer cancel()
	return c.EachGroup(func(g *Group) error { return g.Refresh(ctx) })
}

// Route returns where a topic is. Clients keep the answer for 30 s, so for a topic that is being created
// or deleted, which no group does at the same instant as another, it waits a little for the rest.
//
// A consumer asks for its retry topic before the heartbeat that creates it. With expected, it is told
// where that will be.
func (c *Core) Route(ctx context.Context, name string, expected bool) ([]TopicInGroup, error) {
	if err := CheckTopicName(name); err != nil {
		return nil, NoTopic.Errorf("%w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, routeTimeout)
	defer cancel()
	before := len(c.groupsWith(name, nil))
	stale := c.RefreshAll(ctx)
	places := c.groupsWith(name, nil)
	if len(places) != before { // a change can be seen just before it is reported
		c.topicChanges.Add(name, time.Now())
	}
	if retries, ok := c.expectedRetryTopic(name, expected); ok && (expected || len(places) > 0) {
		if len(places) > 0 {
			c.OfferTopic(retries) // a group may have been without a leader when the others got it
			c.awaitPropagation(ctx, name)
		}
		return c.groupsWith(name, &retries), nil
	}
	c.awaitPropagation(ctx, name)
	switch places = c.groupsWith(name, nil); {
	case len(places) > 0:
		return places, nil
	case stale != nil:
		return nil, stale
	}
	return nil, NoTopic.Errorf("topic %q does not exist; create it first", name)
}

// groupsWith reads the local replicas. A group that lacks the topic is listed as having missing, unless that is nil.
func (c *Core) groupsWith(name string, missing *fsm.Topic) (places []TopicInGroup) {
	for _, g := range c.Groups() {
		if topic, ok := g.RoutedTopic(name); ok {
			places = append(places, TopicInGroup{g, topic})
		} else if missing != nil {
			places = append(places, TopicInGroup{g, *missing})
		}
	}
	return places
}

// RoutedTopic returns a topic's settings from the local replica, or those of the template.
func (g *Group) RoutedTopic(name string) (fsm.Topic, bool) {
	if name == protocol.AutoCreateTopic {
		return g.Core.Template()
	}
	return g.Tables().Topic(name)
}

// awaitPropagation waits while a topic that has just changed is in some groups and not in others. It may be meant so.
func (c *Core) awaitPropagation(ctx context.Context, name string) {
	for ctx.Err() == nil {
		changed, _ := c.topicChanges.Peek(name)
		if holders := len(c.groupsWith(name, nil)); holders == 0 || holders == len(c.Groups()) || time.Since(changed) > propagationTime {
			return
		}
		time.Sleep(propagationPoll)
	}
}

// expectedRetryTopic returns the retry topic of that name if its consumer group exists, or with expected may come to.
func (c *Core) expectedRetryTopic(name string, expected bool) (fsm.Topic, bool) {
	owner, ok := strings.CutPrefix(name, protocol.RetryTopicPrefix)
	if !ok {
		return fsm.Topic{}, false
	}
	consumerGroup, exists := c.Metadata.Tables().ConsumerGroup(owner)
	if !exists && expected && c.Settings().AutoCreateGroups && CheckGroupName(owner) == nil {
		consumerGroup = NewConsumerGroup(owner)
	}
	return NewTopic(name, consumerGroup.RetryQueues), consumerGroup.RetryQueues > 0
}
