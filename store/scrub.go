package store

import (
	"cmp"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/internal/disk"
	"github.com/raftmq/raftmq/internal/iosync"
	"github.com/raftmq/raftmq/store/internal/keyindex"
	"github.com/raftmq/raftmq/store/internal/queuefile"
)

// The scrub counts its work in bytes of CommitLog, and other work by what takes about as long.
const (
	fileCost  = 8 << 10 // to open a file, read a little and close it
	entryCost = 4 * queuefile.EntryBytes
	indexCost = 4 // for each byte

	scrubChunkBytes = 128 << 10
	scrubEntries    = 1024
	// scrubSaveCost is how much work a crash makes the scrub repeat, at most.
	scrubSaveCost = 64 << 20
)

var scrubFormat = disk.Envelope{Magic: "raftmq scrub", Version: 1}

// scrubPosition is how far a pass has come. It reads the CommitLog, the queues and the key index in
// turn, each as far as the CommitLog went when it began.
type scrubPosition struct {
	end   LogOffset // 0 between passes
	log   LogOffset
	topic TopicID
	queue int32
	entry QueueOffset
	index LogOffset
}

func (p *scrubPosition) Fields(c *codec.Coder) {
	codec.Int(c, &p.end)
	codec.Int(c, &p.log)
	codec.Int(c, &p.topic)
	codec.Int(c, &p.queue)
	codec.Int(c, &p.entry)
	codec.Int(c, &p.index)
}

func (p *scrubPosition) compare(q *queue) int {
	return cmp.Or(cmp.Compare(p.topic, q.topic.id), cmp.Compare(p.queue, q.id))
}

type scrubber struct {
	passes, bytes atomic.Int64

	mu      iosync.Mutex // taken after the gate
	at      scrubPosition
	queues  []*queue // those left in this pass, in order; nil until it reaches them
	credit  int      // negative after a step that cost more than was granted
	unsaved int
	chunk   []byte
	entries []Entry
}

// Health is what has been checked and found since the store was opened.
type Health struct {
	// ScrubPasses counts the scrub's complete passes, and ScrubbedBytes what it has read.
	ScrubPasses, ScrubbedBytes int64
	// Found counts the damage that the scrub or a read has found in records, queues and the key index.
	Found int64
	// DamagedBytes is how much of the CommitLog awaits Repair.
	DamagedBytes int64
}

// Health waits for no disk.
func (s *Reader) Health() Health {
	h := Health{ScrubPasses: s.scrubber.passes.Load(), ScrubbedBytes: s.scrubber.bytes.Load(), Found: s.found.Load()}
	for _, r := range s.Damaged() {
		h.DamagedBytes += int64(r.To - r.From)
	}
	return h
}

// Scrub checks about so many more bytes of the store's files, or fewer if that ends a pass. What it
// finds is handled as if a read had found it. An error means that it could not check some part; the
// next call goes on after that.
func (s *Store) Scrub(bytes int) error {
	if err := s.enter(); err != nil {
		return err
	}
	defer s.leave()
	c := &s.scrubber
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.at.end == 0 {
		c.at, c.queues = scrubPosition{end: s.log.Confirmed()}, nil
	}
	var err error
	for c.credit = min(c.credit, 0) + bytes; c.credit > 0 && err == nil; {
		var cost int
		if cost, err = s.scrubStep(); cost == 0 {
			c.at.end = 0
			c.passes.Add(1)
			break
		}
		c.credit, c.unsaved = c.credit-cost, c.unsaved+cost
	}
	if c.unsaved >= scrubSaveCost {
		s.saveScrub()
	}
	return err
}

// scrubStep returns a cost of 0 once the pass is complete.
func (s *Store) scrubStep() (cost int, err error) {
	c := &s.scrubber
	if c.at.log = max(c.at.log, s.MinOffset()); c.at.log < c.at.end {
		return s.scrubLog()
	}
	if c.queues == nil {
		c.queues = slices.DeleteFunc(append([]*queue{}, s.topics.queues()...), func(q *queue) bool { return c.at.compare(q) > 0 })
		slices.SortFunc(c.queues, func(a, b *queue) int {
			return cmp.Or(cmp.Compare(a.topic.id, b.topic.id), cmp.Compare(a.id, b.id))
		})
	}
	if len(c.queues) > 0 {
		return s.scrubQueue(c.queues[0])
	}
	if s.index == nil || c.at.index >= c.at.end {
		return 0, nil
	}
	return s.scrubIndex()
}

func (s *Store) scrubLog() (cost int, err error) {
	c := &s.scrubber
	chunk, err := s.log.Inspect(c.chunk[:0], c.at.log, c.at.end, scrubChunkBytes)
	if cap(chunk) <= 2*scrubChunkBytes {
		c.chunk = chunk
	}
	c.bytes.Add(int64(len(chunk)))
	if c.at.log += LogOffset(len(chunk)); err != nil {
		c.at.log = s.log.SegmentEnd(c.at.log) // a repair covers all up to there
	}
	return fileCost + len(chunk), unlessHandled(err)
}

func (s *Store) scrubQueue(q *queue) (cost int, err error) {
	c := &s.scrubber
	if c.at.compare(q) != 0 {
		c.at.topic, c.at.queue, c.at.entry = q.topic.id, q.id, 0
	}
	from := max(c.at.entry, q.first())
	count := int(min(q.written()-from, scrubEntries))
	read := func(dst []Entry, q *queue, from, to QueueOffset) (out []Entry, err error) {
		out, cost, err = s.proveEntries(dst, q, from, to)
		return out, err
	}
	if q.topic.deleted.Load() {
		count = 0
	}
	c.entries, err = s.liveEntries(read, c.entries[:0], q, from, count)
	c.at.entry = from + QueueOffset(len(c.entries))
	c.bytes.Add(int64(len(c.entries) * queuefile.EntryBytes))
	switch {
	case errors.Is(err, ErrCorrupt): // nothing can vouch for this one until its record is repaired
		c.at.entry++
	case errors.Is(err, ErrOffsetTooSmall):
	case len(c.entries) == 0 || c.at.entry >= q.written() || c.entries[len(c.entries)-1].End() > c.at.end:
		c.queues = c.queues[1:]
	}
	return cost + 2*fileCost + len(c.entries)*entryCost, unlessHandled(err)
}

func (s *Store) scrubIndex() (cost int, err error) {
	c := &s.scrubber
	run, size, err := s.index.Check(c.at.index)
	if size == 0 {
		return 0, nil
	}
	c.at.index = run.To
	c.bytes.Add(int64(size))
	if errors.Is(err, keyindex.ErrDamaged) {
		err = s.runFailed(s.index, run.From, err)
	}
	return fileCost + size*indexCost, unlessHandled(err)
}

// unlessHandled drops the errors that have set off a repair, or mean that retention came first.
func unlessHandled(err error) error {
	if errors.Is(err, ErrCorrupt) || errors.Is(err, ErrRebuilding) || errors.Is(err, ErrOffsetTooSmall) {
		return nil
	}
	return err
}

// saveScrub ignores a failure, which only makes a restart check some bytes twice.
func (s *Store) saveScrub() {
	if c := &s.scrubber; c.unsaved > 0 {
		c.unsaved = 0
		_ = scrubFormat.Save(s.options.FS, s.path(scrubFile), &c.at)
	}
}

// loadScrub resumes the saved pass, within a CommitLog that now stops at end.
func (s *Store) loadScrub(end LogOffset) {
	c := &s.scrubber
	if c.queues = nil; c.at.end == 0 && scrubFormat.Load(s.options.FS, s.path(scrubFile), &c.at) != nil {
		c.at = scrubPosition{}
	}
	c.at.end = min(c.at.end, end)
}
