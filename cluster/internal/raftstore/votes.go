package raftstore

import (
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/internal/disk"
	"github.com/raftmq/raftmq/internal/iosync"
)

const (
	votesFile = "votes.db"
	ballotKey = "ballot"
)

// Ballot is who a replica is and what it has promised.
type Ballot struct {
	Server         string
	Term, VoteTerm uint64
	Candidate      string
}

// Fields implements codec.Value.
func (b *Ballot) Fields(c *codec.Coder) {
	codec.String(c, &b.Server)
	codec.Int(c, &b.Term)
	codec.Int(c, &b.VoteTerm)
	codec.String(c, &b.Candidate)
}

// Votes stores the Ballot. Bolt checksums no data page, so the whole Ballot is one
// checksummed record: a lost key cannot pass for a vote that was never cast.
type Votes struct {
	path string
	db   disk.KV
	fail func(error)

	saving iosync.Mutex // held across the write, so that Ballot never waits for the disk
	err    error

	mu      sync.Mutex
	ballot  Ballot // changes only under both locks
	changed time.Time
}

func createVotes(volume disk.Volume, dir string, b Ballot) error {
	path := filepath.Join(dir, votesFile)
	db, err := volume.OpenKV(path, false)
	if err != nil {
		return err
	}
	v := Votes{path: path, db: db, fail: func(error) {}}
	return errors.Join(v.save(b), db.Close())
}

func openVotes(volume disk.Volume, dir string, readOnly bool, fail func(error)) (v *Votes, err error) {
	v = &Votes{path: filepath.Join(dir, votesFile), fail: fail}
	if _, err := volume.Stat(v.path); err != nil {
		return nil, missingIsDamaged(v.path, err)
	}
	if v.db, err = volume.OpenKV(v.path, readOnly); err != nil {
		return nil, v.explain(err)
	}
	record, err := v.db.Get(ballotKey)
	if err = v.explain(err); err == nil {
		err = unreadable(v.path, envelope.Decode(record, &v.ballot))
	}
	if err != nil {
		_ = v.db.Close()
	}
	return v, err
}

func (v *Votes) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, disk.ErrLocked):
		return fmt.Errorf("%s is in use: stop the node that has it open", v.path)
	case errors.Is(err, disk.ErrDamaged):
		return damaged(v.path, err)
	}
	return fmt.Errorf("%s: %w", v.path, err)
}

// save commits b twice: if its newer root page is damaged, Bolt silently falls back to the older.
func (v *Votes) save(b Ballot) error {
	if v.err != nil {
		return v.err
	}
	for range 2 {
		if v.err = v.explain(v.db.Set(ballotKey, envelope.Encode(&b))); v.err != nil {
			v.fail(v.err)
			return v.err
		}
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.ballot, v.changed = b, time.Now()
	return nil
}

// Ballot returns what is stored, and when it last changed since the store was opened.
func (v *Votes) Ballot() (Ballot, time.Time) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.ballot, v.changed
}

// SetTerm raises the term, unless it is that high already.
func (v *Votes) SetTerm(term uint64) error {
	v.saving.Lock()
	defer v.saving.Unlock()
	b := v.ballot
	if term <= b.Term {
		return v.err
	}
	b.Term = term
	return v.save(b)
}

// SetVote stores the vote that was cast in a term.
func (v *Votes) SetVote(term uint64, candidate string) error {
	v.saving.Lock()
	defer v.saving.Unlock()
	b := v.ballot
	b.VoteTerm, b.Candidate = term, candidate
	return v.save(b)
}

func (v *Votes) close() error { return v.explain(v.db.Close()) }
