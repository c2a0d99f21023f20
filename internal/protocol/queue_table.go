package protocol

import (
	"encoding/json"
	"fmt"
)

// Queue names one queue of a topic. The Go client relies on this order of fields.
type Queue struct {
	Broker string `json:"brokerName"`
	ID     int32  `json:"queueId"`
	Topic  string `json:"topic"`
}

// QueueRow is one entry of an offset table.
type QueueRow[V any] struct {
	Queue Queue
	Value V
}

// OffsetTable writes {"offsetTable":{QUEUE:VALUE,...}}. Its keys are objects, as fastjson
// writes and expects them, so the result is not JSON.
func OffsetTable[V any](rows []QueueRow[V]) ([]byte, error) {
	body := []byte(`{"offsetTable":{`)
	for i, row := range rows {
		key, err := json.Marshal(row.Queue)
		if err != nil {
			return nil, err
		}
		value, err := json.Marshal(row.Value)
		if err != nil {
			return nil, err
		}
		if i > 0 {
			body = append(body, ',')
		}
		body = fmt.Appendf(body, "%s:%s", key, value)
	}
	return append(body, "}}"...), nil
}

// QueueStats is a value of the table that answers GetTopicStats.
type QueueStats struct {
	LastUpdate int64 `json:"lastUpdateTimestamp"`
	MaxOffset  int64 `json:"maxOffset"`
	MinOffset  int64 `json:"minOffset"`
}
