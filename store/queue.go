package store

import (
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/store/internal/queuefile"
)

// Bounds is the extent of a queue: Min <= Dispatched <= Max.
type Bounds struct {
	Min        QueueOffset // the oldest message that retention has left
	Dispatched QueueOffset // the end of what can be read now
	Max        QueueOffset // the end of what is confirmed
}

// queue is a ConsumeQueue: its entries before stored are in files, and the rest in tail.
type queue struct {
	topic *topic
	id    int32

	next     QueueOffset // the writer's: counts unconfirmed records too
	min, max atomic.Int64
	oldest   atomic.Pointer[location] // of a message that has been the minimum
	swept    QueueOffset              // the sweeper's: files before it are gone

	mu     sync.Mutex // the dispatcher alone changes these, so reads them without it
	stored QueueOffset
	tail   []byte

	// The dispatcher's.
	scanned     QueueOffset // how many of the queue's records precede the live scan
	dirty, grew bool
}

func (q *queue) dir() string { return filepath.Join(q.topic.dir, strconv.Itoa(int(q.id))) }

func (q *queue) first() QueueOffset { return QueueOffset(q.min.Load()) }

func (q *queue) end() QueueOffset {
	return q.stored + QueueOffset(len(q.tail)/queuefile.EntryBytes)
}

// written returns the end of the entries that are in files.
func (q *queue) written() QueueOffset {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.stored
}

func (q *queue) bounds() Bounds {
	q.mu.Lock()
	end := q.end()
	q.mu.Unlock()
	last := QueueOffset(q.max.Load())
	first := min(q.first(), last)
	return Bounds{first, max(first, end), last}
}

// restartAt empties the tail; the next entry will be number at.
func (q *queue) restartAt(at QueueOffset) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.stored, q.tail = at, nil
}

func (q *queue) push(e Entry) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.tail = e.Append(q.tail)
}

func entryFor(r record.Record) Entry {
	return Entry{LogOffset: LogOffset(r.LogOffset()), Size: int32(len(r)), TagHash: record.TagHash(string(r.Property(record.PropTags)))}
}

// owns reports whether r is the queue's message number at.
func (q *queue) owns(r record.Record, at QueueOffset) bool {
	return r.Queued() && r.QueueID() == q.id && QueueOffset(r.QueueOffset()) == at &&
		string(r.TopicBytes()) == q.topic.name && LogOffset(r.LogOffset()) >= q.topic.created
}
