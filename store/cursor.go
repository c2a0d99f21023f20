package store

import (
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/internal/disk"
)

const (
	// markSpacing is about how much CommitLog a restart scans.
	markSpacing = 256 << 20
	// markAge is twice what Linux takes to write dirty pages back.
	markAge = time.Minute
)

var cursorFormat = disk.Envelope{Magic: "raftmq cursor", Version: 1}

// cursor tells a restart where to resume dispatching. Queue files are never
// synced: a mark says how many records each queue had at an offset, which is
// true whatever became of the files. A queue resumes from the newest mark that
// its files have reached. Besides the newest, two older marks are kept, so that
// one predates what a power cut loses.
type cursor struct {
	marks      []mark // oldest first
	agingSince time.Time
}

type mark struct {
	offset LogOffset
	counts map[TopicID]map[int32]QueueOffset
}

func (c *cursor) Fields(coder *codec.Coder) { codec.Slice(coder, &c.marks, codec.Struct) }

func (m *mark) Fields(c *codec.Coder) {
	codec.Int(c, &m.offset)
	codec.Map(c, &m.counts, codec.Int, func(c *codec.Coder, queues *map[int32]QueueOffset) {
		codec.Map(c, queues, codec.Int, codec.Int)
	})
}

func (c *cursor) newest() LogOffset {
	if len(c.marks) == 0 {
		return 0
	}
	return c.marks[len(c.marks)-1].offset
}

func (c *cursor) resumePoint(q *queue) LogOffset {
	for _, m := range slices.Backward(c.marks) {
		if m.counts[q.topic.id][q.id] <= q.end() {
			return m.offset
		}
	}
	return 0
}

// with returns the cursor that has m as its newest mark.
func (c *cursor) with(m mark, now time.Time) cursor {
	next := cursor{append(slices.Clip(c.marks), m), c.agingSince}
	switch {
	case len(next.marks) <= 3:
	case now.Sub(c.agingSince) >= markAge:
		next.marks, next.agingSince = next.marks[1:], now
	default:
		next.marks = slices.Delete(next.marks, 2, 3)
	}
	return next
}

// beginMark notes the live scan's position, to be saved once all that precedes it is written.
func (d *dispatcher) beginMark() {
	m := mark{d.live, map[TopicID]map[int32]QueueOffset{}}
	for _, q := range d.topics.queues() {
		if m.counts[q.topic.id] == nil {
			m.counts[q.topic.id] = map[int32]QueueOffset{}
		}
		m.counts[q.topic.id][q.id] = q.scanned
	}
	d.unwritten.mark = &m
	d.unwritten.beginRound()
}

func (d *dispatcher) saveMark() error {
	if m := d.unwritten.mark; m != nil && m.offset > d.cursor.newest() {
		next := d.cursor.with(*m, time.Now())
		if err := cursorFormat.Save(d.options.FS, d.path(cursorFile), &next); err != nil {
			return err
		}
		d.cursor = next
	}
	d.unwritten.mark = nil
	return nil
}

// loadCursor returns the marks up to end, and durably forgets later ones.
func (s *Store) loadCursor(end LogOffset) ([]mark, error) {
	var c cursor
	if err := cursorFormat.Load(s.options.FS, s.path(cursorFile), &c); isMissing(err) {
		return nil, nil
	} else if err != nil {
		s.options.Logger.Warn("ignoring the dispatcher's cursor", "cause", err)
		return nil, s.options.FS.RemoveAll(s.path(cursorFile))
	}
	if c.newest() <= end {
		return c.marks, nil
	}
	c.marks = slices.DeleteFunc(c.marks, func(m mark) bool { return m.offset > end })
	return c.marks, cursorFormat.Save(s.options.FS, s.path(cursorFile), &c)
}

func isMissing(err error) bool { return errors.Is(err, fs.ErrNotExist) }
