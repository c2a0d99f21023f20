package remoting

import (
	"errors"
	"strings"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/store"
	"github.com/raftmq/raftmq/transport"
)

func serveOffsets(b *Server) {
	b.brokerRequests.inOrder(protocol.UpdateConsumerOffset, consumes, commitOffset)
	b.brokerRequests.inOrder(protocol.QueryConsumerOffset, consumes, func(c *call) {
		c.detach(func() {
			response, err := queryOffset(c)
			if kind := core.KindOf(err); c.misreadsRefusal() && (kind == core.Unavailable || kind == core.Busy) {
				c.Drop()
				return
			}
			c.answer(response, err)
		})
	})
	b.brokerRequests.add(protocol.SearchOffsetByTime, usesTopic, searchOffset)
	b.brokerRequests.add(protocol.GetEarliestStoreTime, usesTopic, earliestStoreTime)
	b.brokerRequests.add(protocol.GetMinOffset, usesTopic, func(c *call) (*transport.Command, error) {
		bounds, err := queueBounds(c)
		if err == nil {
			c.group.NoteSeek(c.ctx, c.topic(), c.int32("queueId"))
		}
		return withNumber("offset", bounds.Min, err)
	})
	b.brokerRequests.add(protocol.GetMaxOffset, usesTopic, func(c *call) (*transport.Command, error) {
		topic, queue := c.topic(), c.int32("queueId")
		if c.invalid != nil {
			return nil, c.invalid
		}
		end, err := c.group.QueueEnd(c.ctx, topic, queue)
		return withNumber("offset", end, err)
	})
}

func commitOffset(c *call) {
	commit := &fsm.CommitOffset{ConsumerGroupQueue: c.groupQueue(), Offset: store.QueueOffset(c.int64("commitOffset"))}
	if c.invalid != nil {
		c.answer(nil, c.invalid)
		return
	}
	// mqadmin moves offsets this way. A consumer heartbeats, and a Java one seldom waits for the answer.
	if c.Language == transport.LanguageJava && !c.OneWay() && c.heartbeater.Load() == nil {
		c.audited, c.subject = true, []string{commit.ConsumerGroup}
	}
	c.group.CommitOffset(c.ctx, commit, func(err error) {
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

func queryOffset(c *call) (*transport.Command, error) {
	queue := c.groupQueue()
	if c.invalid != nil {
		return nil, c.invalid
	}
	offset, err := c.group.ResumeOffset(c.ctx, queue, c.Fields.Get("setZeroIfNotFound") != "false")
	return withNumber("offset", offset, err)
}

func queueBounds(c *call) (store.Bounds, error) {
	topic, queue := c.text("topic"), c.int32("queueId")
	if c.invalid != nil {
		return store.Bounds{}, c.invalid
	}
	return c.group.QueueBounds(c.ctx, topic, queue)
}

func searchOffset(c *call) (*transport.Command, error) {
	topic, queue, time := c.topic(), c.int32("queueId"), c.int64("timestamp")
	boundary := strings.ToUpper(c.Fields.Get("boundaryType"))
	if boundary != "" && boundary != "LOWER" && boundary != "UPPER" {
		c.reject("field \"boundaryType\" is %.40q; give LOWER or UPPER", boundary)
	}
	if c.invalid != nil {
		return nil, c.invalid
	}
	offset, err := c.group.OffsetAt(c.ctx, topic, queue, time, boundary == "UPPER")
	if err == nil {
		c.group.NoteSeek(c.ctx, topic, queue)
	}
	return withNumber("offset", offset, err)
}

// earliestStoreTime answers -1 for an empty queue.
func earliestStoreTime(c *call) (*transport.Command, error) {
	bounds, err := queueBounds(c)
	if err != nil || bounds.Min == bounds.Max {
		return withNumber("timestamp", int64(-1), err)
	}
	first, err := c.group.StoreTimeIn(c.ctx, c.text("topic"), c.int32("queueId"), bounds.Min)
	if err != nil {
		return nil, err
	}
	return withNumber("timestamp", first, nil)
}
