package fsm

import (
	"iter"
	"slices"
	"time"

	"github.com/raftmq/raftmq/internal/codec"
)

func init() {
	defineCommand[ConfirmReceive](125, level2)
	defineCommand[RenewLeases](126, level2)
	defineCommand[ReleaseLeases](127, level2)
}

// MaxLeaseTime is how long after its pop a message can be kept hidden by renewals.
const MaxLeaseTime = 3 * time.Hour

// Lease says whom a popped message went to. Its numbers mean nothing here, and 0 is none.
type Lease struct {
	// Holder is the client whose heartbeats keep the message hidden.
	Holder uint64
	// Receive is the request that took the message, until it is confirmed that its answer arrived.
	// Before that the message is not renewed, since its holder may know nothing of it.
	Receive uint64
}

// Fields implements codec.Value.
func (l *Lease) Fields(c *codec.Coder) {
	if c.Added(level2, *l != Lease{}) {
		codec.Int(c, &l.Holder)
		codec.Int(c, &l.Receive)
	}
}

// messagesOf yields a consumer group's messages in flight, in no order. They may be changed in place.
func (t *popTable) messagesOf(consumerGroup string) iter.Seq2[TopicQueue, *inflightMessage] {
	return func(yield func(TopicQueue, *inflightMessage) bool) {
		for topic, consumerGroups := range t.rows {
			for queue, q := range consumerGroups[consumerGroup] {
				for i := range q.inflight {
					if !yield(TopicQueue{topic, queue}, &q.inflight[i]) {
						return
					}
				}
			}
		}
	}
}

// confirm takes note that the answer to a receive has reached its client.
func (t *popTable) confirm(topic, consumerGroup string, receive uint64) {
	for _, q := range t.rows[topic][consumerGroup] {
		for i := range q.inflight {
			if lease := &q.inflight[i].lease; lease.Receive == receive {
				lease.Receive = 0
			}
		}
	}
}

// confirmBy is confirm for a client that has used its receipt of a message with that lease.
func (t *popTable) confirmBy(at ConsumerGroupQueue, lease Lease) {
	if lease.Holder != 0 && lease.Receive != 0 {
		t.confirm(at.Topic, at.ConsumerGroup, lease.Receive)
	}
}

// ConfirmReceive says that the answer to a receive has reached its client. Using one of its receipts says so too.
type ConfirmReceive struct {
	Topic, ConsumerGroup string
	Receive              uint64
}

// Fields implements codec.Value.
func (r *ConfirmReceive) Fields(c *codec.Coder) {
	codec.String(c, &r.Topic)
	codec.String(c, &r.ConsumerGroup)
	codec.Int(c, &r.Receive)
}

func (r *ConfirmReceive) apply(s *state) (codec.Value, error) {
	s.pops.confirm(r.Topic, r.ConsumerGroup, r.Receive)
	return nil, nil
}

// RenewLeases keeps a holder's confirmed messages hidden for a time from now. Their receipts stay valid.
type RenewLeases struct {
	ConsumerGroup string
	Holder        uint64
	// Invisible is in milliseconds.
	Invisible int64
}

// Fields implements codec.Value.
func (r *RenewLeases) Fields(c *codec.Coder) {
	codec.String(c, &r.ConsumerGroup)
	codec.Int(c, &r.Holder)
	codec.Int(c, &r.Invisible)
}

func (r *RenewLeases) apply(s *state) (codec.Value, error) {
	for _, m := range s.pops.messagesOf(r.ConsumerGroup) {
		if r.Holder != 0 && m.lease == (Lease{Holder: r.Holder}) {
			m.visibleAt = max(m.visibleAt, min(s.now+r.Invisible, m.popTime+MaxLeaseTime.Milliseconds()))
		}
	}
	return nil, nil
}

// ReleaseLeases makes messages visible at once: those of an unconfirmed receive, or without one all of a holder's.
type ReleaseLeases struct {
	ConsumerGroup string
	Lease
	// Unseen says that the client never got them, so that their delivery does not count.
	Unseen bool
}

// Fields implements codec.Value.
func (r *ReleaseLeases) Fields(c *codec.Coder) {
	codec.String(c, &r.ConsumerGroup)
	r.Lease.Fields(c)
	codec.Bool(c, &r.Unseen)
}

func (r *ReleaseLeases) apply(s *state) (codec.Value, error) {
	var reopened []TopicQueue
	for at, m := range s.pops.messagesOf(r.ConsumerGroup) {
		if m.lease == (Lease{}) || m.lease.Holder != r.Holder || r.Receive != 0 && m.lease.Receive != r.Receive {
			continue
		}
		if m.lease, m.visibleAt = (Lease{}), min(m.visibleAt, s.now); r.Unseen {
			m.redeliveries-- // the next pop adds it again
		}
		if len(reopened) == 0 || reopened[len(reopened)-1] != at {
			reopened = append(reopened, at)
		}
	}
	slices.SortFunc(reopened, TopicQueue.compare)
	for _, at := range reopened {
		s.emit(QueueReopened{at})
	}
	return nil, nil
}

// Leases returns those of a holder's receives that are unconfirmed, and the log's time at which the
// first of all its messages becomes visible, or 0 if it holds none.
func (v GroupView) Leases(consumerGroup string, holder uint64) (unconfirmed []uint64, firstVisible int64) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	for _, m := range v.state.pops.messagesOf(consumerGroup) {
		if m.lease.Holder != holder {
			continue
		}
		if firstVisible == 0 || m.visibleAt < firstVisible {
			firstVisible = m.visibleAt
		}
		if m.lease.Receive != 0 && !slices.Contains(unconfirmed, m.lease.Receive) {
			unconfirmed = append(unconfirmed, m.lease.Receive)
		}
	}
	return unconfirmed, firstVisible
}
