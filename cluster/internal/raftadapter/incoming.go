package raftadapter

import (
	"fmt"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftmq/raftmq/internal/codec"
)

// callTimeout bounds the wait for the library's main loop. By then the peer has given up.
const callTimeout = 30 * time.Second

// call hands a request to the library's main loop, and returns its answer.
func call[Answer any](in *instance, request any) (*Answer, error) {
	response := make(chan raft.RPCResponse, 1)
	select {
	case in.rpcs <- raft.RPC{Command: request, RespChan: response}:
		return receive[Answer](in, response)
	case <-time.After(callTimeout):
		return nil, ErrBlocked
	case <-in.ctx.Done():
		return nil, errStopped
	}
}

func receive[Answer any](in *instance, response <-chan raft.RPCResponse) (*Answer, error) {
	select {
	case got := <-response:
		answer, _ := got.Response.(*Answer)
		return answer, got.Error
	case <-in.ctx.Done():
		return nil, errStopped
	}
}

// HandleAppend answers a leader once the entries are on disk. They keep aliasing payload.
func (r *Raft) HandleAppend(m *AppendRequest, payload []byte) (*AppendAnswer, error) {
	request, err := m.toLibrary(payload)
	if err != nil {
		return nil, err
	}
	r.skipCheckpointed(request)
	answer, err := call[raft.AppendEntriesResponse](r.current.Load(), request)
	if err == nil {
		err = r.config.Log.AwaitStored(m.LastIndex()) // gate 3 of the parallel sync
	}
	return (*AppendAnswer)(answer), err
}

func (m *AppendRequest) toLibrary(payload []byte) (*raft.AppendEntriesRequest, error) {
	request := &raft.AppendEntriesRequest{
		RPCHeader: header(m.Leader), Term: m.Term, LeaderCommitIndex: m.Commit,
		PrevLogEntry: m.PrevIndex, PrevLogTerm: m.PrevTerm, Entries: make([]*raft.Log, len(m.entries)),
	}
	for i, h := range m.entries {
		if int64(h.bytes) > int64(len(payload)) || h.kind > raft.LogConfiguration {
			return nil, fmt.Errorf("%w: an entry is cut short or of an unknown type", codec.ErrMalformed)
		}
		request.Entries[i] = &raft.Log{Index: m.PrevIndex + 1 + uint64(i), Term: h.term, Type: h.kind, Data: payload[:h.bytes]}
		payload = payload[h.bytes:]
	}
	return request, nil
}

// skipCheckpointed drops the part of a request that the checkpoint covers. Those entries are
// committed, so they match; but the library would look for them in the log [CompactedEntriesAreRejected].
func (r *Raft) skipCheckpointed(request *raft.AppendEntriesRequest) {
	at := r.config.Machine.Checkpointed()
	if request.PrevLogEntry >= at.Index {
		return
	}
	if covered := at.Index - request.PrevLogEntry; covered < uint64(len(request.Entries)) {
		request.PrevLogEntry, request.PrevLogTerm, request.Entries = at.Index, at.Term, request.Entries[covered:]
	} else {
		request.PrevLogEntry, request.PrevLogTerm, request.Entries, request.LeaderCommitIndex = 0, 0, nil, 0
	}
}

// HandleHeartbeat answers a leader's heartbeat. While the library is stopped or cannot store a new term,
// it casts no vote either, so the stored term is the answer.
func (r *Raft) HandleHeartbeat(leader string, term uint64, diskHangs bool) *AppendAnswer {
	in, request := r.current.Load(), &raft.AppendEntriesRequest{RPCHeader: header(leader), Term: term}
	var answer *raft.AppendEntriesResponse
	switch {
	case in.lib.State() == raft.Follower && in.lib.CurrentTerm() == term:
		// This passes the main loop by, and would race with it if the term or the role changed [HeartbeatShortcut].
		response := make(chan raft.RPCResponse, 1)
		in.heartbeat(raft.RPC{Command: request, RespChan: response})
		answer, _ = receive[raft.AppendEntriesResponse](in, response)
	case diskHangs:
		r.enterUnstored(leaderTerm{leader, term})
	default:
		answer, _ = call[raft.AppendEntriesResponse](in, request)
	}
	if answer == nil {
		ballot, _ := r.config.Votes.Ballot()
		return &AppendAnswer{Term: ballot.Term, Success: ballot.Term == term}
	}
	return (*AppendAnswer)(answer)
}

// HandleVote answers a candidate. A vote is on disk when it returns.
func (r *Raft) HandleVote(m *VoteRequest) (*VoteAnswer, error) {
	answer, err := call[raft.RequestVoteResponse](r.current.Load(), &raft.RequestVoteRequest{
		RPCHeader: header(m.Candidate), Term: m.Term, LastLogIndex: m.LastIndex, LastLogTerm: m.LastTerm, LeadershipTransfer: m.Forced,
	})
	if err != nil {
		return nil, err
	}
	return &VoteAnswer{Term: answer.Term, Granted: answer.Granted}, nil
}

// HandlePreVote says whether HandleVote would grant the request.
func (r *Raft) HandlePreVote(m *VoteRequest) (*VoteAnswer, error) {
	answer, err := call[raft.RequestPreVoteResponse](r.current.Load(), &raft.RequestPreVoteRequest{
		RPCHeader: header(m.Candidate), Term: m.Term, LastLogIndex: m.LastIndex, LastLogTerm: m.LastTerm,
	})
	if err != nil {
		return nil, err
	}
	return &VoteAnswer{Term: answer.Term, Granted: answer.Granted}, nil
}
