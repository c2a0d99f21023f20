package store

import (
	"errors"
	"fmt"

	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/store/internal/queuefile"
)

// maxEntriesPerCall bounds what one call of Entries allocates.
const maxEntriesPerCall = 64 << 10

// Bounds returns the extent of a queue; zero for one that has never had a message.
func (s *Reader) Bounds(topic string, queue int32) Bounds {
	if q := s.topics.queue(topic, queue); q != nil {
		return q.bounds()
	}
	return Bounds{}
}

// Entries appends the entries from from on: at most limit, at most 65,536, and
// none at or beyond Dispatched. Each is right, so a filter may go by its tag hash.
// Below Min it gives ErrOffsetTooSmall. It stops before an entry that it cannot
// prove, and if that is the first gives ErrRebuilding, or its record's ErrCorrupt.
func (s *Reader) Entries(dst []Entry, topic string, queue int32, from QueueOffset, limit int) ([]Entry, error) {
	return s.entriesOf(s.recentEntries, dst, topic, queue, from, limit)
}

func (s *Reader) entriesOf(read entryReader, dst []Entry, topic string, queue int32, from QueueOffset, limit int) ([]Entry, error) {
	if err := s.enter(); err != nil {
		return dst, err
	}
	defer s.leave()
	if q := s.topics.queue(topic, queue); q != nil {
		return s.liveEntries(read, dst, q, from, min(limit, maxEntriesPerCall))
	}
	if from < 0 {
		return dst, ErrOffsetTooSmall
	}
	return dst, nil
}

// liveEntries is entries within the queue's bounds, and has a damaged queue rebuilt.
func (s *Reader) liveEntries(read entryReader, dst []Entry, q *queue, from QueueOffset, limit int) ([]Entry, error) {
	if from < q.first() {
		return dst, ErrOffsetTooSmall
	}
	out, err := s.entries(read, dst, q, from, limit)
	switch {
	case !errors.Is(err, queuefile.ErrAbsent) && !errors.Is(err, errBadEntry):
		return out, err
	case from < q.first(): // swept meanwhile
		return dst, ErrOffsetTooSmall
	case from >= q.bounds().Dispatched || q.topic.deleted.Load(): // being rebuilt, or deleted, meanwhile
		return dst, nil
	}
	return dst, s.rebuildQueue(q, err)
}

func (s *Reader) rebuildQueue(q *queue, cause error) error {
	s.progress.requestRebuild(q, cause)
	return rebuilding(q)
}

func rebuilding(q *queue) error {
	return fmt.Errorf("queue %d of topic %q is %w", q.id, q.topic.name, ErrRebuilding)
}

// Read appends the verified record that e, the queue's entry number at, points
// to. If that is another record, it gives ErrRebuilding and has the queue
// rebuilt. ErrOffsetTooSmall and ErrNoRecord mean that the message has gone
// since Entries. On any error dst is returned as it was.
func (s *Reader) Read(dst []byte, topic string, queue int32, at QueueOffset, e Entry) ([]byte, error) {
	if err := s.enter(); err != nil {
		return dst, err
	}
	defer s.leave()
	q := s.topics.queue(topic, queue)
	if q == nil {
		return dst, ErrNoRecord
	}
	return s.read(dst, q, at, e)
}

func (s *Reader) read(dst []byte, q *queue, at QueueOffset, e Entry) ([]byte, error) {
	if at < q.first() {
		return dst, ErrOffsetTooSmall
	}
	out, err := s.log.Record(dst, e.LogOffset)
	if r := record.Record(out[len(dst):]); err == nil && q.owns(r, at) && entryFor(r) == e {
		return out, nil
	}
	if err != nil && !errors.Is(err, ErrNoRecord) && !errors.Is(err, ErrOffsetTooSmall) {
		return dst, err
	}
	if s.isAbandoned(e.LogOffset) {
		return dst, rebuilding(q)
	}
	// The entry is wrong: in the files, or only in the caller's hands.
	switch current, err := s.entry(q, at); {
	case err != nil:
		return dst, err
	case current != e:
		return dst, ErrNoRecord
	}
	return dst, s.rebuildQueue(q, fmt.Errorf("entry %d in %s does not match its record", at, queuefile.Path(q.dir(), at)))
}

func (s *Reader) entry(q *queue, at QueueOffset) (Entry, error) {
	var one [1]Entry
	found, err := s.liveEntries(s.plausibleEntries, one[:0], q, at, 1)
	switch {
	case err != nil:
		return Entry{}, err
	case len(found) > 0:
		return found[0], nil
	case at < q.bounds().Max && !q.topic.deleted.Load():
		return Entry{}, rebuilding(q)
	}
	return Entry{}, ErrNoRecord
}

// RecordAt returns a verified copy of the record at an offset that the caller
// got from Append. A wrong offset costs a scan of its segment.
func (s *Reader) RecordAt(offset LogOffset) (record.Record, error) {
	if err := s.enter(); err != nil {
		return nil, err
	}
	defer s.leave()
	if offset < s.MinOffset() {
		return nil, ErrOffsetTooSmall
	}
	return s.log.Record(nil, offset)
}

// Lookup is RecordAt for an offset from the wire. It gives ErrNoRecord unless an
// entry of a live queue points exactly there, since a body can imitate a record;
// and ErrRebuilding while that entry has yet to be dispatched.
func (s *Reader) Lookup(offset LogOffset) (record.Record, error) {
	if err := s.enter(); err != nil {
		return nil, err
	}
	defer s.leave()
	if offset < s.MinOffset() {
		return nil, ErrNoRecord
	}
	r, err := s.log.Probe(offset)
	if err == nil {
		err = s.checkQueued(r)
	}
	if errors.Is(err, ErrOffsetTooSmall) {
		return nil, ErrNoRecord
	} else if err != nil {
		return nil, err
	}
	return r, nil
}

func (s *Reader) checkQueued(r record.Record) error {
	q, at := s.topics.queueOf(r), QueueOffset(r.QueueOffset())
	if q == nil {
		return ErrNoRecord
	}
	e, err := s.entry(q, at)
	if err != nil || e == entryFor(r) {
		return err
	}
	if _, err := s.read(nil, q, at, e); err != nil {
		return err
	}
	return ErrNoRecord // the entry is sound, so r is an imitation
}

// OffsetAt returns the first message stored at or after time, or else Dispatched.
func (s *Reader) OffsetAt(topic string, queue int32, time int64) (QueueOffset, error) {
	if err := s.enter(); err != nil {
		return 0, err
	}
	defer s.leave()
	q := s.topics.queue(topic, queue)
	if q == nil {
		return 0, nil
	}
	var buffer []byte
	return s.search(q, q.bounds(), func(at QueueOffset, e Entry) (reached bool, err error) {
		buffer, err = s.read(buffer[:0], q, at, e)
		return err == nil && s.TimeOf(buffer) >= time, err
	})
}

// search returns the first offset in [b.Min, b.Dispatched) for which reached
// holds, as it must for all later ones, or else b.Dispatched. Its steps double
// from Min, near which retention finds its answer.
func (s *Reader) search(q *queue, b Bounds, reached func(QueueOffset, Entry) (bool, error)) (QueueOffset, error) {
	low, high := b.Min, b.Dispatched
	for step := QueueOffset(1); low < high; step = min(2*step, b.Max) {
		at := low + min(step-1, (high-low)/2)
		e, err := s.entry(q, at)
		found := false
		if err == nil {
			found, err = reached(at, e)
		}
		switch {
		case err != nil && !errors.Is(err, ErrOffsetTooSmall):
			return 0, err
		case found:
			high = at
		default:
			low = at + 1
		}
	}
	return low, nil
}

// SizeAt returns how many bytes a read of the record at an offset would allocate, without reading
// it. Nothing is verified, so for a wrong offset it is any number up to the largest record, or 0.
func (s *Reader) SizeAt(offset LogOffset) int {
	if s.enter() != nil {
		return 0
	}
	defer s.leave()
	return s.log.SizeAt(offset)
}
