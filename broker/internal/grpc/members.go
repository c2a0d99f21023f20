package grpc

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	pb "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
)

// maxSubscriptionBytes bounds the names and filters of one client's subscriptions.
const maxSubscriptionBytes = 1 << 20

// membership is what a client is registered as. It is replaced, never changed.
type membership struct {
	// producers are the producer groups of the topics that it sends to.
	producers []string
	consumers map[string]fsm.Consumption
}

// producerGroupOf names the producers of a topic, which have no group of their own. No Remoting client for Java can take the name.
func producerGroupOf(topic string) string { return "grpc:" + topic }

func (m *membership) subscribe(consumerGroup string, subscriptions map[string]fsm.Subscription) {
	m.consumers[consumerGroup] = fsm.Consumption{
		Type: protocol.Popping, Model: protocol.Clustering, From: protocol.ConsumeFroms[0], Subscriptions: subscriptions,
	}
}

func (m *membership) check() error {
	bytes := 0
	for name, consumption := range m.consumers {
		for topic, subscription := range consumption.Subscriptions {
			bytes += len(name) + len(topic) + len(subscription.Expression)
		}
	}
	if bytes > maxSubscriptionBytes {
		return refusal(pb.Code_PAYLOAD_TOO_LARGE, "the client's subscriptions take %d bytes, and it may have %d; spread them over more clients", bytes, maxSubscriptionBytes)
	}
	return nil
}

// register changes the client's membership and renews its registrations. change may be nil.
func (c *call) register(change func(*membership) error) error {
	c.client.registering.Lock()
	defer c.client.registering.Unlock()
	before := c.client.registered.Load()
	next := &membership{slices.Clone(before.producers), map[string]fsm.Consumption{}}
	maps.Copy(next.consumers, before.consumers)
	if change != nil {
		if err := cmp.Or(change(next), next.check()); err != nil {
			return err
		}
	}
	if len(next.producers)+len(next.consumers) == 0 {
		return nil
	}
	err := c.Insist(func() error {
		return c.Heartbeat(&core.Heartbeat{
			Client: c.client.key.id, Connection: fsm.Connection{Language: c.client.language, GRPCVersion: c.client.version},
			Listener: c.client.session.Remote.String(), Producers: next.producers, Consumers: maps.Clone(next.consumers),
		})
	})
	if err == nil {
		c.client.registered.Store(next)
	}
	return err
}

// subscriptions returns a copy of the client's in a consumer group. One that has come from another node
// may send no Settings for minutes, so it begins with those that it had there.
func (c *call) subscriptions(m *membership, consumerGroup string) (map[string]fsm.Subscription, error) {
	known := map[string]fsm.Subscription{}
	if consumption, registered := m.consumers[consumerGroup]; registered {
		maps.Copy(known, consumption.Subscriptions)
		return known, nil
	}
	var members []fsm.Member
	err := c.Insist(func() (err error) {
		members, err = c.Consumers(consumerGroup)
		return err
	})
	if i := slices.IndexFunc(members, func(m fsm.Member) bool { return m.Client == c.client.key.id }); i >= 0 {
		if former := members[i].Processes[0]; former.GRPCVersion != "" && former.User == c.User() {
			maps.Copy(known, former.Consumption.Subscriptions)
		}
	}
	return known, err
}

// noteReceive registers the subscription that a receive shows, unless it is known.
func (c *call) noteReceive(consumerGroup, topic string, subscription fsm.Subscription) error {
	isKnown := func(m *membership) bool {
		known, has := m.consumers[consumerGroup].Subscriptions[topic]
		return has && known == subscription
	}
	if isKnown(c.client.registered.Load()) {
		return nil
	}
	if err := cmp.Or(c.MayConsume(consumerGroup, topic), c.CheckFilter(subscription)); err != nil {
		return err
	}
	if _, err := c.Locate(topic); err != nil {
		return err
	}
	err := c.register(func(m *membership) error {
		if isKnown(m) {
			return errUnchanged
		}
		subscriptions, err := c.subscriptions(m, consumerGroup)
		subscriptions[topic] = subscription
		m.subscribe(consumerGroup, subscriptions)
		return err
	})
	if errors.Is(err, errUnchanged) {
		return nil
	}
	return err
}

// errUnchanged spares the log a heartbeat, when another of the client's calls has just made the same change.
var errUnchanged = errors.New("the membership is as it was")

// noteTransaction has the client asked about the transactions of a topic. Its Settings name only the topics that it knew then.
func (c *call) noteTransaction(topic string) error {
	name := producerGroupOf(topic)
	if slices.Contains(c.client.registered.Load().producers, name) {
		return nil
	}
	return c.register(func(m *membership) error {
		if !slices.Contains(m.producers, name) {
			m.producers = append(m.producers, name)
		}
		return nil
	})
}

func heartbeat(c *call, request *pb.HeartbeatRequest, _ *pb.HeartbeatResponse) error {
	name := request.GetGroup().GetName()
	if err := checkClientType(request.ClientType); err != nil {
		return err
	}
	if request.ClientType == pb.ClientType_PRODUCER || name == "" && request.ClientType == pb.ClientType_CLIENT_TYPE_UNSPECIFIED {
		return c.register(nil)
	}
	if err := checkGroup(name); err != nil {
		return err
	}
	err := c.MayJoin(name)
	if err == nil && request.ClientType != pb.ClientType_SIMPLE_CONSUMER {
		err = c.eachHolder(name, c.RenewLeases)
	}
	if err != nil {
		return err
	}
	return c.register(func(m *membership) error {
		subscriptions, err := c.subscriptions(m, name)
		if len(subscriptions) > 0 {
			m.subscribe(name, subscriptions)
		}
		return err
	})
}

func checkClientType(clientType pb.ClientType) error {
	switch clientType {
	case pb.ClientType_CLIENT_TYPE_UNSPECIFIED, pb.ClientType_PRODUCER, pb.ClientType_PUSH_CONSUMER, pb.ClientType_SIMPLE_CONSUMER:
		return nil
	case pb.ClientType_LITE_PUSH_CONSUMER, pb.ClientType_LITE_SIMPLE_CONSUMER:
		return errLiteTopic
	case pb.ClientType_PULL_CONSUMER:
		return refusal(pb.Code_UNSUPPORTED, "raftmq serves no pull consumers over gRPC; use a simple or a push consumer")
	}
	return refusal(pb.Code_UNRECOGNIZED_CLIENT_TYPE, "the client type %d is unknown", clientType)
}

// terminate ends the client's held receives before it releases its messages, which they would take again.
func terminate(c *call, request *pb.NotifyClientTerminationRequest, _ *pb.NotifyClientTerminationResponse) error {
	id, name := c.client.key.id, request.GetGroup().GetName()
	c.conn.terminated.Store(new(c.client.key))
	c.conn.terminations.Fire()
	if name != "" {
		if err := checkGroup(name); err != nil {
			return err
		}
		if err := c.Unregister(id, name, ""); err != nil {
			return err
		}
	}
	if c.client.leave(); name == "" {
		return nil
	}
	return c.eachHolder(name, c.ReleaseLeases)
}

// holder returns the name under which the client holds leases. One that is pinned to this node can acknowledge
// only here, so no other node may renew them.
func (c *call) holder(pinned bool) string {
	if pinned {
		return c.client.key.id + pinSeparator + c.server.address
	}
	return c.client.key.id
}

func (c *call) eachHolder(consumerGroup string, do func(consumerGroup, holder string) error) error {
	err := do(consumerGroup, c.holder(false))
	if err == nil && c.client.takesOneAddress() {
		err = do(consumerGroup, c.holder(true))
	}
	return err
}
