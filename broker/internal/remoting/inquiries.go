package remoting

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/lookup"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/nodeinfo"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/store"
	"github.com/raftmq/raftmq/transport"
)

const (
	inquiryService = "inquiry/1"
	inquiryTimeout = 10 * time.Second
)

// serveInquiries answers tools' questions about clients, and passes on those that only a client can answer.
func serveInquiries(b *Server) {
	b.Core.Network.Handle(inquiryService, b.inquireLocally)
	b.brokerRequests.add(protocol.GetProducerConns, adminRead, b.producerConnections)
	b.brokerRequests.report(protocol.GetProducers, adminRead, b.producers)
	b.brokerRequests.add(protocol.GetConsumerOffsets, adminRead, b.clientOffsets)
	b.brokerRequests.add(protocol.ConsumeDirectly, adminChange, b.consumeDirectly)
	b.brokerRequests.add(protocol.GetConsumerRunningInfo, adminRead, func(c *call) (*transport.Command, error) {
		return b.passOn(c, &transport.Command{Code: c.Code, Fields: transport.Fields{{Key: "jstackEnable", Value: strconv.FormatBool(c.isSet("jstackEnable"))}}})
	})
}

func (b *Server) producerConnections(c *call) (*transport.Command, error) {
	producerGroup := c.text("producerGroup")
	if err := cmp.Or(c.invalid, b.Core.Metadata.Refresh(c.ctx)); err != nil {
		return nil, err
	}
	members := b.Core.Metadata.Tables().Members(fsm.ClientGroup{Name: producerGroup, Producer: true})
	if len(members) == 0 {
		return nil, core.Failed.Errorf("producer group %.255q has no member online", producerGroup)
	}
	return withJSON(map[string]any{"connectionSet": connectionsOf(members)})
}

func (b *Server) producers(c *call) (*transport.Command, error) {
	metadata := b.Core.Metadata
	if err := metadata.Refresh(c.ctx); err != nil {
		return nil, err
	}
	groups := map[string][]map[string]any{}
	for _, registration := range metadata.Tables().Registrations(func(registration fsm.Registration) bool { return registration.ClientGroup.Producer }) {
		if name := registration.ClientGroup.Name; groups[name] == nil {
			for _, conn := range connectionsOf(metadata.Tables().Members(registration.ClientGroup)) {
				groups[name] = append(groups[name], map[string]any{"clientId": conn.Client, "remoteIP": conn.Address, "language": conn.Language, "version": conn.Version})
			}
		}
	}
	return withJSON(map[string]any{"data": groups})
}

func (b *Server) consumeDirectly(c *call) (*transport.Command, error) {
	id := c.text("msgId")
	_, offset, err := record.ParseOffsetID(id)
	if err != nil {
		c.reject("field \"msgId\": %w", err)
	}
	if err := cmp.Or(c.invalid, c.group.RefreshQueues(c.ctx)); err != nil {
		return nil, err
	}
	found, err := lookup.ByOffset(c.ctx, c.group, store.LogOffset(offset))
	if err != nil {
		return nil, err
	} else if found.State != lookup.Queued {
		return nil, core.IllegalOperation.Errorf("the message is %s, so no consumer may have it", found.State)
	}
	r, grant, err := c.group.Message(c.ctx, core.Reporting, found.At)
	if err != nil {
		return nil, err
	}
	defer grant.Release()
	if err := c.mayView(r.Topic(), found.At); err != nil {
		return nil, err
	}
	c.subject = []string{id, c.Fields.Get("consumerGroup")}
	fields := transport.Fields{{Key: "msgId", Value: id}, {Key: "brokerName", Value: c.group.Name()}, {Key: "topic", Value: r.Topic()}}
	return b.passOn(c, &transport.Command{Code: c.Code, Body: r, Fields: fields})
}

// passOn returns the answer of the member that the call names.
func (b *Server) passOn(c *call, question *transport.Command) (*transport.Command, error) {
	consumerGroup, client := c.text("consumerGroup"), c.text("clientId")
	members, err := b.onlineMembers(c, consumerGroup, client)
	if err != nil {
		return nil, err
	}
	question.Fields.Add("consumerGroup", consumerGroup)
	question.Fields.Add("clientId", client)
	return b.inquire(c.ctx, consumerGroup, members[0], question)
}

// onlineMembers returns a consumer group's members, or just one if client is given, and never none.
func (b *Server) onlineMembers(c *call, consumerGroup, client string) ([]fsm.Member, error) {
	if c.invalid != nil {
		return nil, c.invalid
	}
	members, err := b.Core.Consumers(c.ctx, consumerGroup)
	members = slices.DeleteFunc(members, func(m fsm.Member) bool { return client != "" && m.Client != client })
	if err == nil && len(members) == 0 {
		err = core.NotOnline.Errorf("consumer group %q has no such member online", consumerGroup)
	}
	return members, err
}

// queueOffset is an entry of a table whose keys are objects, which no JSON parser reads.
var queueOffset = regexp.MustCompile(`\{[^{}]*\}:-?\d+`)

func (b *Server) clientOffsets(c *call) (*transport.Command, error) {
	consumerGroup, topic := c.text("group"), c.text("topic")
	members, err := b.onlineMembers(c, consumerGroup, c.Fields.Get("clientAddr"))
	if err != nil {
		return nil, err
	}
	var tables [][]byte
	for _, member := range members {
		answer, err := b.inquire(c.ctx, consumerGroup, member, &transport.Command{
			Code: protocol.GetClientOffsets, Fields: transport.Fields{{Key: "group", Value: consumerGroup}, {Key: "topic", Value: topic}},
		})
		if err != nil || answer.Code != protocol.Success {
			return answer, err
		}
		client, _ := json.Marshal(member.Client) // a string always can be
		tables = append(tables, fmt.Appendf(nil, "%s:{%s}", client, bytes.Join(queueOffset.FindAll(answer.Body, -1), []byte(","))))
	}
	return &transport.Command{Body: fmt.Appendf(nil, `{"consumerTable":{%s}}`, bytes.Join(tables, []byte(",")))}, nil
}

// inquiry is a question on its way to the node that holds a member's connection.
type inquiry struct {
	Group, Client string
	Question      *transport.Command
}

// inquire asks on one node only, since a question may have an effect.
func (b *Server) inquire(ctx context.Context, consumerGroup string, member fsm.Member, question *transport.Command) (*transport.Command, error) {
	ctx, cancel := context.WithTimeout(ctx, inquiryTimeout)
	defer cancel()
	peers := b.Core.Members.Peers()
	at := slices.IndexFunc(peers, func(p nodeinfo.Peer) bool { return p.Alive && slices.Contains(member.Nodes, p.Name) })
	if at < 0 {
		return nil, core.NotOnline.Errorf("client %q is connected to no running node", member.Client)
	}
	data, err := json.Marshal(inquiry{consumerGroup, member.Client, question})
	if err == nil {
		data, err = b.Core.Network.Call(ctx, peers[at].Name, inquiryService, data)
	}
	if err != nil {
		return nil, fmt.Errorf("client %q did not answer: %w", member.Client, err)
	}
	answer := new(transport.Command)
	return answer, json.Unmarshal(data, answer)
}

func (b *Server) inquireLocally(ctx context.Context, _ string, request []byte) ([]byte, error) {
	var i inquiry
	if err := json.Unmarshal(request, &i); err != nil {
		return nil, err
	}
	for registered, registration := range b.Core.Sessions(fsm.ClientGroup{Name: i.Group}) {
		if s, ok := registered.(*session); ok && registration.Client == i.Client {
			answer, err := s.conn.Call(ctx, i.Question)
			if err != nil {
				return nil, err
			}
			return json.Marshal(transport.Command{Code: answer.Code, Remark: answer.Remark, Body: answer.Body})
		}
	}
	return nil, errors.New("its connection has ended")
}
