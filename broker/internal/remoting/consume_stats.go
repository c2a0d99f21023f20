package remoting

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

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

// serveConsumeStats tells tools how far consumer groups have come. They work the lag out from offsets.
func serveConsumeStats(b *Server) {
	b.brokerRequests.report(protocol.GetConsumeStats, adminRead, consumeStats)
	b.brokerRequests.report(protocol.GetAllConsumeStats, adminRead, allConsumeStats)
	b.brokerRequests.report(protocol.GetTopicConsumers, adminRead, topicConsumers)
}

type queueProgress struct {
	End       store.QueueOffset `json:"brokerOffset"`
	Committed store.QueueOffset `json:"consumerOffset"`
	// LastStoreTime is that of the message before Committed, or 0.
	LastStoreTime int64             `json:"lastTimestamp"`
	Popped        store.QueueOffset `json:"pullOffset"`
}

// progress is one consumer group's in one broker name.
type progress struct {
	rows []protocol.QueueRow[queueProgress]
	rate float64
}

// addProgress adds a consumer group's positions on a topic, unless it has given the topic up.
func (c *call) addProgress(to *progress, positions []stats.Position) error {
	for _, p := range positions {
		if p.Unsubscribed {
			break
		}
		row := protocol.QueueRow[queueProgress]{Queue: c.queue(p.Topic, p.Queue), Value: queueProgress{End: p.Max, Committed: p.Offset, Popped: p.Flights.Next}}
		if p.Min < p.Offset && p.Offset <= p.Dispatched {
			var err error
			if row.Value.LastStoreTime, err = c.group.StoreTimeIn(c.ctx, p.Topic, p.Queue, p.Offset-1); err != nil && !errors.Is(err, store.ErrOffsetTooSmall) {
				return err
			}
		}
		to.rows = append(to.rows, row)
	}
	return nil
}

// countDelivery accounts for the answer to a pull or pop, which may be empty.
func (c *call) countDelivery(to fsm.ConsumerGroupQueue, messages, bytes int) {
	var took time.Duration
	if !c.parked {
		took = time.Since(c.arrived)
	}
	c.broker.countOut(messages, bytes)
	c.broker.Stats.Delivered(c.group, to, messages, bytes, took)
}

func (c *call) deliveryRate(topic, consumerGroup string) float64 {
	return c.broker.Stats.Rise(c.group, stats.Key{Figure: stats.Delivered, Topic: topic, ConsumerGroup: consumerGroup}, stats.Minute).PerSecond
}

// encode returns RocketMQ's ConsumeStats.
func (p *progress) encode() ([]byte, error) { return tableWithRate("consumeTps", p.rate, p.rows) }

// tableWithRate is an offset table with one more field.
func tableWithRate[V any](field string, rate float64, rows []protocol.QueueRow[V]) ([]byte, error) {
	table, err := protocol.OffsetTable(rows)
	return fmt.Appendf(nil, `{%q:%.2f,%s`, field, rate, bytes.TrimPrefix(table, []byte("{"))), err
}

// consumeStats covers the topics that are named, or else those that the consumer group reads.
func consumeStats(c *call) (*transport.Command, error) {
	consumerGroup, list := c.text("consumerGroup"), cmp.Or(c.Fields.Get("topicList"), c.Fields.Get("topic"))
	if len(list) > maxTopicListBytes {
		c.reject("the list of topics has %d bytes; give at most %d", len(list), maxTopicListBytes)
	}
	if err := cmp.Or(c.invalid, core.CheckGroupName(consumerGroup)); err != nil {
		return nil, err
	}
	if err := c.refreshPositions(); err != nil {
		return nil, err
	}
	survey := stats.NewSurvey(c.ctx, c.broker.Core, fsm.ConsumerGroup{Name: consumerGroup})
	topics := strings.FieldsFunc(list, func(r rune) bool { return r == ';' })
	if len(topics) == 0 {
		topics = survey.TopicsOf(consumerGroup)
	}
	var all progress
	for _, topic := range slices.Compact(slices.Sorted(slices.Values(topics))) {
		all.rate += c.deliveryRate(topic, consumerGroup)
		if err := c.addProgress(&all, survey.Of(consumerGroup, topic, c.group)); err != nil {
			return nil, err
		}
	}
	body, err := all.encode()
	return &transport.Command{Body: body}, err
}

// refreshPositions also brings the subscriptions up to date, which the metadata holds.
func (c *call) refreshPositions() error {
	var refreshing sync.WaitGroup
	defer refreshing.Wait()
	refreshing.Go(func() { _ = c.broker.Core.Metadata.Refresh(c.ctx) }) // without it, this broker name's offsets are still worth telling
	return c.group.RefreshQueues(c.ctx)
}

// allConsumeStats is RocketMQ's ConsumeStatsList.
func allConsumeStats(c *call) (*transport.Command, error) {
	onlyOrdered := c.text("isOrder") == "true"
	if err := cmp.Or(c.invalid, c.refreshPositions()); err != nil {
		return nil, err
	}
	topics := c.group.Tables().Topics()
	slices.SortFunc(topics, func(a, b fsm.Topic) int { return cmp.Compare(a.Name, b.Name) })
	survey, byGroup, rows := stats.SurveyAll(c.ctx, c.broker.Core), map[string]*progress{}, 0
	for _, topic := range topics {
		if onlyOrdered && !topic.Ordered {
			continue
		}
		for consumerGroup, positions := range survey.Topic(topic.Name, c.group) {
			if rows += len(positions); rows > maxProgressRows {
				return nil, core.Failed.Errorf("%s has over %d offsets, too many for one answer; ask for one consumer group at a time", c.group.Name(), maxProgressRows)
			}
			byGroup[consumerGroup] = cmp.Or(byGroup[consumerGroup], &progress{})
			byGroup[consumerGroup].rate += c.deliveryRate(topic.Name, consumerGroup)
			if err := c.addProgress(byGroup[consumerGroup], positions); err != nil {
				return nil, err
			}
		}
	}
	body, err := encodeProgressList(byGroup)
	return &transport.Command{Body: body}, err
}

func encodeProgressList(byGroup map[string]*progress) ([]byte, error) {
	var tables [][]byte
	var lag, inFlight store.QueueOffset
	for _, consumerGroup := range slices.Sorted(maps.Keys(byGroup)) {
		table, err := byGroup[consumerGroup].encode()
		if err != nil {
			return nil, err
		}
		tables = append(tables, fmt.Appendf(nil, `{%q:[%s]}`, consumerGroup, table))
		for _, row := range byGroup[consumerGroup].rows {
			lag, inFlight = lag+row.Value.End-row.Value.Committed, inFlight+row.Value.Popped-row.Value.Committed
		}
	}
	return fmt.Appendf(nil, `{"consumeStatsList":[%s],"totalDiff":%d,"totalInflightDiff":%d}`, bytes.Join(tables, []byte(",")), lag, inFlight), nil
}

// topicConsumers answers for the whole cluster, since tools ask only one broker name.
func topicConsumers(c *call) (*transport.Command, error) {
	topic := c.text("topic")
	if err := cmp.Or(c.invalid, core.CheckTopicName(topic), c.broker.Core.RefreshAll(c.ctx)); err != nil {
		return nil, err
	}
	return withJSON(map[string]any{"groupList": stats.SurveyAll(c.ctx, c.broker.Core).Consumers(topic)})
}
