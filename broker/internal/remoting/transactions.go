package remoting

import (
	"context"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/transaction"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/store"
	"github.com/raftmq/raftmq/transport"
)

// A producer answers a check at the address that it came from, which may be another group's port.
// It echoes tranStateTableOffset, so that field names the half's group: 0, as in the answer to a
// send, is the port's own, and a check gives the group's index plus one.
const halfGroupField = "tranStateTableOffset"

func serveTransactions(b *Server) {
	b.brokerRequests.inOrder(protocol.EndTransaction, byHandler, endTransaction)
	b.brokerRequests.add(protocol.ResumeChecks, adminChange, func(c *call) (*transport.Command, error) {
		id := c.text("msgId")
		_, offset, err := record.ParseOffsetID(id)
		if err != nil {
			return nil, core.Invalid.Errorf("%.60q is no offset id; give that of a message in %s", id, protocol.GivenUpTopic)
		}
		c.subject = []string{id}
		return nil, b.Transactions.Resume(c.ctx, c.group, store.LogOffset(offset))
	})
}

// endTransaction submits a connection's verdicts in the order of their arrival, so that the first
// one stands. A verdict outlives its connection, which a producer may close right after it.
func endTransaction(c *call) {
	state := c.int32("commitOrRollback")
	if state != record.TransactionNone && state != record.TransactionCommit && state != record.TransactionRollback {
		c.reject("field \"commitOrRollback\" is %d; give 8 (commit), 12 (roll back) or 0 (unknown)", state)
	}
	verdict := transaction.Verdict{
		Producer: c.text("producerGroup"),
		Half:     store.LogOffset(c.int64("commitLogOffset")),
		Commit:   state == record.TransactionCommit,
		MaySend:  func(topic string) error { return c.caller.MayUseTopic(topic, fsm.Publish) },
	}
	g := halfGroup(c)
	if c.invalid != nil || state == record.TransactionNone {
		c.answer(nil, c.invalid)
		return
	}
	previous, submitted := c.lastVerdict, make(chan struct{})
	c.lastVerdict = submitted
	c.detach(func() {
		defer close(submitted)
		if previous != nil {
			<-previous
		}
		c.broker.Transactions.End(context.WithoutCancel(c.ctx), g, verdict, func(err error) { c.answer(nil, err) })
	})
}

func halfGroup(c *call) *core.Group {
	groups, n := c.broker.Core.Groups(), c.int64Or(halfGroupField, 0)
	if n < 0 || n > int64(len(groups)) {
		c.reject("field %q is %d; give the value from the send's answer or from the check", halfGroupField, n)
	} else if n > 0 {
		return groups[n-1]
	}
	return c.group
}

// CheckTransaction implements transaction.Session.
func (s *session) CheckTransaction(check *transaction.Check, half record.Record) error {
	// Anyone may join a producer group, so the check goes only to whoever could have sent the message.
	if err := s.broker.Access.Again(*s.heartbeater.Load()).MayUseTopic(half.Topic(), fsm.Publish); err != nil {
		return err
	}
	key := string(half.Property(record.PropUniqueKey))
	var fields transport.Fields
	fields.AddInt("commitLogOffset", int64(check.Half))
	fields.AddInt(halfGroupField, int64(check.Group)+1)
	fields.Add("msgId", key)
	fields.Add("transactionId", key)
	fields.Add("offsetMsgId", record.OffsetID(half.Message().StoreHost, int64(check.Half)))
	fields.Add("topic", half.Topic())
	fields.Add("bname", s.group.Name())
	return s.conn.Notify(&transport.Command{Code: protocol.CheckTransactionState, Fields: fields, Body: half})
}
