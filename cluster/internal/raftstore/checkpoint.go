package raftstore

import (
	"path/filepath"

	"github.com/hashicorp/raft"

	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/internal/disk"
)

const checkpointFile = "checkpoint"

// Position is a place in the Raft log, with the membership that was in force there.
type Position struct {
	Index, Term        uint64
	Configuration      raft.Configuration
	ConfigurationIndex uint64
}

// Fields implements codec.Value.
func (p *Position) Fields(c *codec.Coder) {
	codec.Int(c, &p.Index)
	codec.Int(c, &p.Term)
	codec.Int(c, &p.ConfigurationIndex)
	codec.Slice(c, &p.Configuration.Servers, func(c *codec.Coder, s *raft.Server) {
		codec.Int(c, &s.Suffrage)
		codec.String(c, &s.ID)
		codec.String(c, &s.Address)
	})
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
