package raftstore

import (
	"fmt"
	"math"
	"sync"
	"time"
)

// writer stores entries in the background, so that a leader's disk works while its followers' do.
type writer struct {
	mu       sync.Mutex
	progress sync.Cond
	waiting  []Entry
	unstored uint64 // the first entry that is not on disk; 0 if all are
	failure  error
	began    time.Time // of the write under way
}

// Append adds entries, and keeps their data, which must not change. It does not wait for the disk:
// whoever acts on an entry's being stored must first call AwaitStored.
func (l *Log) Append(entries ...Entry) error {
	w := &l.writer
	w.mu.Lock()
	if w.failure != nil || len(entries) == 0 {
		defer w.mu.Unlock()
		return w.failure
	}
	w.waiting = append(w.waiting, entries...)
	if w.unstored == 0 {
		w.unstored = entries[0].Index
		go l.write()
	}
	w.mu.Unlock()
	l.remember(entries...)
	return nil
}

// write stores what has gathered with one sync, until nothing waits.
func (l *Log) write() {
	w := &l.writer
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.unstored != 0 && w.failure == nil {
		batch := w.waiting
		w.waiting, w.began = nil, time.Now()
		w.mu.Unlock()
		err := l.store(batch)
		w.mu.Lock()
		if w.failure, w.began = err, (time.Time{}); err == nil {
			if w.unstored = 0; len(w.waiting) > 0 {
				w.unstored = w.waiting[0].Index
			}
		}
		w.progress.Broadcast()
	}
}

func (l *Log) store(batch []Entry) error {
	l.writing.Lock()
	began := time.Now()
	err := l.change(func() error { return l.files.append(batch) })
	if err == nil && l.onSync != nil {
		l.onSync(time.Since(began))
	}
	if err != nil || !l.files.full() {
		l.writing.Unlock()
		return err
	}
	go func() { // so that the batch is acknowledged first; the next change reports a failure
		defer l.writing.Unlock()
		l.broken = l.files.rotate()
	}()
	return nil
}

// change changes the files, unless an earlier change has failed. The caller holds l.writing.
func (l *Log) change(do func() error) error {
	if l.broken == nil {
		if l.broken = do(); l.broken == nil {
			return nil
		}
	}
	err := fmt.Errorf("write the Raft log in %s: %w", l.files.dir, l.broken)
	l.fail(err)
	return err
}

// Writing returns for how long a write has been under way, or 0.
func (l *Log) Writing(now time.Time) time.Duration {
	w := &l.writer
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.began.IsZero() {
		return 0
	}
	return now.Sub(w.began)
}

// Stored returns the last entry, up to index, that is on disk.
func (l *Log) Stored(index uint64) uint64 {
	w := &l.writer
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.unstored == 0 {
		return index
	}
	return min(index, w.unstored-1)
}

// AwaitStored returns once the entries up to index are on disk, or a write has failed.
func (l *Log) AwaitStored(index uint64) error {
	w := &l.writer
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.unstored != 0 && w.unstored <= index {
		if w.failure != nil {
			return w.failure
		}
		w.progress.Wait()
	}
	return nil
}

// Sync is AwaitStored for all entries.
func (l *Log) Sync() error { return l.AwaitStored(math.MaxUint64) }
