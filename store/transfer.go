package store

// Missing returns what a follower must Stage before it can Restore target: the
// bytes [from, to), or nothing if from >= to.
func (s *Store) Missing(target Checkpoint) (from, to LogOffset) {
	missing := s.log.Missing(target.logRange())
	return missing.From, missing.To
}

// DiscardStaged drops what has been staged of the segments before first, which have expired since.
func (s *Store) DiscardStaged(first LogOffset) error {
	if err := s.enter(); err != nil {
		return err
	}
	defer s.leave()
	return s.log.DiscardStaged(s.log.SegmentStart(first))
}

// ReadLog appends a chunk for a peer's Stage or Repair: verified whole records
// from [from, to), a segment's closing blank included. It holds at least one,
// otherwise at most maxBytes, and never spans segments. Under Pin it reads
// what Trim has passed, too.
func (s *Reader) ReadLog(dst []byte, from, to LogOffset, maxBytes int) (chunk []byte, next LogOffset, err error) {
	if err := s.enter(); err != nil {
		return dst, from, err
	}
	defer s.leave()
	chunk, err = s.log.Chunk(dst, from, to, maxBytes)
	return chunk, from + LogOffset(len(chunk)-len(dst)), err
}

// Stage verifies a chunk from a peer's ReadLog and keeps it, across restarts,
// where no reader sees it. It may run alongside Append.
func (s *Store) Stage(from LogOffset, chunk []byte) (next LogOffset, err error) {
	if err := s.enter(); err != nil {
		return from, err
	}
	defer s.leave()
	return s.log.Stage(from, chunk)
}

// SyncStaged makes durable all that Missing has counted so far, which includes
// the store's own CommitLog. Call it even if nothing had to be staged.
func (s *Store) SyncStaged() error {
	if err := s.enter(); err != nil {
		return err
	}
	defer s.leave()
	return s.log.SyncStaged()
}

// Damaged returns the ranges of the CommitLog that are known to need Repair, in
// order. Each runs from a bad record to the confirmed end of its segment.
func (s *Reader) Damaged() []Range { return s.log.Damaged() }

// Repair verifies a chunk from a peer's ReadLog and durably writes it over the
// confirmed CommitLog. A dispatcher that the damage had stalled goes on.
func (s *Store) Repair(from LogOffset, chunk []byte) (next LogOffset, err error) {
	if err := s.enter(); err != nil {
		return from, err
	}
	defer s.leave()
	defer s.progress.wake.Notify()
	return s.log.Repair(from, chunk)
}

func (s *Store) reportDamage(damaged Range, err error) {
	s.options.Logger.Error("found damage in the CommitLog", "from", damaged.From, "to", damaged.To, "error", err)
	s.found.Add(1)
	if s.options.OnDamage != nil {
		s.options.OnDamage(damaged)
	}
}
