package fsm

import (
	"cmp"
	"maps"

	"github.com/raftmq/raftmq/internal/codec"
)

func init() {
	defineCommand[LockQueues](110, level1)
	defineCommand[UnlockQueues](111, level1)
}

const (
	// lockMillis is how long a lock lasts without renewal. Clients trust one for half as long.
	lockMillis = 60_000
	// maxLocks bounds a consumer group's queue locks.
	maxLocks = 500_000
)

// TopicQueue is one queue of a topic.
type TopicQueue struct {
	Topic string
	Queue int32
}

// Fields implements codec.Value.
func (q *TopicQueue) Fields(c *codec.Coder) {
	codec.String(c, &q.Topic)
	codec.Int(c, &q.Queue)
}

func (q TopicQueue) compare(other TopicQueue) int {
	return cmp.Or(cmp.Compare(q.Topic, other.Topic), cmp.Compare(q.Queue, other.Queue))
}

type lock struct {
	client  string
	expires int64
	// address is that of the connection that last asked for it.
	address string
}

func (l *lock) Fields(c *codec.Coder) {
	codec.String(c, &l.client)
	codec.Int(c, &l.expires)
	if c.Added(level2, l.address != "") {
		codec.String(c, &l.address)
	}
}

// lockTable holds the locks of ordered consumers. An expired one stays until the next sweep.
type lockTable struct {
	rows      map[string]map[TopicQueue]lock
	held      tally
	nextSweep int64
}

func (t *lockTable) Fields(c *codec.Coder) {
	codec.Map(c, &t.rows, codec.String, func(c *codec.Coder, locks *map[TopicQueue]lock) {
		codec.MapFunc(c, locks, TopicQueue.compare, codec.Struct, codec.Struct)
	})
	codec.Int(c, &t.held.total)
	codec.Int(c, &t.nextSweep)
	if c.Decoding() {
		t.held = tally{}
		for consumerGroup, locks := range t.rows {
			t.held.add(consumerGroup, len(locks))
		}
	}
}

func (t *lockTable) dropTopic(topic string) {
	t.dropAll(func(q TopicQueue, _ lock) bool { return q.Topic == topic })
}

func (t *lockTable) dropAll(match func(TopicQueue, lock) bool) {
	for consumerGroup, locks := range t.rows {
		before := len(locks)
		maps.DeleteFunc(locks, match)
		if t.held.add(consumerGroup, len(locks)-before); len(locks) == 0 {
			delete(t.rows, consumerGroup)
		}
	}
}

// sweep drops the expired locks, once in a while.
func (t *lockTable) sweep(now int64) {
	if now >= t.nextSweep {
		t.dropAll(func(_ TopicQueue, held lock) bool { return held.expires <= now })
		t.nextSweep = now + lockMillis
	}
}

func (t *lockTable) trim(s *state) { t.sweep(s.now) }

// LockQueues takes or renews a client's locks. Its result is Locked, which leaves out the queues
// that do not exist, that another client holds, or that are beyond the consumer group's share. If
// that leaves none, it is refused with the Excess, though it may have swept expired locks.
type LockQueues struct {
	ConsumerGroup, Client string
	Queues                []TopicQueue
	// Address, if known, is that of the client's connection. A lock stays with its host, since a client
	// id need not be unique. If SharedID says that this one is not, it stays with its connection.
	Address  string
	SharedID bool
}

// owns reports whether a lock is the requester's.
func (l *LockQueues) owns(held lock) bool {
	return held.client == l.Client &&
		(held.address == l.Address || held.address == "" || l.Address == "" || !l.SharedID && hostOf(held.address) == hostOf(l.Address))
}

// Fields implements codec.Value.
func (l *LockQueues) Fields(c *codec.Coder) {
	codec.String(c, &l.ConsumerGroup)
	codec.String(c, &l.Client)
	codec.Slice(c, &l.Queues, codec.Struct)
	if c.Added(level2, l.Address != "") {
		codec.String(c, &l.Address)
		codec.Bool(c, &l.SharedID)
	}
}

// Locked says which locks were granted.
type Locked struct {
	// Granted holds positions in LockQueues.Queues.
	Granted []int
}

// Fields implements codec.Value.
func (l *Locked) Fields(c *codec.Coder) { codec.Slice(c, &l.Granted, codec.Int) }

func (l *LockQueues) apply(s *state) (codec.Value, error) {
	t := &s.locks
	t.sweep(s.now)
	result := &Locked{}
	var excess *Excess
	for i, q := range l.Queues {
		held, exists := t.rows[l.ConsumerGroup][q]
		if held.expires > s.now && !l.owns(held) || s.checkQueue(q.Topic, q.Queue) != nil {
			continue
		}
		if !exists {
			if excess = cmp.Or(excess, s.excess(locks, l.ConsumerGroup, 1)); excess != nil {
				continue
			}
			t.held.add(l.ConsumerGroup, 1)
		}
		inner(&t.rows, l.ConsumerGroup)[q] = lock{l.Client, s.now + lockMillis, l.Address}
		result.Granted = append(result.Granted, i)
	}
	if excess != nil {
		if len(result.Granted) == 0 && s.at(level2) {
			return nil, excess
		}
		s.emit(excess)
	}
	return result, nil
}

// UnlockQueues releases those of the queues that the client holds.
type UnlockQueues LockQueues

// Fields implements codec.Value.
func (u *UnlockQueues) Fields(c *codec.Coder) { (*LockQueues)(u).Fields(c) }

func (u *UnlockQueues) apply(s *state) (codec.Value, error) {
	for _, q := range u.Queues {
		if held, exists := s.locks.rows[u.ConsumerGroup][q]; exists && (*LockQueues)(u).owns(held) {
			removeInner(s.locks.rows, u.ConsumerGroup, q)
			s.locks.held.add(u.ConsumerGroup, -1)
		}
	}
	return nil, nil
}

// HoldsLock reports whether any member of a consumer group holds a lock that is live for an entry stamped with now.
func (v GroupView) HoldsLock(consumerGroup string, now int64) bool {
	v.tables.RLock()
	defer v.tables.RUnlock()
	for _, held := range v.state.locks.rows[consumerGroup] {
		if held.expires > max(now, v.state.now) {
			return true
		}
	}
	return false
}
