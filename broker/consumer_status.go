package broker

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/stats"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/store"
	"github.com/raftmq/raftmq/transport"
)

const (
	// maxTopicListBytes bounds the list of topics whose progress is asked for.
	maxTopicListBytes = 64 << 10
	// maxProgressRows is more than a frame can hold, at over 112 bytes for each.
	maxProgressRows = 150_000
)

func serveConsumerStatus(b *Broker) {
	b.brokerRequests.report(protocol.GetConsumeStats, adminRead, consumeStats)
	b.brokerRequests.add(protocol.GetConsumerConns, adminRead, b.consumerConnections)
	b.brokerRequests.report(protocol.GetAllConsumeStats, adminRead, allConsumeStats)
	b.brokerRequests.report(protocol.GetTopicConsumers, adminRead, topicConsumers)
}

type queueProgress struct {
	End           store.QueueOffset `json:"brokerOffset"`
	Committed     store.QueueOffset `json:"consumerOffset"`
	LastStoreTime int64             `json:"lastTimestamp"`
	Popped        store.QueueOffset `json:"pullOffset"`
}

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
	body, err := c.progressTable(group, all)
	return &transport.Command{Body: body}, err
}

// progressTable is RocketMQ's ConsumeStats. Progress comes sorted by topic.
func (c *call) progressTable(group string, all []core.Progress) ([]byte, error) {
	rows, rate := make([]protocol.QueueRow[queueProgress], len(all)), 0.0
	for i, p := range all {
		rows[i].Queue, rows[i].Value = c.queue(p.Topic, p.Queue), queueProgress{p.End, p.Committed, p.LastStoreTime, p.Popped}
		if i == 0 || p.Topic != all[i-1].Topic {
			rate += c.broker.stats.Rise(c.group, stats.Key{Topic: p.Topic, Group: group}, stats.Minute).PerSecond
		}
	}
	table, err := protocol.OffsetTable(rows)
	return fmt.Appendf(nil, `{"consumeTps":%.2f,%s`, rate, bytes.TrimPrefix(table, []byte("{"))), err
}

// allConsumeStats is RocketMQ's ConsumeStatsList. No topic here has the order flag that isOrder asks for.
func allConsumeStats(c *call) (*transport.Command, error) {
	ordered := c.text("isOrder") == "true"
	if err := cmp.Or(c.invalid, c.group.RefreshQueues(c.ctx)); err != nil {
		return nil, err
	}
	byGroup, rows, lag := map[string][]core.Progress{}, 0, int64(0)
	for p := range stats.SurveyAll(c.broker.core).Positions(c.group) {
		if p.Committed && !ordered {
			if rows++; rows > maxProgressRows {
				return nil, core.Failed.Errorf("%s has over %d offsets, too many for one answer; ask for one consumer group at a time", c.group.Name(), maxProgressRows)
			}
			progress, err := c.group.QueueProgress(c.ctx, p.GroupQueue)
			if err != nil {
				return nil, err
			}
			byGroup[p.Group], lag = append(byGroup[p.Group], progress), lag+int64(progress.End-progress.Committed)
		}
	}
	var tables [][]byte
	for _, group := range slices.Sorted(maps.Keys(byGroup)) {
		slices.SortFunc(byGroup[group], func(a, b core.Progress) int { return cmp.Compare(a.Topic, b.Topic) })
		table, err := c.progressTable(group, byGroup[group])
		if err != nil {
			return nil, err
		}
		tables = append(tables, fmt.Appendf(nil, `{%q:[%s]}`, group, table))
	}
	return &transport.Command{Body: fmt.Appendf(nil, `{"consumeStatsList":[%s],"totalDiff":%d}`, bytes.Join(tables, []byte(",")), lag)}, nil
}

func topicConsumers(c *call) (*transport.Command, error) {
	topic := c.text("topic")
	if err := cmp.Or(c.invalid, core.CheckTopicName(topic), c.broker.refreshAll(c.ctx)); err != nil {
		return nil, err
	}
	// Tools ask only one broker name.
	groups := []string{}
	for _, g := range c.broker.core.Groups() {
		groups = append(groups, stats.Consumers(g, topic)...)
	}
	slices.Sort(groups)
	return withJSON(map[string]any{"groupList": slices.Compact(groups)})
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

// consumerConnections lists each process once, whichever nodes it is connected to.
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
	body.Connections = connectionsOf(members)
	for topic, s := range how.Subscriptions {
		body.Subscriptions[topic] = protocol.Subscription{Topic: topic, Expression: s.Expression, Kind: s.Kind, Version: json.Number(strconv.FormatInt(s.Version, 10))}
	}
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
