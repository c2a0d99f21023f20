package store

import (
	lru "github.com/hashicorp/golang-lru/v2"
)

// Consumers read a queue in order and a few entries at a time, and each read of its files opens two.
// So entries are read and proved a block at a time, and the latest blocks are kept: 1.5 MiB of them.
// An entry never changes, so a block is never out of date.
const (
	blockEntries = 256
	keptBlocks   = 256
)

type blockKey struct {
	queue  *queue
	number QueueOffset
}

// block has proven entries from first on. They need not reach either end of it.
type block struct {
	first   QueueOffset
	entries []Entry
}

func newBlockCache() *lru.Cache[blockKey, block] {
	blocks, _ := lru.New[blockKey, block](keptBlocks) // fails only for a size below 1
	return blocks
}

// recentEntries is provenEntries by way of the kept blocks.
func (s *Reader) recentEntries(dst []Entry, q *queue, from, to QueueOffset) ([]Entry, error) {
	out := dst
	for from < to && to-from <= blockEntries {
		entries := s.blockFrom(q, from)
		if len(entries) == 0 {
			break
		}
		entries = entries[:min(QueueOffset(len(entries)), to-from)]
		out, from = append(out, entries...), from+QueueOffset(len(entries))
	}
	if len(out) > len(dst) {
		return out, nil
	}
	return s.provenEntries(dst, q, from, to)
}

// blockFrom returns the entries of a block from one on. It returns none if the block is damaged,
// perhaps only in a part that the caller does not need.
func (s *Reader) blockFrom(q *queue, from QueueOffset) []Entry {
	key := blockKey{q, from / blockEntries}
	if b, kept := s.blocks.Get(key); kept && b.first <= from && from < b.first+QueueOffset(len(b.entries)) {
		return b.entries[from-b.first:]
	}
	end := min((key.number+1)*blockEntries, q.written())
	if end <= from { // it is being rebuilt
		return nil
	}
	entries, err := s.provenEntries(make([]Entry, 0, end-from), q, from, end)
	if err != nil {
		return nil
	}
	s.blocks.Add(key, block{from, entries})
	return entries
}
