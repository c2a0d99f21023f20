package raftstore

import (
	"fmt"
	"slices"

	"github.com/hashicorp/raft"
)

// The keys that hashicorp/raft uses.
const (
	termKey      = "CurrentTerm"
	voteTermKey  = "LastVoteTerm"
	candidateKey = "LastVoteCand"
)

// FirstIndex implements raft.LogStore.
func (l *Log) FirstIndex() (uint64, error) {
	first, _ := l.Bounds()
	return first, nil
}

// LastIndex implements raft.LogStore.
func (l *Log) LastIndex() (uint64, error) {
	_, last := l.Bounds()
	return last, nil
}

// GetLog implements raft.LogStore, without a command's data. Raft bounds its queues in entries and
// panics on a failed read; this way those queues hold no bytes and its reads cannot fail.
//
// It also gives the term of the entry before the first, which a follower compares with its
// leader's. A leader never sends that entry, since it would need the one before; except entry 1.
func (l *Log) GetLog(index uint64, entry *raft.Log) error {
	e, ok := l.Header(index)
	if !ok {
		if e.Index, e.Term = l.Base(); e.Index != index || index <= 1 {
			return raft.ErrLogNotFound
		}
	}
	*entry = raft.Log{Index: e.Index, Term: e.Term, Type: raft.LogType(e.Kind), Data: e.Data}
	return nil
}

// StoreLog implements raft.LogStore.
func (l *Log) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

// StoreLogs implements raft.LogStore. It waits for the disk only if an entry is no command, since
// Raft itself acts on the commit of those.
func (l *Log) StoreLogs(logs []*raft.Log) error {
	entries := make([]Entry, len(logs))
	for i, e := range logs {
		entries[i] = Entry{e.Index, e.Term, Kind(e.Type), e.Data}
	}
	if err := l.Append(entries...); err != nil || !slices.ContainsFunc(entries, func(e Entry) bool { return e.Kind != Command }) {
		return err
	}
	return l.Sync()
}

// SetUint64 implements raft.StableStore. Raft panics if it cannot store a term, so that failure
// goes only to the fail function, which must silence the replica before it returns.
func (v *Votes) SetUint64(key []byte, value uint64) error {
	switch string(key) {
	case termKey:
		_ = v.SetTerm(value)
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
	return v.SetVote(v.voteTerm, string(value))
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

func unknownKey(key []byte) error { return fmt.Errorf("the vote store has no key %q", key) }
