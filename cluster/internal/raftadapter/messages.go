package raftadapter

import (
	"github.com/hashicorp/raft"

	"github.com/raftmq/raftmq/internal/codec"
)

// AppendRequest is Raft's AppendEntries. The entries' data travels beside it, joined.
type AppendRequest struct {
	Leader              string
	Term, Commit        uint64
	PrevIndex, PrevTerm uint64
	entries             []entryHeader
}

type entryHeader struct {
	term  uint64
	kind  raft.LogType
	bytes uint32
}

// LastIndex returns the entry up to which a follower that accepts the request matches the leader.
func (m *AppendRequest) LastIndex() uint64 { return m.PrevIndex + uint64(len(m.entries)) }

// Fields implements codec.Value.
func (m *AppendRequest) Fields(c *codec.Coder) {
	codec.String(c, &m.Leader)
	codec.Int(c, &m.Term)
	codec.Int(c, &m.Commit)
	codec.Int(c, &m.PrevIndex)
	codec.Int(c, &m.PrevTerm)
	codec.Slice(c, &m.entries, func(c *codec.Coder, h *entryHeader) {
		codec.Int(c, &h.term)
		codec.Int(c, &h.kind)
		codec.Int(c, &h.bytes)
	})
}

// AppendAnswer answers an AppendRequest or a heartbeat. Its users need only Term and Success.
type AppendAnswer raft.AppendEntriesResponse

// Fields implements codec.Value.
func (m *AppendAnswer) Fields(c *codec.Coder) {
	codec.Int(c, &m.Term)
	codec.Int(c, &m.LastLog)
	codec.Bool(c, &m.Success)
	codec.Bool(c, &m.NoRetryBackoff)
}

// VoteRequest asks for a vote or a pre-vote.
type VoteRequest struct {
	Candidate                 string
	Term, LastIndex, LastTerm uint64
	// Forced asks for the vote even of a replica that still follows a leader. Campaign sets it [ForcedVote].
	Forced bool
}

// Fields implements codec.Value.
func (m *VoteRequest) Fields(c *codec.Coder) {
	codec.String(c, &m.Candidate)
	codec.Int(c, &m.Term)
	codec.Int(c, &m.LastIndex)
	codec.Int(c, &m.LastTerm)
	codec.Bool(c, &m.Forced)
}

// VoteAnswer answers a VoteRequest.
type VoteAnswer struct {
	Term    uint64
	Granted bool
}

// Fields implements codec.Value.
func (m *VoteAnswer) Fields(c *codec.Coder) {
	codec.Int(c, &m.Term)
	codec.Bool(c, &m.Granted)
}

// header names the sender of a request. A server's ID is its address too.
func header(id string) raft.RPCHeader {
	return raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(id), Addr: []byte(id)}
}
