package raftadapter

import (
	"strings"
	"time"

	"github.com/hashicorp/raft"
)

// leaderTerm is a term and its leader, if one is known.
type leaderTerm struct {
	leader string
	term   uint64
}

// Leader returns the leader and its term, or zero values if none is known.
func (r *Raft) Leader() (id string, term uint64) {
	for in := r.current.Load(); in.ctx.Err() == nil; {
		term, role := in.lib.CurrentTerm(), in.lib.State()
		_, leader := in.lib.LeaderWithID()
		switch next := r.unstored.Load(); {
		case term != in.lib.CurrentTerm(): // the three readings may be of two terms
		case next != nil && next.term > term && next.leader == "":
			return "", 0
		case next != nil && next.term > term:
			return next.leader, next.term
		case role == raft.Leader:
			return r.config.ID, term
		case leader == "" || string(leader) == r.config.ID:
			return "", 0
		case role == raft.Candidate && time.Since(in.lib.LastContact()) > timeout: // [CandidateKeepsLeader]
			return "", 0
		default:
			return string(leader), term
		}
	}
	return "", 0
}

// StepDown ends this replica's leadership of term without a write, as far as Leader tells. The library
// steps down when it hears of a later term and can store it, or when its lease runs out [Lease].
func (r *Raft) StepDown(term uint64) { r.enterUnstored(leaderTerm{term: term + 1}) }

// enterUnstored has Leader report a term that the library cannot enter while the disk hangs [TermIsStoredFirst].
func (r *Raft) enterUnstored(next leaderTerm) {
	for {
		known := r.unstored.Load()
		if known != nil && (next.term < known.term || next.term == known.term && known.leader != "") {
			return
		}
		if r.unstored.CompareAndSwap(known, &next) {
			r.config.OnChange()
			return
		}
	}
}

// Role returns "leader", "follower" or "candidate", and the stored term.
func (r *Raft) Role() (role string, term uint64) {
	in := r.current.Load()
	state, term := in.lib.State(), in.lib.CurrentTerm()
	if next := r.unstored.Load(); in.ctx.Err() != nil || next != nil && next.term > term {
		state = raft.Follower
	}
	return strings.ToLower(state.String()), term
}

// CommitIndex returns the last entry that is known to be on a majority's disks. It is gate 2 of the
// parallel sync: the library's own index counts this replica's copy too early [LeaderCountsItself].
func (r *Raft) CommitIndex() uint64 { return r.config.Log.Stored(r.current.Load().lib.CommitIndex()) }

// LastContact returns when the library last heard from a leader or gave a vote [LastContact]; zero if not since it started.
func (r *Raft) LastContact() time.Time { return r.current.Load().lib.LastContact() }
