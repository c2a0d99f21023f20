package remoting

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/raftmq/raftmq/broker/internal/admin"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/store"
	"github.com/raftmq/raftmq/transport"
)

// maxTopicListBytes bounds the list of topics whose progress is asked for.
const maxTopicListBytes = 64 << 10

// tableWithRate is an offset table with one more field.
func tableWithRate[V any](field string, rate float64, rows []protocol.QueueRow[V]) ([]byte, error) {
	table, err := protocol.OffsetTable(rows)
	return fmt.Appendf(nil, `{%q:%.2f,%s`, field, rate, bytes.TrimPrefix(table, []byte("{"))), err
}

func consumeStats(c *call, a *admin.Admin) (*transport.Command, error) {
	consumerGroup, list := c.text("consumerGroup"), cmp.Or(c.Fields.Get("topicList"), c.Fields.Get("topic"))
	if len(list) > maxTopicListBytes {
		c.reject("the list of topics has %d bytes; give at most %d", len(list), maxTopicListBytes)
	}
	if c.Malformed != nil {
		return nil, c.Malformed
	}
	progress, err := a.Progress(consumerGroup, strings.FieldsFunc(list, func(r rune) bool { return r == ';' }))
	if err != nil {
		return nil, err
	}
	body, err := tableWithRate("consumeTps", progress.Rate, progress.Rows)
	return &transport.Command{Body: body}, err
}

// allConsumeStats is RocketMQ's ConsumeStatsList.
func allConsumeStats(c *call, a *admin.Admin) (*transport.Command, error) {
	all, err := a.AllProgress(c.text("isOrder") == "true")
	var tables [][]byte
	var lag, inFlight store.QueueOffset
	for _, consumerGroup := range slices.Sorted(maps.Keys(all)) {
		table, err := tableWithRate("consumeTps", all[consumerGroup].Rate, all[consumerGroup].Rows)
		if err != nil {
			return nil, err
		}
		tables = append(tables, fmt.Appendf(nil, `{%q:[%s]}`, consumerGroup, table))
		for _, row := range all[consumerGroup].Rows {
			lag, inFlight = lag+row.Value.End-row.Value.Committed, inFlight+row.Value.Popped-row.Value.Committed
		}
	}
	body := fmt.Appendf(nil, `{"consumeStatsList":[%s],"totalDiff":%d,"totalInflightDiff":%d}`, bytes.Join(tables, []byte(",")), lag, inFlight)
	return &transport.Command{Body: body}, err
}

// topicConsumers answers for the whole cluster, since tools ask only one broker name.
func topicConsumers(c *call, a *admin.Admin) (*transport.Command, error) {
	names, err := a.TopicConsumers(c.text("topic"))
	return withJSON(map[string]any{"groupList": names}, err)
}

func consumedTopics(c *call, a *admin.Admin) (*transport.Command, error) {
	return withTopics(a.ConsumedTopics(c.text("group")))
}

func timeSpans(c *call, a *admin.Admin) (*transport.Command, error) {
	spans, err := a.TimeSpans(c.text("group"), c.text("topic"))
	return withJSON(map[string]any{"consumeTimeSpanSet": spans}, err)
}

func runtimeInfo(c *call, a *admin.Admin) (*transport.Command, error) {
	table, err := a.RuntimeInfo(transport.Version, c.port.server.started)
	return withJSON(map[string]any{"table": table}, err)
}

func viewStats(c *call, a *admin.Admin) (*transport.Command, error) {
	return withJSON(a.Figure(c.text("statsName"), c.text("statsKey")))
}
