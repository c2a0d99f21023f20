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

	// The keys that hashicorp/raft uses.
	termKey      = "CurrentTerm"
	voteTermKey  = "LastVoteTerm"
	candidateKey = "LastVoteCand"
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

// Votes is Raft's stable store. Bolt checksums no data page, so the whole Ballot is one
// checksummed record: a lost key cannot pass for a vote that was never cast.
type Votes struct {
	path string
	db   disk.KV
	fail func(error)

	saving   iosync.Mutex // held across the write, so that Ballot never waits for the disk
	voteTerm uint64       // Raft sets it just before the candidate; the two are stored together
	err      error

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
		err = unseal(v.path, record, &v.ballot)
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
		if v.err = v.explain(v.db.Set(ballotKey, seal(&b))); v.err != nil {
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

// SetUint64 implements raft.StableStore. Raft panics if it cannot store a term, so that failure
// goes only to the fail function, which must silence the replica before it returns.
func (v *Votes) SetUint64(key []byte, value uint64) error {
	v.saving.Lock()
	defer v.saving.Unlock()
	switch string(key) {
	case termKey:
		if b := v.ballot; value > b.Term {
			b.Term = value
			_ = v.save(b)
		}
	case voteTermKey:
		v.voteTerm = value
	default:
		return unknownKey(key)
	}
	return nil
}

// Set implements raft.StableStore.
func (v *Votes) Set(key, value []byte) error {
	if string(key) != candidateKey {
		return unknownKey(key)
	}
	v.saving.Lock()
	defer v.saving.Unlock()
	b := v.ballot
	b.VoteTerm, b.Candidate = v.voteTerm, string(value)
	return v.save(b)
}

// GetUint64 implements raft.StableStore.
func (v *Votes) GetUint64(key []byte) (uint64, error) {
	b, _ := v.Ballot()
	switch string(key) {
	case termKey:
		return b.Term, nil
	case voteTermKey:
		return b.VoteTerm, nil
	}
	return 0, unknownKey(key)
}

// Get implements raft.StableStore.
func (v *Votes) Get(key []byte) ([]byte, error) {
	if string(key) != candidateKey {
		return nil, unknownKey(key)
	}
	b, _ := v.Ballot()
	return []byte(b.Candidate), nil
}

// SetTerm raises the term of a replica whose Raft is not running.
func (v *Votes) SetTerm(term uint64) error {
	v.saving.Lock()
	defer v.saving.Unlock()
	b := v.ballot
	b.Term = max(b.Term, term)
	return v.save(b)
}

func (v *Votes) close() error { return v.explain(v.db.Close()) }

func unknownKey(key []byte) error { return fmt.Errorf("the vote store has no key %q", key) }
