package remoting

import (
	"cmp"
	"slices"

	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
)

// serveLocks keeps the two requests in order, since a one-way unlock may be followed by a lock at once.
func serveLocks(b *Server) {
	b.brokerRequests.inOrder(protocol.LockQueues, byHandler, lockQueues)
	b.brokerRequests.inOrder(protocol.UnlockQueues, byHandler, func(c *call) {
		if locks := decodeLocks(c); c.invalid != nil {
			c.answer(nil, c.invalid)
		} else {
			c.group.UnlockQueues(locks, func(err error) { c.answer(nil, err) })
		}
	})
}

// decodeLocks leaves out the queues of other broker names, which are not this group's to grant.
func decodeLocks(c *call) *fsm.LockQueues {
	var body protocol.LockRequest
	if c.decodeBody(&body) != nil {
		return nil
	}
	c.invalid = c.caller.MayUseGroup(body.Group)
	locks := &fsm.LockQueues{ConsumerGroup: body.Group, Client: body.Client, Address: c.conn.RemoteAddr().String()}
	for _, queue := range slices.DeleteFunc(body.Queues, func(q protocol.Queue) bool { return q.Broker != c.group.Name() }) {
		c.invalid = cmp.Or(c.invalid, c.caller.MayUseTopic(queue.Topic, fsm.Subscribe))
		locks.Queues = append(locks.Queues, fsm.TopicQueue{Topic: queue.Topic, Queue: queue.ID})
	}
	return locks
}

func lockQueues(c *call) {
	locks := decodeLocks(c)
	if c.invalid != nil {
		c.answer(nil, c.invalid)
		return
	}
	c.group.LockQueues(locks, func(granted []int, err error) {
		if err != nil {
			c.answer(nil, err)
			return
		}
		body := protocol.LockedQueues{Queues: make([]protocol.Queue, len(granted))}
		for i, position := range granted {
			body.Queues[i] = c.queue(locks.Queues[position].Topic, locks.Queues[position].Queue)
		}
		c.answer(withJSON(body))
	})
}

// queue names a queue of the call's group as clients do.
func (c *call) queue(topic string, id int32) protocol.Queue {
	return protocol.Queue{Broker: c.group.Name(), ID: id, Topic: topic}
}
