package fsm

import (
	"cmp"
	"maps"
	"slices"

	"github.com/raftmq/raftmq/internal/codec"
)

// A queue offset means a message only within one history. A topic begins a new one when it is
// created again, and all topics do when the cluster is restored or recovered. Clients keep their
// offsets through both, so whoever read the former history is doubted until it has been served from this one.

const (
	// maxReaders bounds a consumer group's rows: one for each topic, and for each member if it broadcasts.
	maxReaders = 1_000_000
	// maxBroadcasters bounds those on one topic. Client ids come and go, so the oldest makes room.
	maxBroadcasters = 10_000
	// maxDeletedTopics bounds the deleted topics whose readers are remembered.
	maxDeletedTopics = 10_000
	// doubtMillis is how long a consumer group stays doubted on a queue after one member was served there.
	// Another that owned the queue in the former history has rebalanced by then.
	doubtMillis = 120_000
	// returnMillis is how long after a restore its running consumers are expected back.
	returnMillis = 7 * 24 * 3600_000
)

// Reader is whoever keeps a position in a queue: a consumer group, or the Client of one that broadcasts.
type Reader struct {
	ConsumerGroupQueue
	Client string
}

// readerState is what is known of a Reader on a topic.
type readerState struct {
	// since is when the row was made, or was last doubted.
	since   int64
	doubted bool
	// recreated says that the reader read a namesake, so all of this topic is new to it.
	recreated bool
	// doubtEnds has the time for each queue in which the reader has been served.
	doubtEnds map[int32]int64
}

func (r *readerState) Fields(c *codec.Coder) {
	codec.Int(c, &r.since)
	codec.Bool(c, &r.doubted)
	codec.Bool(c, &r.recreated)
	codec.Map(c, &r.doubtEnds, codec.Int, codec.Int)
}

func (r *readerState) doubtedOn(queue int32, now int64) bool {
	ends, served := r.doubtEnds[queue]
	return r.doubted && (!served || now < ends)
}

// readerStates are by client.
type readerStates map[string]*readerState

func (r readerStates) count() int { return len(r) }

type historyTable struct {
	// cluster is the id of the cluster that the rows were made in.
	cluster string
	// restoredAt, unless 0, is when that cluster was first used after a restore or a recovery.
	restoredAt int64
	// trackedSince is when level 2 came into force, and with it the record of readers.
	trackedSince int64
	// A consumer group's offsets stand for its row until it is doubted.
	readerTable[readerStates]
	// deleted names the topics whose rows have outlived them, oldest first.
	deleted []string
}

func (t *historyTable) Fields(c *codec.Coder) {
	codec.String(c, &t.cluster)
	codec.Int(c, &t.restoredAt)
	codec.Int(c, &t.trackedSince)
	t.fields(c, func(c *codec.Coder, clients *readerStates) { codec.Map(c, clients, codec.String, codec.Pointer) })
	codec.Slice(c, &t.deleted, codec.String)
}

func (t *historyTable) each(topic string, visit func(*readerState)) {
	for _, clients := range t.rows[topic] {
		for _, r := range clients {
			visit(r)
		}
	}
}

// addImpliedRows adds the rows that a topic's offsets stand for.
func (t *historyTable) addImpliedRows(s *state, topic string) {
	for consumerGroup := range s.offsets.rows[topic] {
		if t.rows[topic][consumerGroup][""] == nil {
			t.add(Reader{ConsumerGroupQueue: ConsumerGroupQueue{Topic: topic, ConsumerGroup: consumerGroup}}, s.now)
		}
	}
}

// doubtReadersOf doubts the readers of a topic that is being deleted. Their rows wait for a namesake.
func (t *historyTable) doubtReadersOf(s *state, topic string) {
	if !s.at(level2) {
		return
	}
	if t.addImpliedRows(s, topic); len(t.rows[topic]) == 0 {
		return
	}
	t.each(topic, func(r *readerState) { *r = readerState{since: s.now, doubted: true, recreated: true} })
	t.deleted = append(slices.DeleteFunc(t.deleted, func(name string) bool { return name == topic }), topic)
	if len(t.deleted) > maxDeletedTopics {
		oldest := t.deleted[0]
		t.deleted = t.deleted[1:]
		if _, back := s.topics[oldest]; !back {
			t.removeTopic(oldest)
		}
	}
}

func (t *historyTable) rewind(from, to int64) {
	t.restoredAt, t.trackedSince = min(t.restoredAt, to), min(t.trackedSince, to)
	for topic := range t.rows {
		t.each(topic, func(r *readerState) {
			r.since = min(r.since, to)
			for queue := range r.doubtEnds {
				r.doubtEnds[queue] -= from - to
			}
		})
	}
}

// convert brings back the readers that level 1 let commit beyond a queue's end.
func (t *historyTable) convert(s *state, level int) {
	if level != level2 {
		return
	}
	t.trackedSince = s.now
	for topic, consumerGroups := range s.offsets.rows {
		for consumerGroup, positions := range consumerGroups {
			for _, p := range positions {
				if first, end := s.store.Held(topic, p.Queue); p.Offset > end {
					s.offsets.set(ConsumerGroupQueue{topic, consumerGroup, p.Queue}, first)
				}
			}
		}
	}
}

// expectsUnknownReaders reports whether readers that a restored backup did not know may still come back.
func (t *historyTable) expectsUnknownReaders(now int64) bool {
	return t.restoredAt != 0 && now < t.restoredAt+returnMillis
}

func (t *historyTable) add(r Reader, now int64) *readerState {
	row := &readerState{since: now, doubted: t.expectsUnknownReaders(now)}
	consumerGroups := inner(&t.rows, r.Topic)
	clients := inner(&consumerGroups, r.ConsumerGroup)
	if len(clients) >= maxBroadcasters {
		delete(clients, slices.MinFunc(slices.Collect(maps.Keys(clients)), func(a, b string) int {
			return cmp.Or(cmp.Compare(clients[a].since, clients[b].since), cmp.Compare(a, b))
		}))
		t.held.add(r.ConsumerGroup, -1)
	}
	clients[r.Client] = row
	t.held.add(r.ConsumerGroup, 1)
	return row
}

// forget drops a consumer group's row on a topic if it says no more than that the group reads it.
func (t *historyTable) forget(q ConsumerGroupQueue) {
	consumerGroups := t.rows[q.Topic]
	if row := consumerGroups[q.ConsumerGroup][""]; row == nil || row.doubted {
		return
	}
	t.held.add(q.ConsumerGroup, -1)
	if removeInner(consumerGroups, q.ConsumerGroup, ""); len(consumerGroups) == 0 {
		delete(t.rows, q.Topic)
	}
}

// hasOffsets reports whether a reader is a consumer group with an offset on its topic.
func (s *state) hasOffsets(r Reader) bool {
	return r.Client == "" && len(s.offsets.rows[r.Topic][r.ConsumerGroup]) > 0
}

// readerState returns a reader's row, which it adds if there is room.
func (s *state) readerState(r Reader) (*readerState, error) {
	if row := s.histories.rows[r.Topic][r.ConsumerGroup][r.Client]; row != nil {
		return row, nil
	}
	if excess := s.excess(readers, r.ConsumerGroup, 1); excess != nil {
		return nil, excess
	}
	return s.histories.add(r, s.now), nil
}

// ClusterID returns the one that the latest EnterCluster gave.
func (v GroupView) ClusterID() string {
	v.tables.RLock()
	defer v.tables.RUnlock()
	return v.state.histories.cluster
}

// ReaderStatus is what a group knows of a Reader.
type ReaderStatus struct {
	// Doubted says that it may hold a position of another history.
	Doubted bool
	// NeedsNote says that a NoteReader would change something.
	NeedsNote bool
	// Recreated says that it read a topic of this name that was deleted.
	Recreated bool
}

// ReaderStatus returns a reader's status as it is once an EnterCluster has been applied, in an entry stamped with now.
func (v GroupView) ReaderStatus(r Reader, entering EnterCluster, now int64) ReaderStatus {
	v.tables.RLock()
	defer v.tables.RUnlock()
	t, now := &v.state.histories, max(now, v.state.now)
	row, begins := t.rows[r.Topic][r.ConsumerGroup][r.Client], entering.beginsHistory(t)
	if row == nil {
		doubted := begins || t.expectsUnknownReaders(now)
		return ReaderStatus{Doubted: doubted, NeedsNote: doubted || !v.state.hasOffsets(r)}
	}
	_, served := row.doubtEnds[r.Queue]
	return ReaderStatus{Doubted: begins || row.doubtedOn(r.Queue, now), NeedsNote: begins || row.doubted && !served, Recreated: row.recreated}
}

// OnlyBroadcasters reports whether a consumer group has read a queue's topic, and only by broadcasting.
func (v GroupView) OnlyBroadcasters(q ConsumerGroupQueue) bool {
	v.tables.RLock()
	defer v.tables.RUnlock()
	clients := v.state.histories.rows[q.Topic][q.ConsumerGroup]
	return len(clients) > 0 && clients[""] == nil && !v.state.hasOffsets(Reader{ConsumerGroupQueue: q})
}

// AwaitsBroadcasters reports whether a member of a broadcasting group may still be running with a
// position of another history in a queue.
func (v GroupView) AwaitsBroadcasters(q ConsumerGroupQueue, entering EnterCluster, now int64) bool {
	v.tables.RLock()
	defer v.tables.RUnlock()
	t, now := &v.state.histories, max(now, v.state.now)
	for client, row := range t.rows[q.Topic][q.ConsumerGroup] {
		if client != "" && row.doubtedOn(q.Queue, now) && now < row.since+returnMillis {
			return true
		}
	}
	return entering.beginsHistory(t) || t.expectsUnknownReaders(now)
}
