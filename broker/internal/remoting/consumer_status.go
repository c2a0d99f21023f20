package remoting

import (
	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

func serveConsumerStatus(b *Server) {
	b.brokerRequests.add(protocol.GetConsumerConns, adminRead, b.consumerConnections)
}

type clientConnection struct {
	Client   string `json:"clientId"`
	Address  string `json:"clientAddr"`
	Language string `json:"language"`
	Version  int32  `json:"version"`
}

type consumerConnectionsBody struct {
	Connections   []clientConnection           `json:"connectionSet"`
	Subscriptions map[string]shownSubscription `json:"subscriptionTable"`
	Type          string                       `json:"consumeType,omitempty"`
	Model         string                       `json:"messageModel,omitempty"`
	From          string                       `json:"consumeFromWhere,omitempty"`
}

// consumerConnections lists each process once, whichever nodes it is connected to.
func (b *Server) consumerConnections(c *call) (*transport.Command, error) {
	consumerGroup := c.text("consumerGroup")
	if c.invalid != nil {
		return nil, c.invalid
	}
	members, err := b.Core.Consumers(c.ctx, consumerGroup)
	if err != nil {
		return nil, err
	}
	if len(members) == 0 {
		return nil, core.NotOnline.Errorf("consumer group %q has no member online", consumerGroup)
	}
	how := b.Core.Metadata.Tables().Consumption(consumerGroup)
	body := consumerConnectionsBody{Subscriptions: b.subscriptionTable(consumerGroup), Type: how.Type, Model: how.Model, From: how.From}
	body.Connections = connectionsOf(members)
	return withJSON(body)
}

func connectionsOf(members []fsm.Member) (all []clientConnection) {
	for _, member := range members {
		for _, p := range member.Processes {
			all = append(all, clientConnection{member.Client, p.Address, p.Language, p.Version})
		}
	}
	return all
}
