package service

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/raftmq/raftmq/broker/internal/assignment"
	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
)

// Heartbeat registers a client in those of its groups that the caller may join, and reports the others.
func (c *Call) Heartbeat(beat *core.Heartbeat) error {
	if err := c.Authenticate(); err != nil {
		return err
	}
	beat.Connection.Address, beat.Connection.User = c.session.Remote.String(), c.caller.User.Name
	beat.Listener = cmp.Or(beat.Listener, c.session.Local.String())
	denials := []error{c.mayProduceAs(beat.Client)}
	if denials[0] != nil {
		beat.Producers = nil
	}
	for _, name := range slices.Sorted(maps.Keys(beat.Consumers)) {
		err := c.caller.MayUseConsumerGroup(name)
		for topic := range beat.Consumers[name].Subscriptions {
			// A client that is assigned queues adds %RETRY%<group>_<topic>.
			err = cmp.Or(err, c.caller.MayUseTopic(strings.TrimPrefix(topic, protocol.RetryTopicPrefix+name+"_"), fsm.Subscribe))
		}
		if denials = append(denials, err); err != nil {
			delete(beat.Consumers, name)
		}
	}
	registrant := c.caller
	if registrant.Unchecked() {
		registrant = c.signedIn() // so that it keeps its registration should access control come on
	}
	c.session.registrant.Store(&registrant)
	beat.Broker = c.session.Group.broker
	return errors.Join(append(denials, c.core.Heartbeat(c.session.ctx, c.session, beat))...)
}

// mayProduceAs keeps one user from taking another's replies, which are addressed to a client id.
func (c *Call) mayProduceAs(client string) error {
	if user := c.caller.User.Name; user != "" && c.core.Metadata.Tables().ProducesAsOther(client, user) {
		return core.Forbidden.Errorf("another user's producer has the client id %.255q; give this one another instance name", client)
	}
	return nil
}

// ProducerGroups returns those that a client is registered in, by the local replica.
func (c *Call) ProducerGroups(client string) ([]string, error) {
	if err := c.Authenticate(); err != nil {
		return nil, err
	}
	if err := c.mayProduceAs(client); err != nil {
		return nil, err
	}
	return c.core.Metadata.Tables().ProducerGroups(client), nil
}

// Unregister takes a client out of a consumer group and a producer group, either of which may be empty.
func (c *Call) Unregister(client, consumerGroup, producerGroup string) error {
	err := c.Authenticate()
	if consumerGroup != "" {
		err = cmp.Or(err, c.authorize(toJoin(consumerGroup)))
	}
	if producerGroup != "" {
		err = cmp.Or(err, c.mayProduceAs(client))
	}
	if err != nil {
		return err
	}
	for _, clientGroup := range []fsm.ClientGroup{{Name: consumerGroup}, {Name: producerGroup, Producer: true}} {
		if clientGroup.Name != "" {
			err = errors.Join(err, c.core.Unregister(c.session, client, clientGroup))
		}
	}
	return err
}

// Consumers returns the members of a consumer group, the same on every node.
func (c *Call) Consumers(consumerGroup string) ([]fsm.Member, error) {
	if err := c.authorize(toJoin(consumerGroup)); err != nil {
		return nil, err
	}
	return c.core.Consumers(c.ctx, consumerGroup)
}

// ConsumerGroup returns the settings of one, which it creates if that is allowed, and core.Core.RetryDelays.
func (c *Call) ConsumerGroup(name string) (fsm.ConsumerGroup, []time.Duration, error) {
	if err := c.authorize(toJoin(name)); err != nil {
		return fsm.ConsumerGroup{}, nil, err
	}
	consumerGroup, err := c.core.ConsumerGroup(c.ctx, name)
	return consumerGroup, c.core.RetryDelays(consumerGroup), err
}

// Assign returns a member's share of a topic's queues.
func (c *Call) Assign(query assignment.Query) (assignment.Assignment, error) {
	if err := c.authorize(toConsume(query.ConsumerGroup, query.Topic)); err != nil {
		return assignment.Assignment{}, err
	}
	return assignment.Assign(c.ctx, c.core, query)
}

// CheckFilter refuses a subscription that does not parse.
func (c *Call) CheckFilter(subscription fsm.Subscription) error {
	err := c.Authenticate()
	if err == nil {
		_, err = c.core.Filter(subscription)
	}
	return err
}
