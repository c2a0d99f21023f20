package remoting

import (
	"encoding/json"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/reset"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/store"
	"github.com/raftmq/raftmq/transport"
)

// noOffset is what clients put in the offset field when the time decides.
const noOffset = -1

func serveResets(b *Server) {
	b.brokerRequests.add(protocol.CloneOffsets, adminChange, cloneOffsets)
	b.brokerRequests.add(protocol.ResetOffset, adminChange, func(c *call) (*transport.Command, error) {
		request := decodeReset(c)
		if c.invalid != nil {
			return nil, c.invalid
		}
		positions, err := b.Resets.Reset(c.ctx, c.group, request)
		if err != nil {
			return nil, err
		}
		body, err := positionTable(c.group.Name(), request.Topic, positions)
		return &transport.Command{Body: body}, err
	})
}

func decodeReset(c *call) *reset.Request {
	request := &reset.Request{
		ConsumerGroupQueue: fsm.ConsumerGroupQueue{Topic: c.text("topic"), ConsumerGroup: c.text("group"), Queue: c.int32Or("queueId", core.AnyQueue)},
		Time:               c.int64("timestamp"),
	}
	if offset := store.QueueOffset(c.int64Or("offset", noOffset)); offset != noOffset {
		request.Offset = &offset
	}
	// The admin API cannot set isForce when it names a queue.
	request.OnlyBack = request.Queue == core.AnyQueue && c.has("isForce") && !c.isSet("isForce")
	return request
}

// cloneOffsets resets one consumer group to where another is, on a topic or on all of them.
func cloneOffsets(c *call) (*transport.Command, error) {
	from, to, only := c.text("srcGroup"), c.text("destGroup"), c.Fields.Get("topic")
	if c.invalid != nil {
		return nil, c.invalid
	}
	if _, err := c.broker.Core.ConsumerGroup(c.ctx, to); err != nil {
		return nil, err
	}
	return nil, reset.Clone(c.ctx, c.group, from, to, only, c.isSet("offline"))
}

func positionTable(broker, topic string, positions []fsm.Position) ([]byte, error) {
	rows := make([]protocol.QueueRow[store.QueueOffset], len(positions))
	for i, position := range positions {
		rows[i].Queue, rows[i].Value = protocol.Queue{Broker: broker, ID: position.Queue, Topic: topic}, position.Offset
	}
	return protocol.OffsetTable(rows)
}

// positionList is the form of a notice that the C++ client reads, and so those that are built on it.
func positionList(notice *reset.Notice) ([]byte, error) {
	rows := make([]map[string]any, len(notice.Targets))
	for i, target := range notice.Targets {
		rows[i] = map[string]any{"brokerName": notice.Broker, "topic": notice.Topic, "queueId": target.Queue, "offset": target.Offset}
	}
	return json.Marshal(map[string]any{"offsetTable": rows})
}

// ResetOffsets implements reset.Session.
func (s *session) ResetOffsets(notice *reset.Notice) error {
	body, err := positionTable(notice.Broker, notice.Topic, notice.Targets)
	if s.speaksCPP.Load() {
		body, err = positionList(notice)
	}
	if err != nil {
		return err
	}
	push := &transport.Command{Code: protocol.ResetClientOffset, Body: body}
	push.Fields.Add("topic", notice.Topic)
	push.Fields.Add("group", notice.ConsumerGroup)
	push.Fields.AddInt("timestamp", notice.Time)
	push.Fields.Add("isForce", "true")
	return s.conn.Notify(push)
}
