package raftadapter

import (
	"context"
	"errors"
	"io"

	"github.com/hashicorp/raft"

	"github.com/raftmq/raftmq/cluster/internal/raftstore"
)

// appendBytes bounds the data in one AppendRequest, unless a single entry is larger.
const appendBytes = 1 << 20

// Transport reaches the other replicas.
type Transport interface {
	// Follower returns nil unless this replica leads term.
	Follower(id string, term uint64) Follower
	RequestVote(ctx context.Context, id string, request *VoteRequest, preVote bool) (VoteAnswer, error)
}

// Follower is a leader's connection to one replica in one term. All its calls must end with that leadership.
type Follower interface {
	Append(request *AppendRequest, payload [][]byte, answer *AppendAnswer) error
	// AwaitHeartbeat gives the answer to the next heartbeat, which the Follower sends at its own pace.
	AwaitHeartbeat(answer *AppendAnswer) error
	// SendCheckpoint brings the replica to the stored checkpoint, or else returns its later term.
	SendCheckpoint() (term uint64, done bool, err error)
	// AwaitRecovery follows a failure. It returns true once the replica takes requests again.
	AwaitRecovery() bool
}

// Without this method set the library would silently do without pre-votes [PreVote].
var _ raft.WithPreVote = (*instance)(nil)

func (in *instance) Consumer() <-chan raft.RPC                               { return in.rpcs }
func (in *instance) LocalAddr() raft.ServerAddress                           { return raft.ServerAddress(in.config.ID) }
func (in *instance) EncodePeer(_ raft.ServerID, a raft.ServerAddress) []byte { return []byte(a) }
func (in *instance) DecodePeer(b []byte) raft.ServerAddress                  { return raft.ServerAddress(b) }
func (in *instance) SetHeartbeatHandler(handler func(raft.RPC))              { in.heartbeat = handler }

// AppendEntriesPipeline declines. A follower syncs once for each request, so one request at a
// time, with all that has gathered meanwhile, is its group commit [OneRequestAtATime].
func (in *instance) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

// TimeoutNow is never called: a successor is asked to Campaign instead [TransferOutlivesTerm].
func (in *instance) TimeoutNow(raft.ServerID, raft.ServerAddress, *raft.TimeoutNowRequest, *raft.TimeoutNowResponse) error {
	return errors.ErrUnsupported
}

func (in *instance) AppendEntries(id raft.ServerID, _ raft.ServerAddress, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	f := in.config.Transport.Follower(string(id), request.Term)
	switch {
	case f == nil:
		return ErrNotLeader
	case request.PrevLogEntry == 0 && len(request.Entries) == 0: // [Lease]
		return f.AwaitHeartbeat((*AppendAnswer)(response))
	}
	return retry(f, func() error { return in.sendInParts(f, request, (*AppendAnswer)(response)) })
}

// InstallSnapshot sends the stored checkpoint, which is the one that the library asks for or a later one [MissingEntrySendsSnapshot].
func (in *instance) InstallSnapshot(id raft.ServerID, _ raft.ServerAddress, request *raft.InstallSnapshotRequest, response *raft.InstallSnapshotResponse, _ io.Reader) error {
	f := in.config.Transport.Follower(string(id), request.Term)
	if f == nil {
		return ErrNotLeader
	}
	return retry(f, func() (err error) {
		response.Term, response.Success, err = f.SendCheckpoint()
		return err
	})
}

// retry keeps failures from the library, which would make a returning follower wait for up to 10 s [Backoff].
func retry(f Follower, attempt func() error) error {
	for {
		if err := attempt(); err == nil || errors.Is(err, raftstore.ErrNotFound) || !f.AwaitRecovery() {
			return err
		}
	}
}

// sendInParts bounds in bytes what the library bounds in entries [LimitsCountEntries]. answer is that to the last part sent.
func (in *instance) sendInParts(f Follower, request *raft.AppendEntriesRequest, answer *AppendAnswer) error {
	part := AppendRequest{Leader: in.config.ID, Term: request.Term, PrevIndex: request.PrevLogEntry, PrevTerm: request.PrevLogTerm}
	for entries := request.Entries; ; {
		payload, err := in.pack(&part, entries)
		if err != nil {
			return err
		}
		part.Commit = min(in.CommitIndex(), part.LastIndex()) // [FollowerTrustsCommitIndex]
		if leader, term := in.Leader(); leader != part.Leader || term != part.Term {
			return ErrNotLeader // so the entries and the commit index may be another leader's
		}
		if err := f.Append(&part, payload, answer); err != nil || !answer.Success || len(payload) == len(entries) {
			return err
		}
		last := entries[len(payload)-1]
		part.PrevIndex, part.PrevTerm, entries = last.Index, last.Term, entries[len(payload):]
	}
}

// pack puts as many entries as fit into part, and returns their data.
func (r *Raft) pack(part *AppendRequest, entries []*raft.Log) (payload [][]byte, err error) {
	part.entries = part.entries[:0]
	size := 0
	for _, e := range entries {
		data, err := r.config.Log.Data(e.Index, e.Term)
		if err != nil {
			return nil, err
		}
		if size += len(data); size > appendBytes && len(payload) > 0 {
			break
		}
		part.entries = append(part.entries, entryHeader{term: e.Term, kind: e.Type, bytes: uint32(len(data))})
		payload = append(payload, data)
	}
	return payload, nil
}

func (in *instance) RequestVote(id raft.ServerID, _ raft.ServerAddress, m *raft.RequestVoteRequest, response *raft.RequestVoteResponse) error {
	answer, err := in.config.Transport.RequestVote(in.ctx, string(id), &VoteRequest{in.config.ID, m.Term, m.LastLogIndex, m.LastLogTerm, m.LeadershipTransfer}, false)
	response.Term, response.Granted = answer.Term, answer.Granted
	return err
}

func (in *instance) RequestPreVote(id raft.ServerID, _ raft.ServerAddress, m *raft.RequestPreVoteRequest, response *raft.RequestPreVoteResponse) error {
	answer, err := in.config.Transport.RequestVote(in.ctx, string(id), &VoteRequest{in.config.ID, m.Term, m.LastLogIndex, m.LastLogTerm, false}, true)
	response.Term, response.Granted = answer.Term, answer.Granted
	return err
}
