package harness

import (
	"encoding/json"
	"strconv"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/transport"
)

// Reader is the consumer group in whose name Pull and ReadQueue read.
const Reader = "harness-reader"

// SendRequest builds a send of one message.
func SendRequest(topic string, queue int, tag, body string) *transport.Command {
	return Request(protocol.SendMessage, Fields{
		"producerGroup": "harness", "topic": topic, "queueId": queue,
		"defaultTopic": protocol.AutoCreateTopic, "defaultTopicQueueNums": 4,
		"sysFlag": 0, "flag": 0, "bornTimestamp": time.Now().UnixMilli(),
		"properties": record.Properties("").With(record.PropTags, tag),
	}, []byte(body))
}

// TimerRequest builds a send to queue 0 that a property, such as record.PropTimerDelaySec, delays.
func TimerRequest(topic, body, property, value string) *transport.Command {
	request := SendRequest(topic, 0, "", body)
	request.Fields.Add("properties", string(record.Properties("").With(property, value)))
	return request
}

// PullRequest builds a pull of every tag that is answered at once. Fields in more replace its own.
func PullRequest(topic string, queue int, offset int64, more Fields) *transport.Command {
	fields := Fields{
		"consumerGroup": Reader, "topic": topic, "queueId": queue, "queueOffset": offset, "maxMsgNums": 32,
		"sysFlag": protocol.PullHasSubscription, "subscription": "*", "expressionType": "TAG", "subVersion": 0,
		"commitOffset": 0, "suspendTimeoutMillis": 15000,
	}
	for key, value := range more {
		fields[key] = value
	}
	return Request(protocol.PullMessage, fields, nil)
}

// OffsetRequest builds a query of a group's committed offset.
func OffsetRequest(group, topic string, queue int) *transport.Command {
	return Request(protocol.QueryConsumerOffset, Fields{"consumerGroup": group, "topic": topic, "queueId": queue}, nil)
}

// PutTopic creates or changes a topic in this connection's group.
func (c *Conn) PutTopic(topic string, queues int) {
	c.t.Helper()
	c.Do(Request(protocol.PutTopic, Fields{
		"topic": topic, "defaultTopic": protocol.AutoCreateTopic, "readQueueNums": queues, "writeQueueNums": queues,
		"perm": protocol.PermRead | protocol.PermWrite, "topicFilterType": "SINGLE_TAG", "order": false,
	}, nil))
}

// Send stores one message and returns its queue offset.
func (c *Conn) Send(topic string, queue int, tag, body string) int64 {
	c.t.Helper()
	return c.Int(c.Do(SendRequest(topic, queue, tag, body)), "queueOffset")
}

// CommitOffset stores a group's offset.
func (c *Conn) CommitOffset(group, topic string, queue int, offset int64) {
	c.t.Helper()
	c.Do(Request(protocol.UpdateConsumerOffset, Fields{
		"consumerGroup": group, "topic": topic, "queueId": queue, "commitOffset": offset,
	}, nil))
}

// Offset returns a group's committed offset.
func (c *Conn) Offset(group, topic string, queue int) int64 {
	c.t.Helper()
	return c.Int(c.Do(OffsetRequest(group, topic, queue)), "offset")
}

// Bounds returns the queue offsets [from, to) that a queue holds.
func (c *Conn) Bounds(topic string, queue int) (from, to int64) {
	c.t.Helper()
	fields := Fields{"topic": topic, "queueId": queue}
	from = c.Int(c.Do(Request(protocol.GetMinOffset, fields, nil)), "offset")
	to = c.Int(c.Do(Request(protocol.GetMaxOffset, fields, nil)), "offset")
	return from, to
}

// ReadQueue returns all that a queue holds, and requires its offsets to have no gap.
func (c *Conn) ReadQueue(topic string, queue int) (records []record.Record) {
	c.t.Helper()
	held := Fields{"sysFlag": protocol.PullHasSubscription | protocol.PullMayBeHeld}
	for next, end := c.Bounds(topic, queue); next < end; {
		batch := c.Records(c.Do(PullRequest(topic, queue, next, held)))
		require.NotEmpty(c.t, batch)
		for _, r := range batch {
			require.Equal(c.t, next, r.QueueOffset(), "gap in queue %d of %s at %v", queue, topic, c.RemoteAddr())
			next++
		}
		records = append(records, batch...)
	}
	return records
}

// Route returns a name server's route for a topic, or false if it knows no such topic.
func (c *Conn) Route(topic string) (route protocol.Route, ok bool) {
	c.t.Helper()
	response := c.Ask(Request(protocol.GetRoute, Fields{"topic": topic}, nil))
	if response.Code == protocol.TopicNotExist {
		return route, false
	}
	require.Equal(c.t, protocol.Success, response.Code, response.Remark)
	require.NoError(c.t, json.Unmarshal(response.Body, &route))
	return route, true
}

// Int returns a numeric field of a response.
func (c *Conn) Int(response *transport.Command, field string) int64 {
	c.t.Helper()
	value, err := strconv.ParseInt(response.Fields.Get(field), 10, 64)
	require.NoError(c.t, err, "field %s", field)
	return value
}

// Records returns the records in a response, with their checksums verified.
func (c *Conn) Records(response *transport.Command) (records []record.Record) {
	c.t.Helper()
	for body := response.Body; len(body) > 0; {
		r, rest, err := record.Cut(body)
		require.NoError(c.t, err)
		require.NoError(c.t, r.Verify())
		records, body = append(records, r), rest
	}
	return records
}

// Bodies returns the body of each record.
func Bodies(records []record.Record) (bodies []string) {
	for _, r := range records {
		bodies = append(bodies, string(r.Body()))
	}
	return bodies
}
