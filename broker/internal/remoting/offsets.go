package remoting

import (
	"cmp"
	"errors"
	"strconv"
	"strings"

	"github.com/raftmq/raftmq/broker/internal/admin"
	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/reset"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/store"
	"github.com/raftmq/raftmq/transport"
)

func commitOffset(c *call) {
	commit := &fsm.CommitOffset{ConsumerGroupQueue: c.consumerGroupQueue(), Offset: store.QueueOffset(c.int64("commitOffset"))}
	// mqadmin moves offsets this way. A consumer heartbeats, and a Java one seldom waits for the answer.
	if c.Language == transport.LanguageJava && !c.OneWay() && !c.shared.HasHeartbeat() {
		c.Audited, c.subject = true, []string{commit.ConsumerGroup}
	}
	c.CommitOffset(commit, func(err error) {
		// As in RocketMQ this is no error: the admin API commits just before it resets one queue.
		if errors.Is(err, fsm.ErrCommitOverruled) {
			c.Reply(&transport.Command{Remark: err.Error()})
			return
		}
		c.answer(nil, err)
	})
}

// misreadsRefusal reports whether the call asks for a group's offset, for a client that may take any
// refusal for "there is none" and go to the queue's end, as Java's 4.x does. It asks again after a
// time-out. The clients that send setZeroIfNotFound go by the code.
func (c *call) misreadsRefusal() bool {
	return int16(c.Code) == protocol.QueryConsumerOffset && c.Fields.Get("setZeroIfNotFound") == ""
}

func queryOffset(c *call) {
	c.detach(func() {
		offset, err := c.ResumeOffset(c.consumerGroupQueue(), c.Fields.Get("setZeroIfNotFound") != "false")
		if kind := core.KindOf(err); c.misreadsRefusal() && (kind == core.Unavailable || kind == core.Busy) {
			c.Drop()
			return
		}
		c.answer(withOffset(offset, err))
	})
}

func minOffset(c *call) (*transport.Command, error) {
	return withOffset(c.QueueStart(c.text("topic"), c.int32("queueId")))
}

func maxOffset(c *call) (*transport.Command, error) {
	return withOffset(c.QueueEnd(c.topic(), c.int32("queueId")))
}

func searchOffset(c *call) (*transport.Command, error) {
	topic, queue, time := c.topic(), c.int32("queueId"), c.int64("timestamp")
	boundary := strings.ToUpper(c.Fields.Get("boundaryType"))
	if boundary != "" && boundary != "LOWER" && boundary != "UPPER" {
		c.reject("field \"boundaryType\" is %.40q; give LOWER or UPPER", boundary)
	}
	return withOffset(c.OffsetAt(topic, queue, time, boundary == "UPPER"))
}

func earliestStoreTime(c *call) (*transport.Command, error) {
	first, err := c.FirstStoreTime(c.text("topic"), c.int32("queueId"))
	return &transport.Command{Fields: transport.Fields{{Key: "timestamp", Value: strconv.FormatInt(first, 10)}}}, err
}

func withOffset(offset store.QueueOffset, err error) (*transport.Command, error) {
	return &transport.Command{Fields: transport.Fields{{Key: "offset", Value: strconv.FormatInt(int64(offset), 10)}}}, err
}

// noOffset is what clients put in the offset field when the time decides.
const noOffset = -1

func resetOffsets(c *call, a *admin.Admin) (*transport.Command, error) {
	request := &reset.Request{
		ConsumerGroupQueue: fsm.ConsumerGroupQueue{Topic: c.text("topic"), ConsumerGroup: c.text("group"), Queue: c.int32Or("queueId", core.AnyQueue)},
		Time:               c.int64("timestamp"),
	}
	if offset := store.QueueOffset(c.int64Or("offset", noOffset)); offset != noOffset {
		request.Offset = &offset
	}
	// The admin API cannot set isForce when it names a queue.
	request.OnlyBack = request.Queue == core.AnyQueue && c.has("isForce") && !c.isSet("isForce")
	if c.Malformed != nil {
		return nil, c.Malformed
	}
	positions, err := a.ResetHere(request)
	body, unencoded := positionTable(c.port.group.Name(), request.Topic, positions)
	return &transport.Command{Body: body}, cmp.Or(err, unencoded)
}

// cloneOffsets resets one consumer group to where another is, on a topic or on all of them.
func cloneOffsets(c *call, a *admin.Admin) (*transport.Command, error) {
	from, to, only := c.text("srcGroup"), c.text("destGroup"), c.Fields.Get("topic")
	if c.Malformed != nil {
		return nil, c.Malformed
	}
	return nil, a.CloneOffsets(from, to, only, c.isSet("offline"))
}

func positionTable(broker, topic string, positions []fsm.Position) ([]byte, error) {
	rows := make([]protocol.QueueRow[store.QueueOffset], len(positions))
	for i, position := range positions {
		rows[i].Queue, rows[i].Value = protocol.Queue{Broker: broker, ID: position.Queue, Topic: topic}, position.Offset
	}
	return protocol.OffsetTable(rows)
}
