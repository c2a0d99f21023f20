package remoting

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"

	"github.com/raftmq/raftmq/broker/internal/admin"
	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/store"
	"github.com/raftmq/raftmq/transport"
)

type clientConnection struct {
	Client   string `json:"clientId"`
	Address  string `json:"clientAddr"`
	Language string `json:"language"`
	Version  int32  `json:"version"`
}

type consumerConnectionsBody struct {
	Connections   []clientConnection            `json:"connectionSet"`
	Subscriptions map[string]admin.Subscription `json:"subscriptionTable"`
	Type          string                        `json:"consumeType,omitempty"`
	Model         string                        `json:"messageModel,omitempty"`
	From          string                        `json:"consumeFromWhere,omitempty"`
}

func connectionsOf(members []fsm.Member) (all []clientConnection) {
	for _, member := range members {
		for _, p := range member.Processes {
			all = append(all, clientConnection{member.Client, p.Address, p.Language, p.Version})
		}
	}
	return all
}

// consumerConnections lists each process once, whichever nodes it is connected to.
func consumerConnections(c *call, a *admin.Admin) (*transport.Command, error) {
	name := c.text("consumerGroup")
	metadata, err := a.Metadata()
	members, how := metadata.Members(fsm.ClientGroup{Name: name}), metadata.Consumption(name)
	if err == nil && len(members) == 0 {
		err = core.NotOnline.Errorf("consumer group %q has no member online", name)
	}
	return withJSON(consumerConnectionsBody{connectionsOf(members), a.Subscriptions(name), how.Type, how.Model, how.From}, core.CheckGroupName(name), err)
}

// subscription leaves the subscription out if no live member has one.
func subscription(c *call, a *admin.Admin) (*transport.Command, error) {
	consumerGroup, topic := c.text("group"), c.text("topic")
	_, err := a.Metadata()
	body := map[string]any{"group": consumerGroup, "topic": topic}
	if subscription, ok := a.Subscriptions(consumerGroup)[topic]; ok {
		body["subscriptionData"] = subscription
	}
	return withJSON(body, core.CheckGroupName(consumerGroup), core.CheckTopicName(topic), err)
}

func producerConnections(c *call, a *admin.Admin) (*transport.Command, error) {
	name := c.text("producerGroup")
	metadata, err := a.Metadata()
	members := metadata.Members(fsm.ClientGroup{Name: name, Producer: true})
	if err == nil && len(members) == 0 {
		err = core.Failed.Errorf("producer group %.255q has no member online", name)
	}
	return withJSON(map[string]any{"connectionSet": connectionsOf(members)}, err)
}

func producers(_ *call, a *admin.Admin) (*transport.Command, error) {
	metadata, err := a.Metadata()
	byProducerGroup := map[string][]map[string]any{}
	for _, registration := range metadata.Registrations(func(registration fsm.Registration) bool { return registration.ClientGroup.Producer }) {
		if name := registration.ClientGroup.Name; byProducerGroup[name] == nil {
			for _, conn := range connectionsOf(metadata.Members(registration.ClientGroup)) {
				byProducerGroup[name] = append(byProducerGroup[name], map[string]any{"clientId": conn.Client, "remoteIP": conn.Address, "language": conn.Language, "version": conn.Version})
			}
		}
	}
	return withJSON(map[string]any{"data": byProducerGroup}, err)
}

func runningInfo(c *call, a *admin.Admin) (*transport.Command, error) {
	return askMember(c, a, &transport.Command{Code: c.Code, Fields: transport.Fields{{Key: "jstackEnable", Value: strconv.FormatBool(c.isSet("jstackEnable"))}}})
}

func consumeDirectly(c *call, a *admin.Admin) (*transport.Command, error) {
	id := c.text("msgId")
	_, offset, err := record.ParseOffsetID(id)
	if err != nil {
		c.reject("field \"msgId\": %w", err)
	}
	if c.Malformed != nil {
		return nil, c.Malformed
	}
	r, grant, err := a.QueuedMessage(store.LogOffset(offset), c.Fields.Get("topic"))
	if err != nil {
		return nil, err
	}
	defer grant.Release()
	c.subject = []string{id, c.Fields.Get("consumerGroup")}
	fields := transport.Fields{{Key: "msgId", Value: id}, {Key: "brokerName", Value: c.port.group.Name()}, {Key: "topic", Value: r.Topic()}}
	return askMember(c, a, &transport.Command{Code: c.Code, Body: r, Fields: fields})
}

// askMember returns the answer of the member that the call names.
func askMember(c *call, a *admin.Admin, question *transport.Command) (*transport.Command, error) {
	consumerGroup, client := c.text("consumerGroup"), c.text("clientId")
	members, err := a.OnlineMembers(consumerGroup, client)
	if err := cmp.Or(c.Malformed, err); err != nil {
		return nil, err
	}
	question.Fields.Add("consumerGroup", consumerGroup)
	question.Fields.Add("clientId", client)
	answer := new(transport.Command)
	return answer, a.Ask(consumerGroup, members[0], question, answer)
}

// queueOffset is an entry of a table whose keys are objects, which no JSON parser reads.
var queueOffset = regexp.MustCompile(`\{[^{}]*\}:-?\d+`)

func clientOffsets(c *call, a *admin.Admin) (*transport.Command, error) {
	consumerGroup, topic := c.text("group"), c.text("topic")
	members, err := a.OnlineMembers(consumerGroup, c.Fields.Get("clientAddr"))
	if err := cmp.Or(c.Malformed, err); err != nil {
		return nil, err
	}
	var tables [][]byte
	for _, member := range members {
		answer := new(transport.Command)
		err := a.Ask(consumerGroup, member, &transport.Command{
			Code: protocol.GetClientOffsets, Fields: transport.Fields{{Key: "group", Value: consumerGroup}, {Key: "topic", Value: topic}},
		}, answer)
		if err != nil || answer.Code != protocol.Success {
			return answer, err
		}
		client, _ := json.Marshal(member.Client) // a string always can be
		tables = append(tables, fmt.Appendf(nil, "%s:{%s}", client, bytes.Join(queueOffset.FindAll(answer.Body, -1), []byte(","))))
	}
	return &transport.Command{Body: fmt.Appendf(nil, `{"consumerTable":{%s}}`, bytes.Join(tables, []byte(",")))}, nil
}
