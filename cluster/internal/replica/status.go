package replica

import (
	"time"

	"github.com/raftmq/raftmq/store"
)

// Status describes a replica at one moment.
type Status struct {
	ID ID
	// Role is "leader", "follower", "candidate" or "stopped".
	Role   string
	Leader ID
	Term   uint64

	FirstIndex, LastIndex, CommitIndex uint64
	// LastTerm is that of the entry at LastIndex.
	LastTerm uint64
	// AppliedIndex can rest below CommitIndex only while the last entries are Raft's own.
	AppliedIndex, CheckpointIndex uint64
	ConfirmOffset                 store.LogOffset

	SnapshotsInstalled int
	// CatchUp is set while CommitLog is being received.
	CatchUp *Progress
	// Failure is the text of Err.
	Failure string
	// Followers is set on a leader.
	Followers []Follower
}

// Follower is what a leader knows of another server.
type Follower struct {
	ID         ID
	Voter      bool
	MatchIndex uint64
	// LastContact is zero if the server has not answered in this term.
	LastContact time.Time
	// CaughtUp says that it is in contact, and that its last append reached all that was committed.
	CaughtUp bool
}

// InContact reports whether the server has answered within the last second.
func (f Follower) InContact() bool { return time.Since(f.LastContact) < time.Second }

// Progress counts the bytes of a catch-up.
type Progress struct{ DoneBytes, TotalBytes int64 }

// Status describes the replica. It waits for no disk and no peer.
func (r *Replica) Status() Status {
	applied := r.machine.applied.Load()
	s := Status{
		ID: r.id, CommitIndex: max(r.raft.CommitIndex(), applied), AppliedIndex: applied, CheckpointIndex: r.checkpoint.Load().Index,
		ConfirmOffset:      r.FSM().ConfirmOffset(),
		SnapshotsInstalled: int(r.receiver.installed.Load()), CatchUp: r.receiver.progress.Load(),
	}
	s.Role, s.Term = r.raft.Role()
	s.FirstIndex, _ = r.log.Bounds()
	s.LastIndex, s.LastTerm = r.log.Last()
	s.Leader, _ = r.Leader()
	if err := r.Err(); err != nil {
		s.Failure = err.Error()
	}
	if r.ctx.Err() != nil {
		s.Role = "stopped"
	} else if l := r.view.Load().leading; l != nil {
		s.Followers = l.status()
	}
	return s
}
