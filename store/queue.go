package store

import (
	"errors"
	"fmt"
	"math"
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
	swept    QueueOffset // the sweeper's: files before it are gone

	mu     sync.Mutex // the dispatcher alone changes these, so reads them without it
	stored QueueOffset
	tail   []byte

	// The dispatcher's.
	scanned     QueueOffset // how many of the queue's records precede the live scan
	dirty, grew bool
}

func newQueue(t *topic, id int32) *queue { return &queue{topic: t, id: id} }

func (q *queue) dir() string { return filepath.Join(q.topic.dir, strconv.Itoa(int(q.id))) }

func (q *queue) first() QueueOffset { return QueueOffset(q.min.Load()) }

func (q *queue) end() QueueOffset {
	return q.stored + QueueOffset(len(q.tail)/queuefile.EntryBytes)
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

// errBadEntry means that a queue's files hold what the dispatcher never wrote.
var errBadEntry = errors.New("an impossible entry")

// entries appends up to limit dispatched entries, from files or else from the tail.
func (s *Store) entries(dst []Entry, q *queue, from QueueOffset, limit int) ([]Entry, error) {
	q.mu.Lock()
	stored, to := q.stored, q.end()
	if from >= to || limit <= 0 {
		q.mu.Unlock()
		return dst, nil
	}
	to = from + min(to-from, QueueOffset(limit))
	var newest []byte
	if to > stored {
		newest = q.tail[max(0, from-stored)*queuefile.EntryBytes : (to-stored)*queuefile.EntryBytes]
	}
	q.mu.Unlock() // a tail is only appended to, never reused

	out := dst
	if from < stored {
		var err error
		if out, err = s.files.Read(dst, q.dir(), from, min(to, stored)); err != nil {
			return dst, err
		}
		if bad := firstImpossible(out[len(dst):], q.topic.created, s.log.Confirmed()); bad >= 0 {
			at := from + QueueOffset(bad)
			return dst, fmt.Errorf("%w, number %d, in %s", errBadEntry, at, queuefile.Path(q.dir(), at))
		}
	}
	return queuefile.Decode(out, newest), nil
}

// firstImpossible returns the index of the first entry that is out of order or range, or -1.
func firstImpossible(entries []Entry, from, to LogOffset) int {
	for i, e := range entries {
		if e.LogOffset < from || e.Size < record.MinSize || e.LogOffset > to-LogOffset(e.Size) ||
			e.TagHash < math.MinInt32 || e.TagHash > math.MaxInt32 {
			return i
		}
		from = e.End()
	}
	return -1
}
