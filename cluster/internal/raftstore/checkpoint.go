package raftstore

import (
	"path/filepath"

	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/internal/disk"
)

const checkpointFile = "checkpoint"

// Server is a member of the group.
type Server struct {
	ID    string
	Voter bool
}

// Fields implements codec.Value.
func (s *Server) Fields(c *codec.Coder) {
	suffrage, address := 1, s.ID
	if s.Voter {
		suffrage = 0
	}
	if codec.Int(c, &suffrage); s.Voter != (suffrage == 0) { // encoding must not write to s
		s.Voter = !s.Voter
	}
	codec.String(c, &s.ID)
	codec.String(c, &address)
}

// Position is a place in the Raft log, with the membership that was in force there.
type Position struct {
	Index, Term        uint64
	Servers            []Server
	ConfigurationIndex uint64
}

// Fields implements codec.Value.
func (p *Position) Fields(c *codec.Coder) {
	codec.Int(c, &p.Index)
	codec.Int(c, &p.Term)
	codec.Int(c, &p.ConfigurationIndex)
	codec.Slice(c, &p.Servers, codec.Struct)
}

// Checkpoint is the state machine at a Position. The zero value is the start of the log.
type Checkpoint struct {
	Position
	// Received is set in one that came from a leader, and so may lie beyond the local log.
	Received bool
	State    []byte
}

// Fields implements codec.Value.
func (k *Checkpoint) Fields(c *codec.Coder) {
	k.Position.Fields(c)
	codec.Bool(c, &k.Received)
	codec.Bytes(c, &k.State)
}

// ReadCheckpoint reads and verifies the checkpoint in dir.
func ReadCheckpoint(fsys disk.FS, dir string) (Checkpoint, error) {
	var k Checkpoint
	err := load(fsys, filepath.Join(dir, checkpointFile), &k)
	if len(k.State) == 0 {
		k.State = nil
	}
	return k, err
}

// WriteCheckpoint replaces the checkpoint in dir, atomically and durably.
func WriteCheckpoint(fsys disk.FS, dir string, k Checkpoint) error {
	return envelope.Save(fsys, filepath.Join(dir, checkpointFile), &k)
}
