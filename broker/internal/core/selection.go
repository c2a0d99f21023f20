package core

import (
	"slices"

	"github.com/raftmq/raftmq/broker/internal/filter"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/store"
)

// Limits of one read. Its first match is taken whatever its size.
const (
	maxSelectedMessages = 32
	MaxSelectedBytes    = 256 << 10
	maxScannedEntries   = 800
)

// Selected is a message that a filter accepted.
type Selected struct {
	Offset store.QueueOffset
	store.Entry
}

// Selection is a run of a queue after filtering. It holds no bodies, so it is cheap to keep while
// a slow client is not ready for them.
type Selection struct {
	Messages []Selected
	// Next is one past the last entry examined.
	Next store.QueueOffset

	store *store.Store
	topic string
	queue int32
	bytes int
}

// Select scans a queue from an offset for up to limit messages that match.
func (g *Group) Select(topic string, queue int32, from store.QueueOffset, limit int, match *filter.Filter) (Selection, error) {
	s := Selection{Next: from, store: g.Store(), topic: topic, queue: queue}
	limit = min(limit, maxSelectedMessages)
	var entries []store.Entry
	var scratch []byte
	for chunk := limit; s.Next-from < maxScannedEntries; chunk = maxScannedEntries - int(s.Next-from) {
		var err error
		if entries, err = s.store.Entries(entries[:0], topic, queue, s.Next, chunk); err != nil || len(entries) == 0 {
			return s, err
		}
		for _, entry := range entries {
			matches := match.MatchTagHash(entry.TagHash)
			if matches && match.NeedsProperties() {
				if scratch, err = s.store.Read(scratch[:0], topic, queue, s.Next, entry); err != nil {
					return s, err
				}
				matches = match.Match(record.Record(scratch).Properties())
			}
			if matches {
				if len(s.Messages) > 0 && s.bytes+int(entry.Size) > MaxSelectedBytes {
					return s, nil
				}
				s.Messages, s.bytes = append(s.Messages, Selected{s.Next, entry}), s.bytes+int(entry.Size)
			}
			if s.Next++; len(s.Messages) == limit {
				return s, nil
			}
		}
	}
	return s, nil
}

// AppendRecords appends the selected records to dst, back to back.
func (s *Selection) AppendRecords(dst []byte) ([]byte, error) {
	dst = slices.Grow(dst, s.bytes)
	for _, message := range s.Messages {
		var err error
		if dst, err = s.store.Read(dst, s.topic, s.queue, message.Offset, message.Entry); err != nil {
			return nil, err
		}
	}
	return dst, nil
}
