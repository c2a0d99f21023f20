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
	// resumeSpacing is about how much CommitLog a restart scans.
	resumeSpacing = 256 << 20
	// resumeAge is twice what Linux takes to write dirty pages back.
	resumeAge = time.Minute
)

var cursorFormat = disk.Envelope{Magic: "raftmq cursor", Version: 1}

// cursor tells a restart where to resume dispatching. Queue files are never
// synced: a resumePoint says how many records each queue had at an offset, which
// is true whatever became of the files. A queue resumes from the newest point that
// its files have reached. Besides the newest, two older points are kept, so that
// one predates what a power cut loses.
type cursor struct {
	points     []resumePoint // oldest first
	agingSince time.Time
}

type resumePoint struct {
	offset LogOffset
	counts map[TopicID]map[int32]QueueOffset
}

func (c *cursor) Fields(coder *codec.Coder) { codec.Slice(coder, &c.points, codec.Struct) }

func (p *resumePoint) Fields(c *codec.Coder) {
	codec.Int(c, &p.offset)
	codec.Map(c, &p.counts, codec.Int, func(c *codec.Coder, queues *map[int32]QueueOffset) {
		codec.Map(c, queues, codec.Int, codec.Int)
	})
}

func (c *cursor) newest() LogOffset {
	if len(c.points) == 0 {
		return 0
	}
	return c.points[len(c.points)-1].offset
}

func (c *cursor) resumeOffset(q *queue) LogOffset {
	for _, p := range slices.Backward(c.points) {
		if p.counts[q.topic.id][q.id] <= q.end() {
			return p.offset
		}
	}
	return 0
}

// with returns the cursor that has p as its newest point.
func (c *cursor) with(p resumePoint, now time.Time) cursor {
	next := cursor{append(slices.Clip(c.points), p), c.agingSince}
	switch {
	case len(next.points) <= 3:
	case now.Sub(c.agingSince) >= resumeAge:
		next.points, next.agingSince = next.points[1:], now
	default:
		next.points = slices.Delete(next.points, 2, 3)
	}
	return next
}

// beginResumePoint notes the live scan's position, to be saved once all that precedes it is written.
func (d *dispatcher) beginResumePoint() {
	p := resumePoint{d.live, map[TopicID]map[int32]QueueOffset{}}
	for _, q := range d.topics.queues() {
		if p.counts[q.topic.id] == nil {
			p.counts[q.topic.id] = map[int32]QueueOffset{}
		}
		p.counts[q.topic.id][q.id] = q.scanned
	}
	d.unwritten.resumePoint = &p
	d.unwritten.beginRound()
}

func (d *dispatcher) saveResumePoint() error {
	if p := d.unwritten.resumePoint; p != nil && p.offset > d.cursor.newest() {
		next := d.cursor.with(*p, time.Now())
		if err := cursorFormat.Save(d.options.FS, d.path(cursorFile), &next); err != nil {
			return err
		}
		d.cursor = next
	}
	d.unwritten.resumePoint = nil
	return nil
}

// loadCursor returns the points up to end, and durably forgets later ones.
func (s *Store) loadCursor(end LogOffset) ([]resumePoint, error) {
	var c cursor
	if err := cursorFormat.Load(s.options.FS, s.path(cursorFile), &c); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		s.options.Logger.Warn("ignoring the dispatcher's cursor", "cause", err)
		return nil, s.options.FS.RemoveAll(s.path(cursorFile))
	}
	if c.newest() <= end {
		return c.points, nil
	}
	c.points = slices.DeleteFunc(c.points, func(p resumePoint) bool { return p.offset > end })
	return c.points, cursorFormat.Save(s.options.FS, s.path(cursorFile), &c)
}
