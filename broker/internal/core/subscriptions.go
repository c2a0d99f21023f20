package core

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/raftmq/raftmq/broker/internal/filter"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
)

// subscriptionPoll is how often a held pull looks for its member's heartbeat.
const subscriptionPoll = 100 * time.Millisecond

// cachedFilters is how many compiled filters a node keeps, as every pull needs one.
const cachedFilters = 256

// Filter compiles a subscription.
func (c *Core) Filter(subscription fsm.Subscription) (*filter.Filter, error) {
	subscription.Version = 0
	if match, ok := c.filters.Get(subscription); ok {
		return match, nil
	}
	// The strings may be parts of a much larger header.
	subscription.Kind, subscription.Expression = strings.Clone(subscription.Kind), strings.Clone(subscription.Expression)
	match, err := filter.Compile(subscription.Kind, subscription.Expression)
	if err != nil {
		return nil, BadFilter.Errorf("%w", err)
	}
	c.filters.Add(subscription, match)
	return match, nil
}

// MemberFilter compiles the filter that a request carries. If it comes from a member, the filter has
// the other members' with it.
func (c *Core) MemberFilter(session Session, q fsm.ConsumerGroupQueue, own fsm.Subscription) (*filter.Filter, error) {
	return c.withOtherFilters(c.subscribers(session, q.ConsumerGroup), q, own)
}

// Declared returns the filter on a topic that this node knows from a member's heartbeats, or else a zero one.
func (c *Core) Declared(session Session, q fsm.ConsumerGroupQueue) (subscription fsm.Subscription) {
	if own := c.subscribers(session, q.ConsumerGroup).Own; own != nil {
		subscription = own.Subscriptions[q.Topic]
	}
	return subscription
}

func (c *Core) subscribers(session Session, consumerGroup string) fsm.Subscribers {
	return c.Metadata.Tables().Subscribers(c.registrations.of(session, fsm.ClientGroup{Name: consumerGroup}))
}

func (c *Core) withOtherFilters(members fsm.Subscribers, q fsm.ConsumerGroupQueue, own fsm.Subscription) (*filter.Filter, error) {
	match, err := c.Filter(own)
	registered := members.Own != nil
	returning := !registered && c.filterJustLeft(members)
	if err != nil || len(members.Distinct) < 2 && !returning || registered && members.Own.Broadcasts() || q.Topic == protocol.DeadLetterPrefix+q.ConsumerGroup {
		return match, err
	}
	// A pull consumer heartbeats "*", whatever it then asks for.
	declared := match
	if registered {
		declared = cmp.Or(c.filterOn(*members.Own, q.Topic), match)
	}
	filters := c.Filters(members.Distinct, q.Topic)
	others := slices.DeleteFunc(slices.Clone(filters), declared.Same)
	if !registered && !returning && len(others) == len(filters) { // a tool that looks in
		return match, nil
	}
	return match.WithOthers(others), nil
}

// filterJustLeft reports whether a set of subscriptions has ended so lately that a session without a registration may be its
// member, who lost a connection and has yet to heartbeat on the new one.
func (c *Core) filterJustLeft(members fsm.Subscribers) bool {
	return c.Clock.Now().Sub(time.UnixMilli(members.SetEnded)).Abs() < registrationGrace
}

// filterOn returns nil for a topic that is not subscribed to. A heartbeat's filters are known to compile.
func (c *Core) filterOn(how fsm.Consumption, topic string) (match *filter.Filter) {
	if subscription, ok := how.Subscriptions[topic]; ok {
		match, _ = c.Filter(subscription)
	}
	return match
}

// Filters returns each different filter on a topic among the members that share its queues.
func (c *Core) Filters(distinct []fsm.Consumption, topic string) (filters []*filter.Filter) {
	for _, how := range distinct {
		if match := c.filterOn(how, topic); match != nil && !how.Broadcasts() && !slices.ContainsFunc(filters, match.Same) {
			filters = append(filters, match)
		}
	}
	return filters
}

// awaitFilter returns the filter that the heartbeats of a pull's member gave. A pull that may be held
// waits for one: a client that is refused does not heartbeat any sooner.
func (c *Core) awaitFilter(ctx context.Context, consumerGroup fsm.ConsumerGroup, pull *Pull) (*filter.Filter, error) {
	for refreshed := false; ; refreshed = true {
		members := c.subscribers(pull.Session, consumerGroup.Name)
		subscription, err := c.subscription(consumerGroup, members, pull)
		switch kind := KindOf(err); {
		case err == nil:
			return c.withOtherFilters(members, pull.ConsumerGroupQueue, subscription)
		case !refreshed:
			err = c.Metadata.Refresh(ctx)
		case (kind == NoSubscription || kind == StaleSubscription) && !pull.Hold.Over():
			err = c.Wait(ctx, pull.ConsumerGroup, HoldFor(subscriptionPoll, pull.Hold.OnWait))
		}
		if err != nil {
			return nil, err
		}
	}
}

func (c *Core) subscription(consumerGroup fsm.ConsumerGroup, members fsm.Subscribers, pull *Pull) (fsm.Subscription, error) {
	own := members.Own
	if own == nil {
		own = c.commonConsumption(members, pull)
	}
	subscription, ok := own.Subscriptions[pull.Topic]
	switch {
	case own.Broadcasts() && !consumerGroup.MayBroadcast:
		return subscription, Forbidden.Errorf("consumer group %q may not broadcast; set its consumeBroadcastEnable", consumerGroup.Name)
	case !ok:
		return subscription, NoSubscription.Errorf("no heartbeat has given this member's subscription to topic %q in group %q; send one on this connection", pull.Topic, consumerGroup.Name)
	case cmp.Or(members.Version, subscription.Version) < pull.SubscriptionVersion:
		return subscription, StaleSubscription.Errorf("this member of group %q has an older subscription to %q than its pull; send a heartbeat", consumerGroup.Name, pull.Topic)
	}
	return subscription, nil
}

// commonConsumption returns how a member consumes a topic, if they all do so alike. A client that has just
// reconnected pulls for up to 30 s before it heartbeats, and a pull does not say whose it is.
func (c *Core) commonConsumption(members fsm.Subscribers, pull *Pull) *fsm.Consumption {
	only, topic := &fsm.Consumption{}, pull.Topic
	if formerMember := 0 < pull.SubscriptionVersion && pull.SubscriptionVersion < members.Earliest; formerMember || c.filterJustLeft(members) {
		return only
	}
	var first *filter.Filter
	for i, how := range members.Distinct {
		switch match := c.filterOn(how, topic); {
		case match == nil:
		case first != nil && !first.Same(match):
			return &fsm.Consumption{}
		case first == nil || how.Subscriptions[topic].Version > only.Subscriptions[topic].Version:
			first, only = match, &members.Distinct[i]
		}
	}
	return only
}

// warnOfDisagreement tells the operator of a member that joins with other topics or filters than the rest.
func (c *Core) warnOfDisagreement(join *fsm.Join) {
	members := c.Metadata.Tables().Subscribers(join.Registration)
	for i, how := range members.Distinct {
		if topic, differs := c.differingTopic(how, join.Consumption); differs && &members.Distinct[i] != members.Own && !how.Broadcasts() {
			c.Logger.Warn("members of a consumer group subscribe differently; `raftmq group describe` says what follows from that",
				"consumer_group", join.Registration.ClientGroup.Name, "topic", topic, "client", join.Registration.Client)
			return
		}
	}
}

func (c *Core) differingTopic(a, b fsm.Consumption) (string, bool) {
	for _, side := range [...]fsm.Consumption{a, b} {
		for topic := range side.Subscriptions {
			inA, inB := c.filterOn(a, topic), c.filterOn(b, topic)
			if (inA == nil || inB == nil || !inA.Same(inB)) && !IsRetryTopic(topic) {
				return topic, true
			}
		}
	}
	return "", false
}
