package core

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
)

// MaxDefaultGroups is how many groups a topic takes unless it is asked to take others.
const MaxDefaultGroups = 8

// isSmall reports whether a topic takes every group by default.
func (c *Core) isSmall() bool { return len(c.Brokers()) <= MaxDefaultGroups || !c.hasDirectory() }

// Around returns the groups that may have to do with some topics: all in a small cluster, and else theirs.
func (c *Core) Around(topics ...string) (brokers []*Broker) {
	if c.isSmall() {
		return c.Brokers()
	}
	for _, name := range topics {
		brokers = append(brokers, BrokersOf(c.Places(name))...)
	}
	return Union(brokers)
}

// loads returns each group's share of the cluster's topics and of its bytes, added up. One whose nodes are all down comes last.
func (c *Core) loads() map[*Broker]float64 {
	notes, topics, bytes := map[*Broker]fsm.GroupNote{}, 1, c.Metadata.Roster().SegmentBytes*int64(len(c.Brokers()))
	for _, b := range c.Brokers() {
		note := c.Metadata.Tables().GroupNote(b.index)
		notes[b], topics, bytes = note, topics+note.Topics, bytes+note.Bytes
	}
	loads := map[*Broker]float64{}
	for b, note := range notes {
		if loads[b] = float64(note.Topics)/float64(topics) + float64(note.Bytes)/float64(bytes); len(b.Relays()) == 0 {
			loads[b] += 2
		}
	}
	return loads
}

// DefaultGroups returns those that a new topic takes: the least loaded ones.
func (c *Core) DefaultGroups() []*Broker { return c.FillToDefault(nil) }

// FillToDefault adds the least loaded groups to some, until they are as many as a new topic takes.
func (c *Core) FillToDefault(brokers []*Broker) []*Broker {
	if c.isSmall() {
		return c.Brokers()
	}
	loads := c.loads()
	for _, b := range slices.SortedStableFunc(slices.Values(c.Brokers()), func(a, b *Broker) int { return cmp.Compare(loads[a], loads[b]) }) {
		if len(brokers) < MaxDefaultGroups {
			brokers = Union(brokers, []*Broker{b})
		}
	}
	return brokers
}

// templateSets divides the groups into fixed sets. A Remoting producer creates a topic by sending to each group of
// the template's route, so that route is one set, and a send to any of its groups places the topic on just those.
func (c *Core) templateSets() (sets [][]*Broker) {
	brokers, count := c.Brokers(), 1
	if !c.isSmall() {
		count = (len(brokers) + MaxDefaultGroups - 1) / MaxDefaultGroups
	}
	for i := range count {
		sets = append(sets, brokers[i*len(brokers)/count:(i+1)*len(brokers)/count])
	}
	return sets
}

func (b *Broker) templateSet() []*Broker {
	for _, set := range b.Core.templateSets() {
		if slices.Contains(set, b) {
			return set
		}
	}
	return []*Broker{b} // it has just been retired
}

// templateGroups returns the set that is least loaded.
func (c *Core) templateGroups() []*Broker {
	if c.isSmall() {
		return c.Brokers()
	}
	loads := c.loads()
	mean := func(set []*Broker) (load float64) {
		for _, b := range set {
			load += loads[b] / float64(len(set))
		}
		return load
	}
	return slices.MinFunc(c.templateSets(), func(a, b []*Broker) int { return cmp.Compare(mean(a), mean(b)) })
}

// submitTopic has some groups create a topic, without blocking. It calls done once that is sure to happen.
func (c *Core) submitTopic(command fsm.PlaceTopic, brokers []*Broker, done func(error)) {
	if !command.Asked {
		command.Topic = c.withLongestRetention(command.Topic)
	}
	if c.hasDirectory() {
		for _, b := range brokers {
			command.Groups = append(command.Groups, b.index)
		}
		c.Metadata.Submit(&command, nil, done)
		return
	}
	var failure atomic.Pointer[error]
	var left atomic.Int32
	left.Store(int32(len(brokers)) + 1)
	finish := func(err error) {
		if err != nil {
			failure.Store(&err)
		}
		if left.Add(-1) == 0 {
			done(*cmp.Or(failure.Load(), new(error)))
		}
	}
	for _, b := range brokers {
		if g := b.Local(); g == nil { // the upgrade has just ended, or the group is new
			finish(c.unreachable(b, nil))
		} else {
			g.Submit(&fsm.PutTopic{Topic: command.Topic, IfAbsent: !command.Asked}, nil, finish)
		}
	}
	finish(nil)
}

// PlaceTopic has some groups create a topic, and returns once they have. If it fails after all, a group that
// has no leader now may yet create it.
func (c *Core) PlaceTopic(ctx context.Context, command fsm.PlaceTopic, brokers []*Broker) error {
	if err := c.checkRetention(command.Topic); err != nil {
		return err
	}
	outcome := make(chan error, 1)
	c.submitTopic(command, brokers, func(err error) { outcome <- err })
	if err := <-outcome; errors.Is(err, fsm.ErrTopicExists) {
		return Conflict.Errorf("topic %q exists already; update it instead", command.Topic.Name)
	} else if err != nil {
		return err
	}
	return c.awaitCreated(ctx, command.Topic.Name)
}

// awaitCreated returns once no group has yet to create a topic, and this node's own have it here.
func (c *Core) awaitCreated(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	if err := c.RefreshPlaces(ctx); err != nil {
		return err
	}
	for {
		changed := c.TopicChange()
		places := c.Places(name)
		at := slices.IndexFunc(places, func(p Place) bool {
			if g := p.Broker.Local(); g != nil {
				_, has := g.Tables().Topic(name)
				return p.Pending || !has
			}
			return p.Pending
		})
		if at < 0 {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return Unavailable.Errorf("%s has yet to create topic %q, and does so once it has a leader: %w", places[at].Broker.name, name, unknownOutcomeError{ctx.Err()})
		}
	}
}

// lacking returns those of some groups that do not have a topic.
func (c *Core) lacking(name string, brokers []*Broker) []*Broker {
	places := c.Places(name)
	return slices.DeleteFunc(slices.Clone(brokers), func(b *Broker) bool {
		return slices.ContainsFunc(places, func(p Place) bool { return p.Broker == b })
	})
}

// extend gives one of the broker's own topics to those of some groups that lack it, without blocking.
func (c *Core) extend(topic fsm.Topic, brokers []*Broker, done func(error)) {
	if brokers = c.lacking(topic.Name, brokers); len(brokers) == 0 {
		done(nil)
		return
	}
	c.submitTopic(fsm.PlaceTopic{Topic: topic, Extend: true}, brokers, done)
}

// ensureRetryTopic gives a consumer group its retry topic wherever it may read: in some groups, and where it is already.
// Tools find a consumer group's brokers by that route, so it is somewhere even if they are nowhere.
func (c *Core) ensureRetryTopic(ctx context.Context, consumerGroup fsm.ConsumerGroup, brokers []*Broker) error {
	retries := NewTopic(protocol.RetryTopicPrefix+consumerGroup.Name, consumerGroup.RetryQueues)
	if retries.Queues() == 0 {
		return nil
	}
	if brokers = Union(brokers, c.Around(retries.Name)); len(brokers) == 0 {
		brokers = c.DefaultGroups()[:1]
	}
	if brokers = c.lacking(retries.Name, brokers); len(brokers) == 0 {
		return nil
	}
	return c.PlaceTopic(ctx, fsm.PlaceTopic{Topic: retries, Extend: true}, brokers)
}

// OfferTopic submits a topic for retries, dead letters or transactions that were given up, without blocking. A command
// that is submitted next finds it, or else is refused for want of it. The groups that may come to need it get it too.
func (g *Group) OfferTopic(topic fsm.Topic) {
	c := g.Core
	owner := strings.TrimPrefix(strings.TrimPrefix(topic.Name, protocol.DeadLetterPrefix), protocol.RetryTopicPrefix)
	c.extend(topic, Union(c.Around(protocol.RetryTopicPrefix+owner), []*Broker{g.Broker}), func(error) {})
	if _, exists := g.Tables().Topic(topic.Name); !exists {
		g.Submit(&fsm.PutTopic{Topic: c.withLongestRetention(topic), IfAbsent: true}, nil, func(error) {})
	}
}

// createOnSend submits a topic ahead of the send that asked for it, and places it on the rest of the group's
// set. It returns a done that waits for them, so that the topic's first route is whole.
func (g *Group) createOnSend(topic fsm.Topic, done func(*Receipt, error)) func(*Receipt, error) {
	c, placed := g.Core, make(chan error, 1)
	c.submitTopic(fsm.PlaceTopic{Topic: topic}, g.Broker.templateSet(), func(err error) { placed <- err })
	g.Submit(&fsm.PutTopic{Topic: topic, IfAbsent: true}, nil, func(error) {}) // if this fails, so does the send
	return func(receipt *Receipt, err error) {
		go func() {
			if <-placed == nil && c.hasDirectory() { // a group that fails is left out of the first routes
				ctx, cancel := context.WithTimeout(context.Background(), propagationTime)
				defer cancel()
				_ = c.awaitCreated(ctx, topic.Name)
			}
			done(receipt, err)
		}()
	}
}

// AwaitListed returns once routes show some topics as this node's replica has them.
func (g *Group) AwaitListed(ctx context.Context, names ...string) error {
	c := g.Core
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	if err := g.Refresh(ctx); err != nil || !c.hasDirectory() {
		return err
	}
	if err := c.Metadata.Refresh(ctx); err != nil {
		return unknownOutcomeError{err}
	}
	for {
		changed := c.TopicChange()
		if create, list := c.Metadata.Tables().PlanListing(fsm.Leadership{Group: g.Index()}, g.Tables(), names); create == nil && list == nil {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return Unavailable.Errorf("the routes of topic %q have yet to follow %s: %w", names[0], g.Name(), unknownOutcomeError{ctx.Err()})
		}
	}
}
