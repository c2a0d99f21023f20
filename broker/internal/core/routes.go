package core

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
)

const (
	// routeTimeout bounds the wait for a log that is electing, after which a route uses what this
	// node knows. A client that got no route would keep a worse one for another 30 s.
	routeTimeout = 1500 * time.Millisecond
	// propagationTime is how long after a topic changed in one group the others are expected to follow.
	propagationTime = time.Second
	// changesKept bounds the topics whose last change is remembered.
	changesKept = 16_384
)

// Place is a topic in one group.
type Place struct {
	Broker *Broker
	Topic  fsm.Topic
	// Pending says that the group has yet to create it. Asked says that an administrator created the topic, and Chosen that one named its groups.
	Pending, Asked, Chosen bool
}

// BrokersOf returns the groups of some places.
func BrokersOf(places []Place) (brokers []*Broker) {
	for _, place := range places {
		brokers = append(brokers, place.Broker)
	}
	return brokers
}

func isPending(place Place) bool { return place.Pending }

// topicChange is when this node last saw a topic change, in any group.
type topicChange struct {
	at time.Time
	// piecemeal says that one group gained or lost it by itself, so others may be about to.
	piecemeal bool
}

func (c *Core) noteTopicChange(name string, piecemeal bool) {
	c.topicChanges.Add(name, topicChange{time.Now(), piecemeal})
	c.topicChanged.Fire()
}

func (c *Core) watchDirectory() {
	c.Metadata.Watch(func(event fsm.Event) {
		switch event := event.(type) {
		case fsm.ListingChanged:
			c.noteTopicChange(event.Topic, event.Piecemeal)
		case fsm.Restored:
			c.topicChanged.Fire()
		}
	})
}

// TopicChange returns a channel that closes when any topic may have changed.
func (c *Core) TopicChange() <-chan struct{} { return c.topicChanged.Next() }

// hasDirectory reports whether the metadata lists the topics. Until it does, this node holds every group, and reads those.
func (c *Core) hasDirectory() bool { return c.directory.Load().listed }

// RefreshPlaces brings Brokers, Places and TopicNames up to date, and the metadata with them. It gives up sooner than Refresh.
func (c *Core) RefreshPlaces(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, routeTimeout)
	defer cancel()
	if !c.hasDirectory() {
		return Each(c.Groups(), func(g *Group) error { return g.Refresh(ctx) })
	}
	err := c.Metadata.Refresh(ctx)
	for err == nil && len(c.directory.Load().byIndex) < c.Metadata.Tables().GroupsEver() {
		if !c.Pause(ctx) {
			return Unavailable.Errorf("node %s has yet to take up a new group; try again", c.NodeName)
		}
	}
	return err
}

// Places returns where a topic is, in the order of the groups, as far as this node knows.
func (c *Core) Places(name string) (places []Place) {
	if !c.hasDirectory() {
		for _, g := range c.Groups() {
			if topic, ok := g.Tables().Topic(name); ok {
				places = append(places, Place{Broker: g.Broker, Topic: topic})
			}
		}
		return places
	}
	listings := c.Metadata.Tables().Listings(name)
	places = slices.Grow(places, len(listings))
	for _, listing := range listings {
		if b := c.BrokerAt(listing.Group); b != nil {
			places = append(places, Place{b, listing.Topic, listing.Pending, listing.Asked, listing.Chosen})
		}
	}
	return places
}

// TopicNames returns the topics that any group has, sorted.
func (c *Core) TopicNames() []string {
	if !c.hasDirectory() {
		return TopicNamesIn(c.Groups())
	}
	names := c.Metadata.Tables().ListedTopics()
	slices.Sort(names)
	return names
}

// TopicNamesIn returns the topics of some of this node's groups, sorted.
func TopicNamesIn(groups []*Group) (names []string) {
	for _, g := range groups {
		for _, topic := range g.Tables().Topics() {
			names = append(names, topic.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Route returns where a topic is. Clients keep the answer for 30 s, so for a topic that is being created
// or deleted, which no group does at the same instant as another, it waits a little for the rest.
//
// A consumer asks for its retry topic before the heartbeat that creates it. With expected, it is told
// where that will be, if that is known.
func (c *Core) Route(ctx context.Context, name string, expected bool) ([]Place, error) {
	if err := CheckTopicName(name); err != nil {
		return nil, NoTopic.Errorf("%w", err)
	}
	if template, ok := c.Template(); ok && name == template.Name {
		return placesIn(c.templateGroups(), template, nil), nil
	}
	ctx, cancel := context.WithTimeout(ctx, routeTimeout)
	defer cancel()
	before := len(c.Places(name))
	stale := c.RefreshPlaces(ctx)
	places := c.Places(name)
	if change, _ := c.topicChanges.Peek(name); len(places) != before && time.Since(change.at) > propagationTime { // a change can be seen just before it is reported
		c.noteTopicChange(name, !slices.ContainsFunc(places, isPending))
	}
	if retries, ok := c.expectedRetryTopic(name, expected); ok && c.isSmall() && (expected || len(places) > 0) {
		if len(places) > 0 {
			c.extend(retries, c.Brokers(), func(error) {}) // a group may be newer than the topic
			c.awaitPropagation(ctx, name)
		}
		return placesIn(c.Brokers(), retries, c.Places(name)), nil
	}
	c.awaitPropagation(ctx, name)
	switch places = c.Places(name); {
	case len(places) > 0:
		return places, nil
	case stale != nil:
		return nil, stale
	}
	return nil, NoTopic.Errorf("topic %q does not exist; create it first", name)
}

// placesIn returns a place in each of some groups: the one that exists, or else one with the topic given.
func placesIn(brokers []*Broker, topic fsm.Topic, existing []Place) (places []Place) {
	for _, b := range brokers {
		if at := slices.IndexFunc(existing, func(p Place) bool { return p.Broker == b }); at >= 0 {
			places = append(places, existing[at])
		} else {
			places = append(places, Place{Broker: b, Topic: topic})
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

// propagating returns how much longer a topic that has just changed may be on its way to or from some groups, or 0.
func (c *Core) propagating(name string, places []Place) time.Duration {
	pending := slices.ContainsFunc(places, isPending)
	if !pending && (len(places) == 0 || len(places) == len(c.Brokers())) {
		return 0
	}
	if change, _ := c.topicChanges.Peek(name); pending || change.piecemeal {
		return max(propagationTime-time.Since(change.at), 0)
	}
	return 0
}

func (c *Core) awaitPropagation(ctx context.Context, name string) {
	for ctx.Err() == nil {
		changed := c.TopicChange()
		left := c.propagating(name, c.Places(name))
		if left == 0 {
			return
		}
		awaitAny(time.After(left), []<-chan struct{}{changed, ctx.Done()})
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
