package core

import (
	"context"
	"slices"
	"sync"

	"github.com/raftmq/raftmq/broker/internal/filter"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/store"
)

// Limits of one read. Its first match is taken whatever its size.
const (
	maxSelectedMessages = 32
	maxSelectedBytes    = 256 << 10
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
	// Strays are the messages that only the filter's rivals accept. Whoever moves a consumer group past them must keep them.
	Strays []Selected
	// Next is one past the last entry examined.
	Next store.QueueOffset

	core  *Core
	store *store.Reader
	topic string
	queue int32
	// bytes and strayBytes are the sizes of Messages and Strays.
	bytes, strayBytes int
}

// Select scans a queue from an offset for up to limit messages that match.
func (g *Group) Select(ctx context.Context, topic string, queue int32, from store.QueueOffset, limit int, match *filter.Filter) (Selection, error) {
	s := Selection{Next: from, core: g.Core, store: g.Store(), topic: topic, queue: queue}
	limit = min(limit, maxSelectedMessages)
	var entries []store.Entry
	var scratch []byte
	for chunk := limit; s.Next-from < maxScannedEntries; chunk = maxScannedEntries - int(s.Next-from) {
		var err error
		if entries, err = s.store.Entries(entries[:0], topic, queue, s.Next, chunk); err != nil || len(entries) == 0 {
			return s, err
		}
		for _, entry := range entries {
			matches, strays := match.MatchTagHash(entry.TagHash), false
			if matches && match.NeedsProperties() {
				if matches, strays, err = s.matchProperties(ctx, &scratch, entry, match); err != nil {
					return s, err
				}
			}
			if matches && !s.add(&s.Messages, &s.bytes, entry) || strays && !s.add(&s.Strays, &s.strayBytes, entry) {
				return s, nil
			}
			if s.Next++; len(s.Messages) == limit {
				return s, nil
			}
		}
	}
	return s, nil
}

// add puts the entry at Next on a list, if there is room.
func (s *Selection) add(list *[]Selected, bytes *int, entry store.Entry) bool {
	if len(*list) > 0 && *bytes+int(entry.Size) > maxSelectedBytes {
		return false
	}
	*list, *bytes = append(*list, Selected{s.Next, entry}), *bytes+int(entry.Size)
	return true
}

// shrink leaves to the next read the last messages, all but the first, until the rest fit in size bytes.
func (s *Selection) shrink(size int) {
	for last := len(s.Messages) - 1; last > 0 && s.bytes > size; last-- {
		left := s.Messages[last]
		s.Messages, s.Next, s.bytes = s.Messages[:last], left.Offset, s.bytes-int(left.Size)
	}
	s.Strays = slices.DeleteFunc(s.Strays, func(stray Selected) bool { return stray.Offset >= s.Next })
}

// maxScratchBytes is what a selection may keep between two reads, and so while it waits for memory.
const maxScratchBytes = 8 << 10

// matchProperties reads the record at Next.
func (s *Selection) matchProperties(ctx context.Context, scratch *[]byte, entry store.Entry, match *filter.Filter) (matches, strays bool, err error) {
	grant, err := s.core.Admit(ctx, Reading, int(entry.Size))
	if err != nil {
		return false, false, err
	}
	defer grant.Release()
	r, err := s.store.Read((*scratch)[:0], s.topic, s.queue, s.Next, entry)
	if cap(r) <= maxScratchBytes {
		*scratch = r
	}
	if err != nil {
		return false, false, err
	}
	properties := record.Record(r).Properties()
	matches = match.Match(properties)
	return matches, !matches && match.MatchRival(properties), nil
}

// Bytes returns the size of the selected records.
func (s *Selection) Bytes() int { return s.bytes }

var selectionBuffers = sync.Pool{New: func() any { return new([maxSelectedBytes]byte) }}

// Read calls use with the selected records, back to back. It must not keep them.
func (s *Selection) Read(ctx context.Context, work Work, use func(records []byte) error) error {
	grant, err := s.core.Admit(ctx, work, s.bytes)
	if err != nil {
		return err
	}
	defer grant.Release()
	buffer := selectionBuffers.Get().(*[maxSelectedBytes]byte)
	defer selectionBuffers.Put(buffer)
	records := buffer[:0]
	for _, message := range s.Messages {
		if records, err = s.store.Read(records, s.topic, s.queue, message.Offset, message.Entry); err != nil {
			return err
		}
	}
	return use(records)
}
