package remoting

import (
	"cmp"
	"errors"
	"strings"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

func serveMembers(b *Server) {
	b.brokerRequests.add(protocol.Heartbeat, byHandler, b.heartbeat)
	b.brokerRequests.add(protocol.UnregisterClient, byHandler, b.unregister)
	b.brokerRequests.add(protocol.CheckClientConfig, anyUser, b.checkSubscription)
	b.brokerRequests.inOrder(protocol.GetConsumerList, inGroup("consumerGroup"), func(c *call) {
		c.detach(func() { c.answerUnlessUnavailable(b.consumerList(c)) })
	})
}

// heartbeat does not offer version 2 of the request, so every heartbeat stays complete.
func (b *Server) heartbeat(c *call) (*transport.Command, error) {
	var body protocol.HeartbeatData
	if err := c.decodeBody(&body); err != nil {
		return nil, err
	}
	beat := &core.Heartbeat{
		Client: body.ClientID,
		Connection: fsm.Connection{
			Address: c.conn.RemoteAddr().String(), Language: c.Language.String(), Version: int32(c.Version), User: c.caller.User.Name,
		},
		Listener:  c.conn.LocalAddr().String(),
		Consumers: map[string]fsm.Consumption{},
	}
	denials := []error{c.mayProduceAs(body.ClientID)}
	for _, producer := range body.Producers {
		if denials[0] == nil {
			beat.Producers = append(beat.Producers, producer.Group)
		}
	}
	for _, consumer := range body.Consumers {
		if err := c.mayJoin(consumer); err != nil {
			denials = append(denials, err)
		} else {
			beat.Consumers[consumer.Group] = consumption(consumer)
		}
	}
	heartbeater := c.caller
	if heartbeater.Unchecked() && c.has(transport.UserField) {
		heartbeater = c.signIn() // so that it keeps its registration should access control come on
	}
	c.heartbeater.Store(&heartbeater)
	c.speaksCPP.Store(c.Language == transport.LanguageCPP)
	return nil, errors.Join(append(denials, b.Core.Heartbeat(c.ctx, c.session, beat))...)
}

// mayProduceAs keeps one user from taking another's replies, which are addressed to a client id.
func (c *call) mayProduceAs(client string) error {
	if user := c.caller.User.Name; user != "" && c.broker.Core.Metadata.Tables().ProducesAsOther(client, user) {
		return core.Forbidden.Errorf("another user's producer has the client id %.255q; give this one another instance name", client)
	}
	return nil
}

func (c *call) mayJoin(consumer protocol.ConsumerData) error {
	err := c.caller.MayUseGroup(consumer.Group)
	for _, s := range consumer.Subscriptions {
		// A client that is assigned queues adds %RETRY%<group>_<topic>.
		err = cmp.Or(err, c.caller.MayUseTopic(strings.TrimPrefix(s.Topic, protocol.RetryTopicPrefix+consumer.Group+"_"), fsm.Subscribe))
	}
	return err
}

func consumption(consumer protocol.ConsumerData) fsm.Consumption {
	result := fsm.Consumption{
		Type:          consumer.Type.In(protocol.ConsumeTypes),
		Model:         consumer.Model.In(protocol.MessageModels),
		From:          consumer.From.In(protocol.ConsumeFroms),
		Subscriptions: map[string]fsm.Subscription{},
	}
	for _, s := range consumer.Subscriptions {
		version, _ := s.Version.Int64() // an absent version is the oldest
		result.Subscriptions[s.Topic] = fsm.Subscription{Kind: s.Kind, Expression: s.Expression, Version: version}
	}
	return result
}

func (b *Server) unregister(c *call) (*transport.Command, error) {
	client := c.text("clientID")
	if c.invalid != nil {
		return nil, c.invalid
	}
	if consumerGroup := c.Fields.Get("consumerGroup"); consumerGroup != "" {
		if err := c.caller.MayUseGroup(consumerGroup); err != nil {
			return nil, err
		}
	}
	if c.has("producerGroup") {
		if err := c.mayProduceAs(client); err != nil {
			return nil, err
		}
	}
	var errs []error
	for _, clientGroup := range []fsm.ClientGroup{{Name: c.Fields.Get("consumerGroup")}, {Name: c.Fields.Get("producerGroup"), Producer: true}} {
		if clientGroup.Name != "" {
			errs = append(errs, b.Core.Unregister(c.session, client, clientGroup))
		}
	}
	return nil, errors.Join(errs...)
}

func (b *Server) consumerList(c *call) (*transport.Command, error) {
	consumerGroup := c.text("consumerGroup")
	if c.invalid != nil {
		return nil, c.invalid
	}
	members, err := b.Core.Consumers(c.ctx, consumerGroup)
	if err != nil {
		return nil, err
	}
	if len(members) == 0 {
		return nil, core.Failed.Errorf("consumer group %q has no member; one joins with a heartbeat", consumerGroup)
	}
	var list protocol.ConsumerList
	for _, member := range members {
		list.ClientIDs = append(list.ClientIDs, member.Client)
	}
	return withJSON(list)
}

// checkSubscription lets a Java consumer learn at its start that its filter does not parse.
func (b *Server) checkSubscription(c *call) (*transport.Command, error) {
	var body struct {
		Subscription protocol.Subscription `json:"subscriptionData"`
	}
	if err := c.decodeBody(&body); err != nil {
		return nil, err
	}
	_, err := b.Core.Filter(fsm.Subscription{Kind: body.Subscription.Kind, Expression: body.Subscription.Expression})
	return nil, err
}
