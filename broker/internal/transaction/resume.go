package transaction

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"strconv"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/store"
)

// Resume makes a message that was given up undecided again, with all of its checks before it. The copy
// in protocol.GivenUpTopic stays, and cannot be resumed again.
func (s *Service) Resume(ctx context.Context, g *core.Group, givenUp store.LogOffset) error {
	s.resuming.Lock()
	defer s.resuming.Unlock()
	if err := cmp.Or(s.core.CheckSpace(), g.RefreshQueues(ctx)); err != nil {
		return err
	}
	if _, undecided := g.Tables().Half(givenUp); undecided {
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
	if err := checkNotResumed(ctx, g, &m, givenUp); err != nil {
		return err
	}
	return g.Do(&fsm.Prepare{CheckAt: s.core.Clock.Now().UnixMilli(), Record: core.Encode(m, record.TransactionPrepared)}, nil)
}

// checkNotResumed refuses a message that has been in its own topic since it was given up, or it could
// be committed twice. A node without a key index cannot tell.
func checkNotResumed(ctx context.Context, g *core.Group, m *record.Message, givenUp store.LogOffset) error {
	if err := g.AwaitIndex(ctx); err != nil {
		return err
	}
	for r, err := range g.Store().Search(store.Query{Topic: m.Topic, Key: m.Properties.Get(record.PropUniqueKey), Unique: true, From: givenUp}) {
		if errors.Is(err, store.ErrNoIndex) {
			break
		} else if err != nil {
			return err
		}
		if later := r.Message(); later.BornTime == m.BornTime && bytes.Equal(later.Body, m.Body) {
			return core.IllegalOperation.Errorf("the message at offset %d of %s has been resumed already; if it was given up again, give the id of its newest copy in %s",
				givenUp, g.Name(), protocol.GivenUpTopic)
		}
	}
	return nil
}
