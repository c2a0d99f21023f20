package remoting

import (
	"github.com/raftmq/raftmq/broker/internal/assignment"
	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

const (
	modePull = "PULL"
	modePop  = "POP"
)

func serveAssignments(b *Server) {
	b.brokerRequests.add(protocol.QueryAssignment, byHandler, b.queryAssignment)
	b.brokerRequests.add(protocol.SetRequestMode, adminChange, setRequestMode)
}

type assignedQueue struct {
	Queue protocol.Queue `json:"messageQueue"`
	Mode  string         `json:"mode"`
}

type assignmentBody struct {
	Queues []assignedQueue `json:"messageQueueAssignments"`
}

func (b *Server) queryAssignment(c *call) (*transport.Command, error) {
	var body struct {
		Topic    string        `json:"topic"`
		Group    string        `json:"consumerGroup"`
		Client   string        `json:"clientId"`
		Strategy string        `json:"strategyName"`
		Model    protocol.Enum `json:"messageModel"`
	}
	if err := c.decodeBody(&body); err != nil {
		return nil, err
	}
	if err := c.mayConsume(body.Group, body.Topic); err != nil {
		return nil, err
	}
	assigned, err := assignment.Assign(c.ctx, b.Core, assignment.Query{
		Topic: body.Topic, ConsumerGroup: body.Group, Client: body.Client, Strategy: body.Strategy,
		Broadcasting: body.Model.In(protocol.MessageModels) == protocol.Broadcasting,
	})
	if err != nil {
		return nil, err
	}
	mode := modePull
	if assigned.Pop {
		mode = modePop
	}
	answer := assignmentBody{Queues: make([]assignedQueue, len(assigned.Queues))} // null would mean "keep what you have"
	for i, queue := range assigned.Queues {
		answer.Queues[i] = assignedQueue{queue, mode}
	}
	return withJSON(answer)
}

func setRequestMode(c *call) (*transport.Command, error) {
	var body struct {
		Topic string `json:"topic"`
		Group string `json:"consumerGroup"`
		Mode  string `json:"mode"`
		Share int32  `json:"popShareQueueNum"`
	}
	if err := c.decodeBody(&body); err != nil {
		return nil, err
	}
	c.subject = []string{body.Topic, body.Group, body.Mode}
	if body.Mode != "" && body.Mode != modePull && body.Mode != modePop {
		return nil, core.Invalid.Errorf("the mode is %.40q; give %s or %s", body.Mode, modePull, modePop)
	}
	return nil, assignment.SetMode(c.ctx, c.group, &fsm.SetPopMode{Topic: body.Topic, ConsumerGroup: body.Group, Pop: body.Mode == modePop, Share: body.Share})
}
