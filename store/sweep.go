package store

import (
	"errors"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/raftmq/raftmq/internal/iosync"
)

// sweeper unlinks the files that neither the durable checkpoint nor the live
// store needs, while nothing is pinned.
type sweeper struct {
	mu      iosync.Mutex // held for a whole sweep
	pins    int
	pending *Checkpoint // durable, and not yet swept for

	abandoned atomic.Int64 // see Abandon
}

// Checkpointed says that checkpoint is now the durable one, and unlinks the
// files that it no longer needs, now or when the last Pin is released.
func (s *Store) Checkpointed(checkpoint Checkpoint) {
	s.sweeper.mu.Lock()
	defer s.sweeper.mu.Unlock()
	s.sweeper.pending = &checkpoint
	s.sweep()
}

// Pin keeps retention from unlinking any file until release is called, so that
// ReadLog can serve a checkpoint that Trim has since passed.
func (s *Store) Pin() (release func()) {
	s.sweeper.mu.Lock()
	defer s.sweeper.mu.Unlock()
	s.sweeper.pins++
	return sync.OnceFunc(func() {
		s.sweeper.mu.Lock()
		defer s.sweeper.mu.Unlock()
		s.sweeper.pins--
		s.sweep()
	})
}

// sweep only logs a failure, since the next one tries again.
func (s *Store) sweep() {
	durable := s.sweeper.pending
	if durable == nil || s.sweeper.pins > 0 || s.enter() != nil {
		return
	}
	defer s.leave()
	s.sweeper.pending = nil
	first := min(durable.MinOffset, s.MinOffset())
	err := errors.Join(
		s.removeBefore(first),
		s.log.DiscardStaged(min(durable.ConfirmOffset, s.log.Confirmed())),
		s.removeDeadTopics(durable.Topics),
		s.removeExpiredEntries(durable.Topics),
	)
	if err != nil {
		s.options.Logger.Warn("cannot remove expired files", "error", err)
	}
}

// Abandon unlinks the CommitLog before first, the MinOffset of a replica that is further on in the
// same history, unless a Pin is held. It writes nothing, so it makes room to catch up in. Until this
// store has come as far, its reads there give ErrOffsetTooSmall, or by way of a queue ErrRebuilding,
// and Open takes the loss for damage.
func (s *Store) Abandon(first LogOffset) error {
	s.sweeper.mu.Lock()
	defer s.sweeper.mu.Unlock()
	if s.sweeper.pins > 0 || s.enter() != nil {
		return nil
	}
	defer s.leave()
	if first = s.log.SegmentStart(first); first <= max(s.MinOffset(), s.log.First()) {
		return nil
	}
	s.sweeper.abandoned.Store(int64(first))
	return errors.Join(s.removeBefore(first), s.log.DiscardStaged(first))
}

// isAbandoned reports whether a queue may rightly point to an offset that is no longer on disk.
func (s *Reader) isAbandoned(offset LogOffset) bool {
	return s.MinOffset() <= offset && offset < LogOffset(s.sweeper.abandoned.Load())
}

func (s *Store) removeBefore(first LogOffset) error {
	err := s.log.RemoveBefore(first)
	if s.index != nil {
		err = errors.Join(err, s.index.RemoveBefore(first))
	}
	return err
}

// removeDeadTopics removes the folders of topics that are neither live nor in kept.
func (s *Store) removeDeadTopics(kept []TopicState) error {
	var needed map[string]bool
	return s.removeFrom(s.path(queuesDir), func(folder string) bool {
		if needed == nil { // only now, so that no listed topic is newer than the set
			needed = s.topicFolders(kept)
		}
		return strings.Contains(folder, "@") && !needed[folder]
	})
}

func (s *Store) topicFolders(kept []TopicState) map[string]bool {
	folders := map[string]bool{}
	for _, t := range kept {
		folders[topicFolder(t.Name, t.ID)] = true
	}
	s.topics.mu.RLock()
	defer s.topics.mu.RUnlock()
	for _, t := range s.topics.byName {
		folders[filepath.Base(t.dir)] = true
	}
	return folders
}

func (s *Store) removeExpiredEntries(durable []TopicState) (err error) {
	for _, t := range durable {
		for _, state := range t.Queues {
			if q := s.topics.queue(t.Name, state.ID); q != nil && q.topic.id == t.ID {
				err = errors.Join(err, s.removeEntriesBefore(q, min(state.Min, q.first())))
			}
		}
	}
	return err
}

func (s *Store) removeEntriesBefore(q *queue, first QueueOffset) error {
	if first <= q.swept {
		return nil
	}
	s.queueWrites.Lock()
	defer s.queueWrites.Unlock()
	if err := s.files.RemoveBefore(q.dir(), first); err != nil {
		return err
	}
	q.swept = first
	return nil
}
