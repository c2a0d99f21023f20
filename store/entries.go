package store

import (
	"errors"
	"fmt"
	"math"

	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/store/internal/commitlog"
	"github.com/raftmq/raftmq/store/internal/queuefile"
)

// maxComparedBytes bounds the records that one read of entries compares them with.
const maxComparedBytes = 1 << 20

// errBadEntry means that a queue's files hold what the dispatcher never wrote.
var errBadEntry = errors.New("a wrong entry")

func badEntry(q *queue, at QueueOffset) error {
	return fmt.Errorf("%w, number %d, in %s", errBadEntry, at, queuefile.Path(q.dir(), at))
}

// An entryReader appends the entries [from, to) of a queue's files, or some of the first.
type entryReader func(dst []Entry, q *queue, from, to QueueOffset) ([]Entry, error)

// entries appends up to limit dispatched entries, from files or else from the tail.
func (s *Reader) entries(read entryReader, dst []Entry, q *queue, from QueueOffset, limit int) ([]Entry, error) {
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
	if to = min(to, stored); from < to {
		var err error
		if out, err = read(dst, q, from, to); err != nil || len(out)-len(dst) < int(to-from) {
			return out, err
		}
	}
	return queuefile.Decode(out, newest), nil
}

// plausibleEntries is the entryReader of callers that go on to compare each entry with its record.
func (s *Reader) plausibleEntries(dst []Entry, q *queue, from, to QueueOffset) ([]Entry, error) {
	out, err := s.files.Read(dst, q.dir(), from, to)
	if err != nil {
		return dst, err
	}
	start, end := q.topic.created, s.log.Confirmed()
	for i, e := range out[len(dst):] {
		if e.LogOffset < start || e.Size < record.MinSize || e.LogOffset > end-LogOffset(e.Size) ||
			e.TagHash < math.MinInt32 || e.TagHash > math.MaxInt32 {
			return dst, badEntry(q, from+QueueOffset(i))
		}
		start = e.End()
	}
	return out, nil
}

// provenEntries is the entryReader of callers that rely on an entry without reading its record.
func (s *Reader) provenEntries(dst []Entry, q *queue, from, to QueueOffset) ([]Entry, error) {
	out, _, err := s.proveEntries(dst, q, from, to)
	return out, err
}

// proveEntries takes an entry on the word of its checksum, or else of its record, and then writes
// both entry and checksum again. It also returns what the records cost to read, as Scrub counts.
func (s *Reader) proveEntries(dst []Entry, q *queue, from, to QueueOffset) (out []Entry, cost int, err error) {
	out, doubtful, err := s.files.ReadChecked(dst, q.dir(), from, to)
	if err != nil || len(doubtful) == 0 {
		return out, 0, err
	}
	proven := out[len(dst):]
	var r record.Record
	for _, i := range doubtful {
		at := from + QueueOffset(i)
		if cost < maxComparedBytes {
			r, err = s.recordOf(r[:0], q, at, proven[i])
		}
		if cost >= maxComparedBytes || err != nil {
			proven = proven[:i]
			break
		}
		if cost += fileCost + len(r); entryFor(r) != proven[i] {
			s.options.Logger.Warn("repaired a queue from the CommitLog", "topic", q.topic.name, "queue", q.id, "cause", badEntry(q, at))
			s.found.Add(1)
			proven[i] = entryFor(r)
		}
	}
	if len(proven) == 0 {
		return dst, cost, err
	}
	s.rewrite(q, from+QueueOffset(doubtful[0]), proven[doubtful[0]:])
	return out[:len(dst)+len(proven)], cost, nil
}

// recordOf appends the queue's message number at, if that is where e points.
func (s *Reader) recordOf(dst []byte, q *queue, at QueueOffset, e Entry) (record.Record, error) {
	r, err := s.log.Inspect(dst, e.LogOffset, s.log.Confirmed(), 0)
	if err != nil && s.isAbandoned(e.LogOffset) {
		return dst, rebuilding(q)
	}
	if errors.Is(err, ErrNoRecord) || errors.Is(err, ErrOffsetTooSmall) || err == nil && (commitlog.IsBlank(r) || !q.owns(r, at)) {
		err = badEntry(q, at)
	}
	return r, err
}

// rewrite ignores a failure, which only leaves the entries to be proved again.
func (s *Reader) rewrite(q *queue, from QueueOffset, entries []Entry) {
	var encoded []byte
	for _, e := range entries {
		encoded = e.Append(encoded)
	}
	s.queueWrites.Lock()
	defer s.queueWrites.Unlock()
	if from >= q.first() && from+QueueOffset(len(entries)) <= q.written() && !q.topic.deleted.Load() {
		_ = s.files.Write(q.dir(), from, encoded)
	}
}
