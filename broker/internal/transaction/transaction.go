// Package transaction keeps half messages from consumers until their producer commits them, and asks
// the producer about those that stay undecided.
package transaction

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/timer"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/iosync"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/store"
)

const (
	// maxWait is how long a half that is due for a check waits for a producer of its group to connect.
	maxWait = 72 * time.Hour
	// neverSeconds, a century, stands in for any longer immunity, whose end might overflow.
	neverSeconds = 100 * 365 * 24 * 60 * 60
)

// Service runs transactions.
type Service struct {
	core     *core.Core
	resuming iosync.Mutex
	decide   core.Operation[relayedVerdict, string]
}

// Serve makes c store transactional sends as half messages, and check back in the groups that it leads.
func Serve(c *core.Core) *Service {
	s := &Service{core: c}
	s.decide = core.Define(c, "transaction/decide", s.serveRelayed)
	c.AddSendRule(s.prepare)
	c.Network.Handle(checkService, s.askLocally)
	c.OnGroup(func(g *core.Group) {
		plan := &schedule{}
		g.Every(checkTick, func(ctx context.Context) { s.checkBack(ctx, g, plan) })
	})
	return s
}

func (s *Service) prepare(_ *core.Group, send *core.Send, _ *core.Receipt) (fsm.Command, error) {
	if !send.Properties.Transactional() {
		return nil, nil
	}
	if err := core.CheckProducerGroupName(send.Properties.Get(record.PropProducerGroup)); err != nil {
		return nil, core.IllegalMessage.Errorf("a transactional message needs its group in property %s: %v", record.PropProducerGroup, err)
	}
	now := s.core.Clock.Now()
	if _, _, err := timer.LevelsOf(s.core).Requested(send.Properties, now); err != nil {
		return nil, err
	}
	wait, err := immunity(send.Properties, s.core.Settings().Transactions.Timeout)
	if err != nil {
		return nil, err
	}
	return &fsm.Prepare{CheckAt: now.Add(wait).UnixMilli(), Record: core.Encode(send.Message, record.TransactionPrepared)}, nil
}

// immunity returns the time before a half's first check, or usual if it asks for none.
func immunity(properties record.Properties, usual time.Duration) (time.Duration, error) {
	text := properties.Get(record.PropCheckImmunitySeconds)
	seconds, err := strconv.ParseInt(cmp.Or(text, "-1"), 10, 64)
	if err != nil {
		return 0, core.IllegalMessage.Errorf("property %s is %.40q; give a whole number of seconds", record.PropCheckImmunitySeconds, text)
	}
	if seconds < 0 {
		return usual, nil
	}
	return time.Duration(min(seconds, neverSeconds)) * time.Second, nil
}

// Verdict is a producer's decision on a transaction.
type Verdict struct {
	Producer string
	Half     store.LogOffset
	Commit   bool
	// MaySend refuses a topic that the producer has no right to.
	MaySend func(topic string) error `json:"-"`
}

// End waits for memory, submits a verdict and returns, so that verdicts take effect in the order of the calls. It calls
// done, which must not block, with the outcome.
func (s *Service) End(ctx context.Context, g *core.Group, verdict Verdict, done func(error)) {
	grant, err := admit(ctx, g, verdict)
	var command *fsm.Decide
	if err == nil {
		command, err = s.decision(g, verdict)
	}
	if err != nil {
		grant.Release()
		done(err)
		return
	}
	g.Submit(command, nil, func(err error) {
		grant.Release()
		if !errors.Is(err, fsm.ErrNoQueue) {
			done(err)
			return
		}
		go func() { // the topic has just lost the message's queue, so it needs another
			if err := g.Refresh(ctx); err != nil {
				done(err)
				return
			}
			s.End(ctx, g, verdict, done)
		}()
	})
}

// Decide is End that waits, and outlasts an election. A verdict that repeats the one in force is a success.
func (s *Service) Decide(ctx context.Context, g *core.Group, verdict Verdict) error {
	return s.core.Insist(ctx, func() error {
		outcome := make(chan error, 1)
		s.End(ctx, g, verdict, func(err error) { outcome <- err })
		err := <-outcome
		if !errors.Is(err, fsm.ErrNoHalf) {
			return err
		}
		if err := g.Refresh(ctx); err != nil {
			return err
		}
		switch committed, known := g.Tables().Verdict(verdict.Producer, verdict.Half); {
		case !known:
			return err
		case committed == verdict.Commit:
			return nil
		case committed:
			return core.IllegalOperation.Errorf("the transaction has been committed, and the first verdict stands")
		}
		return core.IllegalOperation.Errorf("the transaction has been rolled back or given up, and the first verdict stands")
	})
}

// admit checks a verdict, and waits for the memory that a commit takes.
func admit(ctx context.Context, g *core.Group, verdict Verdict) (grant core.Grant, err error) {
	half, ok := g.Tables().Half(verdict.Half)
	if !ok {
		if err := g.Refresh(ctx); err != nil {
			return grant, err
		}
		half, ok = g.Tables().Half(verdict.Half)
	}
	if !ok || half.Producer != verdict.Producer {
		return grant, fsm.ErrNoHalf
	}
	if err = verdict.MaySend(half.Topic); err == nil && verdict.Commit {
		_, grant, err = g.AdmitWaiting(ctx, core.Copying, half.Waiting)
	}
	return grant, err
}

func (s *Service) decision(g *core.Group, verdict Verdict) (*fsm.Decide, error) {
	half, undecided := g.Tables().Half(verdict.Half) // it may have moved during the wait
	if !undecided {
		return nil, fsm.ErrNoHalf
	}
	if !verdict.Commit {
		return &fsm.Decide{Half: half.ID}, nil
	}
	m, err := g.ReadWaiting(half.Waiting)
	if err != nil {
		return nil, err
	}
	m.PreparedOffset, m.Properties = int64(half.ID), m.Properties.Without(record.PropCheckImmunitySeconds)
	due, _, err := timer.LevelsOf(s.core).Requested(m.Properties, s.core.Clock.Now())
	return &fsm.Decide{Half: half.ID, Record: timer.Encode(m, record.TransactionCommit, due), Due: due}, err
}

// Resume makes a message that was given up undecided again, with all of its checks before it. The copy
// in protocol.GivenUpTopic stays, and cannot be resumed again.
func (s *Service) Resume(ctx context.Context, g *core.Group, givenUp store.LogOffset) error {
	s.resuming.Lock()
	defer s.resuming.Unlock()
	if err := cmp.Or(g.CheckSpace(), g.RefreshQueues(ctx)); err != nil {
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
