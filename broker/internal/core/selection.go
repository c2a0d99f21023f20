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

// SelectedList has messages of one queue.
type SelectedList []Selected

// Bytes returns the size of their records.
func (l SelectedList) Bytes() (size int) {
	for _, m := range l {
		size += int(m.Size)
	}
	return size
}

// add appends a message if the list, whose records take size bytes, has room for it.
func (l *SelectedList) add(m Selected, size *int) bool {
	if *size += int(m.Size); len(*l) > 0 && *size > maxSelectedBytes {
		return false
	}
	*l = append(*l, m)
	return true
}

// Selection is a run of a queue after filtering. It holds no bodies, so it is cheap to keep while
// a slow client is not ready for them.
type Selection struct {
	Messages SelectedList
	// Skipped are the messages that only other members' filters accept. Whoever moves a consumer group past them must keep them.
	Skipped SelectedList
	// Next is one past the last entry examined.
	Next store.QueueOffset

	core  *Core
	store *store.Reader
	topic string
	queue int32
}

// Select scans a queue from an offset for up to limit messages that match.
func (g *Group) Select(ctx context.Context, topic string, queue int32, from store.QueueOffset, limit int, match *filter.Filter) (Selection, error) {
	s := Selection{Next: from, core: g.Core, store: g.Store(), topic: topic, queue: queue}
	limit = min(limit, maxSelectedMessages)
	var entries []store.Entry
	var scratch []byte
	var matchedBytes, skippedBytes int
	for chunk := limit; s.Next-from < maxScannedEntries; chunk = maxScannedEntries - int(s.Next-from) {
		var err error
		if entries, err = s.store.Entries(entries[:0], topic, queue, s.Next, chunk); err != nil || len(entries) == 0 {
			return s, err
		}
		s.Messages = slices.Grow(s.Messages, min(limit-len(s.Messages), len(entries)))
		for _, entry := range entries {
			matches, skipped := match.MatchTagHash(entry.TagHash), false
			if matches && match.NeedsProperties() {
				if matches, skipped, err = s.matchProperties(ctx, &scratch, entry, match); err != nil {
					return s, err
				}
			}
			if m := (Selected{s.Next, entry}); matches && !s.Messages.add(m, &matchedBytes) || skipped && !s.Skipped.add(m, &skippedBytes) {
				return s, nil
			}
			if s.Next++; len(s.Messages) == limit {
				return s, nil
			}
		}
	}
	return s, nil
}

// shrink leaves to the next read the last messages, all but the first, until the rest fit in size bytes.
func (s *Selection) shrink(size int) {
	for last := len(s.Messages) - 1; last > 0 && s.Bytes() > size; last-- {
		s.Messages, s.Next = s.Messages[:last], s.Messages[last].Offset
	}
	s.Skipped = slices.DeleteFunc(s.Skipped, func(m Selected) bool { return m.Offset >= s.Next })
}

// maxScratchBytes is what a selection may keep between two reads, and so while it waits for memory.
const maxScratchBytes = 8 << 10

// matchProperties reads the record at Next.
func (s *Selection) matchProperties(ctx context.Context, scratch *[]byte, entry store.Entry, match *filter.Filter) (matches, skipped bool, err error) {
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
	return matches, !matches && match.MatchOthers(properties), nil
}

// Bytes returns the size of the selected records.
func (s *Selection) Bytes() int { return s.Messages.Bytes() }

var readBuffers = sync.Pool{New: func() any { return new([maxSelectedBytes]byte) }}

// WithBuffer lends use an empty buffer, which has room for the records of an ordinary answer.
func WithBuffer(use func(buffer []byte) error) error {
	buffer := readBuffers.Get().(*[maxSelectedBytes]byte)
	defer readBuffers.Put(buffer)
	return use(buffer[:0])
}

// Read calls use with the selected records, back to back. It must not keep them.
func (s *Selection) Read(ctx context.Context, work Work, use func(records []byte) error) error {
	grant, err := s.core.Admit(ctx, work, s.Bytes())
	if err != nil {
		return err
	}
	defer grant.Release()
	return WithBuffer(func(records []byte) error {
		for _, message := range s.Messages {
			if records, err = s.store.Read(records, s.topic, s.queue, message.Offset, message.Entry); err != nil {
				return err
			}
		}
		return use(records)
	})
}
