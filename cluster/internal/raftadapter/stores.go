package raftadapter

import (
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/hashicorp/raft"

	"github.com/raftmq/raftmq/cluster/internal/raftstore"
)

// logStore is the log as the library sees it.
type logStore struct {
	*raftstore.Log
	r       *Raft
	entries []raftstore.Entry // StoreLogs' scratch space
}

func (l *logStore) FirstIndex() (uint64, error) {
	first, _ := l.Bounds()
	return first, nil
}

func (l *logStore) LastIndex() (uint64, error) {
	_, last := l.Bounds()
	return last, nil
}

// GetLog answers from memory, without a command's data [DataIsOpaque]. So the library's queues hold no
// bytes [LimitsCountEntries], and its reads cannot fail [FailedReadPanics].
//
// It also gives the term of the entry before the first, which a follower compares with its leader's
// [CompactedEntriesAreRejected]. A leader never sends that entry, since it would need the one before; except entry 1.
func (l *logStore) GetLog(index uint64, entry *raft.Log) error {
	e, ok := l.Header(index)
	if !ok {
		if e.Index, e.Term = l.Base(); e.Index != index || index <= 1 {
			return raft.ErrLogNotFound
		}
	}
	*entry = raft.Log{Index: e.Index, Term: e.Term, Type: raft.LogType(e.Kind), Data: e.Data}
	return nil
}

func (l *logStore) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

// StoreLogs returns before commands are on disk, so that a leader syncs while its followers do; see the
// three gates. It waits for any other entry, since the library itself acts on the commit of those [OwnEntries].
func (l *logStore) StoreLogs(logs []*raft.Log) error {
	l.entries = l.entries[:0]
	for _, e := range logs {
		l.entries = append(l.entries, raftstore.Entry{Index: e.Index, Term: e.Term, Kind: raftstore.Kind(e.Type), Data: e.Data})
	}
	defer clear(l.entries)
	if err := l.Append(l.entries...); err != nil {
		return err
	}
	l.r.noteTaken(logs)
	if slices.ContainsFunc(logs, func(e *raft.Log) bool { return e.Type != raft.LogCommand }) {
		return l.Sync()
	}
	return nil
}

// voteStore is the term and the vote as the library sees them. It sets a vote's term just before the
// candidate, and the two are stored together [VoteKeys].
type voteStore struct {
	*raftstore.Votes
	voteTerm uint64
}

const termKey = "CurrentTerm"

// SetUint64 leaves a failure to the store's own report, which halts the replica [FailedTermPanics].
func (v *voteStore) SetUint64(key []byte, value uint64) error {
	if string(key) == termKey {
		_ = v.SetTerm(value)
	} else {
		v.voteTerm = value
	}
	return nil
}

func (v *voteStore) Set(_, candidate []byte) error { return v.SetVote(v.voteTerm, string(candidate)) }

func (v *voteStore) GetUint64(key []byte) (uint64, error) {
	b, _ := v.Ballot()
	if string(key) == termKey {
		return b.Term, nil
	}
	return b.VoteTerm, nil
}

func (v *voteStore) Get([]byte) ([]byte, error) {
	b, _ := v.Ballot()
	return []byte(b.Candidate), nil
}

var errNoSnapshots = errors.New("checkpoints are taken and installed by the replica, not through Raft")

// snapshotStore holds positions only. The library starts at the one that List gives [StartAtSnapshot],
// and takes a follower to be at the one that Open gives [MissingEntrySendsSnapshot].
type snapshotStore struct {
	start   raftstore.Position
	machine Machine
}

func (s snapshotStore) List() ([]*raft.SnapshotMeta, error) {
	return []*raft.SnapshotMeta{snapshotMeta(&s.start)}, nil
}

func (s snapshotStore) Open(string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	return snapshotMeta(s.machine.Checkpointed()), io.NopCloser(strings.NewReader("")), nil
}

func (snapshotStore) Create(raft.SnapshotVersion, uint64, uint64, raft.Configuration, uint64, raft.Transport) (raft.SnapshotSink, error) {
	return nil, errNoSnapshots
}

func snapshotMeta(at *raftstore.Position) *raft.SnapshotMeta {
	return &raft.SnapshotMeta{
		Version: raft.SnapshotVersionMax, Index: at.Index, Term: at.Term,
		Configuration: configurationOf(at.Servers), ConfigurationIndex: at.ConfigurationIndex,
	}
}
