package core

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/loop"
	"github.com/raftmq/raftmq/internal/protocol"
)

// Limits of one heartbeat.
const (
	maxHeartbeatGroups        = 4096
	maxHeartbeatSubscriptions = 16_384
	// maxProducerGroupBytes is wider than a consumer group's limit, as no topic is named after it.
	maxProducerGroupBytes = 255
)

// Heartbeat is a client's statement of the groups that it belongs to.
type Heartbeat struct {
	Client     string
	Connection fsm.Connection
	// Listener is the node's address that the connection was made to, or whatever else a process has one connection to.
	Listener string
	// Broker is the group whose port it came to, if any.
	Broker    *Broker
	Producers []string
	Consumers map[string]fsm.Consumption
}

// Heartbeat registers a client on this node, and creates its consumer groups with their retry topics.
// A group that is refused does not keep the others out.
func (c *Core) Heartbeat(ctx context.Context, session Session, beat *Heartbeat) error {
	if err := beat.check(); err != nil {
		return err
	}
	var joins []*fsm.Join
	var consumerGroups []fsm.ConsumerGroup
	var errs []error
	join := func(clientGroup fsm.ClientGroup, consumption fsm.Consumption) {
		registration := fsm.Registration{ClientGroup: clientGroup, Client: beat.Client, Node: c.NodeName}
		joins = append(joins, &fsm.Join{Registration: registration, Connection: beat.Connection, Consumption: consumption})
	}
	for _, name := range beat.Producers {
		if err := CheckProducerGroupName(name); err != nil {
			errs = append(errs, err)
			continue
		}
		join(fsm.ClientGroup{Name: name, Producer: true}, fsm.Consumption{})
	}
	for name, consumption := range beat.Consumers {
		consumerGroup, err := c.admitConsumer(ctx, name, consumption)
		if err != nil {
			errs = append(errs, err)
			continue
		}
		join(fsm.ClientGroup{Name: name}, consumption)
		consumerGroups = append(consumerGroups, consumerGroup)
	}
	errs = append(errs, c.noteSubscriptions(ctx, beat.Client, joins))
	// The topics come first, so that the rebalance that a join causes finds their routes. A group
	// that cannot take them now gets them at the next heartbeat.
	loop.Parallel(consumerGroups, func(_ int, consumerGroup fsm.ConsumerGroup) error {
		subscribed := slices.Collect(maps.Keys(beat.Consumers[consumerGroup.Name].Subscriptions))
		brokers := c.Around(subscribed...)
		if len(subscribed) == 0 && beat.Broker != nil { // it chooses its own queues
			brokers = append(slices.Clip(brokers), beat.Broker)
		}
		return c.ensureRetryTopic(ctx, consumerGroup, brokers)
	})
	return errors.Join(append(errs, c.register(ctx, session, origin{beat.Connection.Host(), beat.Listener}, joins))...)
}

func (b *Heartbeat) check() error {
	subscriptions := 0
	for _, consumption := range b.Consumers {
		subscriptions += len(consumption.Subscriptions)
	}
	if len(b.Producers)+len(b.Consumers) > maxHeartbeatGroups || subscriptions > maxHeartbeatSubscriptions {
		return Invalid.Errorf("a heartbeat takes at most %d groups and %d subscriptions; spread them over more clients",
			maxHeartbeatGroups, maxHeartbeatSubscriptions)
	}
	return CheckClientID(b.Client)
}

func (c *Core) admitConsumer(ctx context.Context, name string, consumption fsm.Consumption) (fsm.ConsumerGroup, error) {
	for topic, subscription := range consumption.Subscriptions {
		// A client that is assigned queues to pull adds %RETRY%<group>_<topic>, which may be overlong.
		if err := CheckTopicName(strings.TrimPrefix(topic, protocol.RetryTopicPrefix+name+"_")); err != nil {
			return fsm.ConsumerGroup{}, err
		}
		if _, err := c.Filter(subscription); err != nil {
			return fsm.ConsumerGroup{}, err
		}
	}
	return c.ConsumerGroup(ctx, name)
}

// Consumers returns the members of a consumer group, the same on every node.
func (c *Core) Consumers(ctx context.Context, consumerGroup string) ([]fsm.Member, error) {
	if err := CheckGroupName(consumerGroup); err != nil {
		return nil, err
	}
	if err := c.Metadata.Refresh(ctx); err != nil {
		return nil, err
	}
	return c.Metadata.Tables().Members(fsm.ClientGroup{Name: consumerGroup}), nil
}
