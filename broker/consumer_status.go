package broker

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/store"
	"github.com/raftmq/raftmq/transport"
)

// maxTopicListBytes bounds the list of topics whose progress is asked for.
const maxTopicListBytes = 64 << 10

func serveConsumerStatus(b *Broker) {
	b.brokerRequests.add(protocol.GetConsumeStats, consumeStats)
	b.brokerRequests.add(protocol.GetConsumerConns, b.consumerConnections)
}

type queueProgress struct {
	End           store.QueueOffset `json:"brokerOffset"`
	Committed     store.QueueOffset `json:"consumerOffset"`
	LastStoreTime int64             `json:"lastTimestamp"`
	Popped        store.QueueOffset `json:"pullOffset"`
}

// consumeStats reports no rate, which tools show as 0.
func consumeStats(c *call) (*transport.Command, error) {
	group, topics := c.text("consumerGroup"), c.Fields.Get("topicList")
	if topics == "" {
		topics = c.Fields.Get("topic")
	}
	if len(topics) > maxTopicListBytes {
		c.reject("the list of topics has %d bytes; give at most %d", len(topics), maxTopicListBytes)
	}
	if c.invalid != nil {
		return nil, c.invalid
	}
	all, err := c.group.Progress(c.ctx, group, strings.FieldsFunc(topics, func(r rune) bool { return r == ';' }))
	if err != nil {
		return nil, err
	}
	rows := make([]protocol.QueueRow[queueProgress], len(all))
	for i, p := range all {
		rows[i].Queue, rows[i].Value = c.queue(p.Topic, p.Queue), queueProgress{p.End, p.Committed, p.LastStoreTime, p.Popped}
	}
	body, err := protocol.OffsetTable(rows)
	return &transport.Command{Body: body}, err
}

type clientConnection struct {
	Client   string `json:"clientId"`
	Address  string `json:"clientAddr"`
	Language string `json:"language"`
	Version  int32  `json:"version"`
}

type consumerConnectionsBody struct {
	Connections   []clientConnection               `json:"connectionSet"`
	Subscriptions map[string]protocol.Subscription `json:"subscriptionTable"`
	Type          string                           `json:"consumeType,omitempty"`
	Model         string                           `json:"messageModel,omitempty"`
	From          string                           `json:"consumeFromWhere,omitempty"`
}

// consumerConnections lists each member once, whichever nodes it is connected to.
func (b *Broker) consumerConnections(c *call) (*transport.Command, error) {
	group := c.text("consumerGroup")
	if c.invalid != nil {
		return nil, c.invalid
	}
	members, err := b.core.Consumers(c.ctx, group)
	if err != nil {
		return nil, err
	}
	if len(members) == 0 {
		return nil, core.NotOnline.Errorf("consumer group %q has no member online", group)
	}
	how := b.core.First().FSM().Consumption(group)
	body := consumerConnectionsBody{Subscriptions: map[string]protocol.Subscription{}, Type: how.Type, Model: how.Model, From: how.From}
	for _, member := range members {
		conn := member.Nodes[slices.Min(slices.Collect(maps.Keys(member.Nodes)))]
		body.Connections = append(body.Connections, clientConnection{member.Client, conn.Address, conn.Language, conn.Version})
	}
	for topic, s := range how.Subscriptions {
		body.Subscriptions[topic] = protocol.Subscription{Topic: topic, Expression: s.Expression, Kind: s.Kind, Version: json.Number(strconv.FormatInt(s.Version, 10))}
	}
	return withJSON(body)
}
