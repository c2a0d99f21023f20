package datadir

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/codec"
)

// A State is stored as the directory's format version, its fields, then a CRC-32 of both.
const formatVersion = 1

var errFormat = errors.New("run the raftmq that wrote it, or a newer one")

// State is what a node must remember outside its groups.
type State struct {
	Name string
	// Seed is this node's server id in each group that it helps to found. It goes with the
	// directory, so an emptied node is no founder of anything.
	Seed string
	// Accepted is the founding record that this node has promised to, until it has a Roster.
	Accepted fsm.Roster
	// Roster is the newest one known. Its ClusterID is empty until the node has a cluster.
	Roster fsm.Roster
	// Built counts the groups whose replica was created here once. None is created as a founder again.
	Built int
}

// Fields implements codec.Value.
func (s *State) Fields(c *codec.Coder) {
	codec.String(c, &s.Name)
	codec.String(c, &s.Seed)
	s.Accepted.Fields(c)
	s.Roster.Fields(c)
	codec.Int(c, &s.Built)
}

func (s *State) encode() []byte {
	data := codec.Append([]byte{formatVersion}, s)
	return binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
}

func decodeState(data []byte) (s State, err error) {
	end := len(data) - crc32.Size
	if end < 1 || crc32.ChecksumIEEE(data[:end]) != binary.BigEndian.Uint32(data[end:]) {
		return s, errors.New("wrong checksum")
	}
	if data[0] != formatVersion {
		return s, fmt.Errorf("it has format version %d and this raftmq reads %d; %w", data[0], formatVersion, errFormat)
	}
	err = codec.Decode(data[1:end], &s)
	return s, err
}
