package fsm

import (
	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/store"
)

// state is all that commands read and change.
type state struct {
	store        *store.Store
	segmentBytes int64   // fixed at founding, so the same on every replica
	events       []Event // of the entry being applied
	coder        codec.Coder

	now            int64 // the log's clock, Unix ms; it never runs backwards
	topics         topicTable
	offsets        offsetTable
	consumerGroups consumerGroupTable
	members        memberTable
	timers         timerTable
	halves         halfTable
	dedup          dedupTable
	locks          lockTable
	pops           popTable
	popModes       popModeTable
	resets         resetTable
	roster         Roster
	level          levelTable
	users          userTable
}

// tables lists what a checkpoint holds, under the names that it has there. A table's zero value
// is its empty state, which it keeps when an older checkpoint lacks it.
func (s *state) tables() []namedTable {
	return []namedTable{
		{"topics", &s.topics},
		{"offsets", &s.offsets},
		{"consumer-groups", &s.consumerGroups},
		{"members", &s.members},
		{"timers", &s.timers},
		{"halves", &s.halves},
		{"dedup", &s.dedup},
		{"locks", &s.locks},
		{"pops", &s.pops},
		{"pop-modes", &s.popModes},
		{"resets", &s.resets},
		{"roster", &s.roster},
		{"level", &s.level},
		{"users", &s.users},
	}
}

type namedTable struct {
	name  string
	table codec.Value
}

// A topicOwner is a table with rows that go when their topic is deleted.
type topicOwner interface{ dropTopic(topic string) }

// A consumerGroupOwner is a table with rows that go when their consumer group's progress is erased.
type consumerGroupOwner interface{ dropConsumerGroup(group string) }

// eachTable calls visit for every table that is a T.
func eachTable[T any](s *state, visit func(T)) {
	for _, named := range s.tables() {
		if table, ok := named.table.(T); ok {
			visit(table)
		}
	}
}

// inner returns outer[key], first adding an empty map, and outer itself, if missing.
func inner[O ~map[K]M, K comparable, M ~map[L]V, L comparable, V any](outer *O, key K) M {
	m := (*outer)[key]
	if m == nil {
		m = M{}
		put(outer, key, m)
	}
	return m
}

// put stores a value in a map that may be nil.
func put[M ~map[K]V, K comparable, V any](m *M, key K, value V) {
	if *m == nil {
		*m = M{}
	}
	(*m)[key] = value
}
