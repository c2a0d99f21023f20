package transaction

import (
	"cmp"
	"context"
	"strconv"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/store"
)

// Resume makes a message that was given up undecided again, with all of its checks before it. The copy
// in protocol.GivenUpTopic stays, so each call starts a transaction of its own.
func (s *Service) Resume(ctx context.Context, g *core.Group, givenUp store.LogOffset) error {
	if err := cmp.Or(s.core.CheckRoom(), g.RefreshQueues(ctx)); err != nil {
		return err
	}
	if _, undecided := g.FSM().Half(givenUp); undecided {
		return core.IllegalOperation.Errorf("the transaction at offset %d is undecided and its checks go on; there is nothing to resume", givenUp)
	}
	r, grant, err := g.Message(ctx, core.Copying, givenUp)
	if err != nil {
		return err
	}
	defer grant.Release()
	if r.Topic() != protocol.GivenUpTopic {
		return core.IllegalOperation.Errorf("the message at offset %d of %s was not given up; give the id of one in %s", givenUp, g.Name(), protocol.GivenUpTopic)
	}
	m := r.Message()
	queue, _ := strconv.ParseInt(m.Properties.Get(record.PropRealQueueID), 10, 32)
	topic, err := g.Topic(ctx, m.Properties.Get(record.PropRealTopic))
	if err != nil {
		return err
	}
	m.Topic, m.QueueID = topic.Name, int32(queue)%topic.Queues()
	m.Properties = m.Properties.Without(record.PropRealTopic, record.PropRealQueueID, record.PropTransactionCheckTimes)
	return g.Do(&fsm.Prepare{CheckAt: s.core.Node.Now().UnixMilli(), Record: core.Encode(m, record.TransactionPrepared)}, nil)
}
