package remoting

import (
	"github.com/raftmq/raftmq/broker/internal/admin"
	"github.com/raftmq/raftmq/broker/internal/assignment"
	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

// heartbeat does not offer version 2 of the request, so every heartbeat stays complete.
func heartbeat(c *call) (*transport.Command, error) {
	var body protocol.HeartbeatData
	if err := c.decodeBody(&body); err != nil {
		return nil, err
	}
	beat := &core.Heartbeat{
		Client: body.ClientID, Connection: fsm.Connection{Language: c.Language.String(), Version: int32(c.Version)}, Consumers: map[string]fsm.Consumption{},
	}
	for _, producer := range body.Producers {
		beat.Producers = append(beat.Producers, producer.Group)
	}
	for _, consumer := range body.Consumers {
		beat.Consumers[consumer.Group] = consumption(consumer)
	}
	c.speaksCPP.Store(c.Language == transport.LanguageCPP)
	return nil, c.Heartbeat(beat)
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

func unregister(c *call) (*transport.Command, error) {
	return nil, c.Unregister(c.text("clientID"), c.Fields.Get("consumerGroup"), c.Fields.Get("producerGroup"))
}

func consumerList(c *call) {
	c.detach(func() {
		consumerGroup := c.text("consumerGroup")
		members, err := c.Consumers(consumerGroup)
		if err == nil && len(members) == 0 {
			err = core.Failed.Errorf("consumer group %q has no member; one joins with a heartbeat", consumerGroup)
		}
		var list protocol.ConsumerList
		for _, member := range members {
			list.ClientIDs = append(list.ClientIDs, member.Client)
		}
		c.answerUnlessUnavailable(withJSON(list, err))
	})
}

// checkSubscription lets a Java consumer learn at its start that its filter does not parse.
func checkSubscription(c *call) (*transport.Command, error) {
	var body struct {
		Subscription protocol.Subscription `json:"subscriptionData"`
	}
	if err := c.decodeBody(&body); err != nil {
		return nil, err
	}
	return nil, c.CheckFilter(fsm.Subscription{Kind: body.Subscription.Kind, Expression: body.Subscription.Expression})
}

// decodeLocks leaves out the queues of other broker names, which are not this group's to grant. It
// answers a malformed request, and returns nil.
func decodeLocks(c *call) *fsm.LockQueues {
	var body protocol.LockRequest
	if err := c.decodeBody(&body); err != nil {
		c.answer(nil, err)
		return nil
	}
	locks := &fsm.LockQueues{ConsumerGroup: body.Group, Client: body.Client}
	for _, queue := range body.Queues {
		if queue.Broker == c.port.group.Name() {
			locks.Queues = append(locks.Queues, fsm.TopicQueue{Topic: queue.Topic, Queue: queue.ID})
		}
	}
	return locks
}

// lockQueues and unlockQueues stay in order, since a one-way unlock may be followed by a lock at once.
func lockQueues(c *call) {
	if locks := decodeLocks(c); locks != nil {
		c.LockQueues(locks, func(granted []int, err error) {
			body := protocol.LockedQueues{Queues: make([]protocol.Queue, len(granted))}
			for i, position := range granted {
				body.Queues[i] = c.queue(locks.Queues[position].Topic, locks.Queues[position].Queue)
			}
			c.answer(withJSON(body, err))
		})
	}
}

func unlockQueues(c *call) {
	if locks := decodeLocks(c); locks != nil {
		c.UnlockQueues(locks, func(err error) { c.answer(nil, err) })
	}
}

const (
	modePull = "PULL"
	modePop  = "POP"
)

type assignedQueue struct {
	Queue protocol.Queue `json:"messageQueue"`
	Mode  string         `json:"mode"`
}

type assignmentBody struct {
	Queues []assignedQueue `json:"messageQueueAssignments"`
}

func queryAssignment(c *call) (*transport.Command, error) {
	var body struct {
		Topic         string        `json:"topic"`
		ConsumerGroup string        `json:"consumerGroup"`
		Client        string        `json:"clientId"`
		Strategy      string        `json:"strategyName"`
		Model         protocol.Enum `json:"messageModel"`
	}
	if err := c.decodeBody(&body); err != nil {
		return nil, err
	}
	assigned, err := c.Assign(assignment.Query{
		Topic: body.Topic, ConsumerGroup: body.ConsumerGroup, Client: body.Client, Strategy: body.Strategy,
		Broadcasting: body.Model.In(protocol.MessageModels) == protocol.Broadcasting,
	})
	mode := modePull
	if assigned.Pop {
		mode = modePop
	}
	answer := assignmentBody{Queues: make([]assignedQueue, len(assigned.Queues))} // null would mean "keep what you have"
	for i, queue := range assigned.Queues {
		answer.Queues[i] = assignedQueue{queue, mode}
	}
	return withJSON(answer, err)
}

func setRequestMode(c *call, a *admin.Admin) (*transport.Command, error) {
	var body struct {
		Topic         string `json:"topic"`
		ConsumerGroup string `json:"consumerGroup"`
		Mode          string `json:"mode"`
		Share         int32  `json:"popShareQueueNum"`
	}
	if err := c.decodeBody(&body); err != nil {
		return nil, err
	}
	c.subject = []string{body.Topic, body.ConsumerGroup, body.Mode}
	if body.Mode != "" && body.Mode != modePull && body.Mode != modePop {
		return nil, core.Invalid.Errorf("the mode is %.40q; give %s or %s", body.Mode, modePull, modePop)
	}
	return nil, a.SetPopMode(&fsm.SetPopMode{Topic: body.Topic, ConsumerGroup: body.ConsumerGroup, Pop: body.Mode == modePop, Share: body.Share})
}
