package replica

import (
	"encoding/binary"
	"fmt"

	"github.com/raftmq/raftmq/internal/codec"
)

const (
	// MaxCommandBytes leaves room for one more batch in a frame, and in the 64 MiB that the first release reads of an entry.
	MaxCommandBytes = 60 << 20

	// batchBytes bounds a batch and an entry, unless one command is larger.
	batchBytes = 256 << 10
	// maxInFlight is how many entries a leader has outstanding, if they are full.
	maxInFlight = 4
	// fullBytes is the size from which an entry is worth a sync of its own, and so waits for no earlier one.
	fullBytes = batchBytes / 2
	// maxPending is how many batches a proposer has outstanding, if they are small. The leader joins them.
	maxPending = 128

	entryVersion = 1
)

// entry is the data of a Raft command entry, after its version byte.
type entry struct {
	// Term is the one that the batches were sent to. If the entry lands in another, because its
	// leader lost and regained the leadership meanwhile, they are void.
	Term    uint64
	Now     int64 // the leader's clock, in Unix ms
	Batches []batch
}

// batch is consecutive commands of one proposer.
type batch struct {
	// Origin is random for each opened Replica. Sequence rises with each batch that it makes.
	Origin, Sequence uint64
	Commands         [][]byte
}

func (e *entry) Fields(c *codec.Coder) {
	codec.Int(c, &e.Term)
	codec.Int(c, &e.Now)
	codec.Slice(c, &e.Batches, codec.Struct)
}

func (b *batch) Fields(c *codec.Coder) {
	codec.Int(c, &b.Origin)
	codec.Int(c, &b.Sequence)
	codec.Slice(c, &b.Commands, codec.Bytes)
}

// headerBytes bounds the three integers that lead an entry or a batch.
const headerBytes = 3 * binary.MaxVarintLen64

// commandBytes and batch.bytes bound the size of an encoding.
func commandBytes(command []byte) int { return binary.MaxVarintLen32 + len(command) }

func (b *batch) bytes() int {
	n := headerBytes
	for _, command := range b.Commands {
		n += commandBytes(command)
	}
	return n
}

func (e *entry) encode() []byte {
	n := 1 + headerBytes
	for i := range e.Batches {
		n += e.Batches[i].bytes()
	}
	return codec.Append(append(make([]byte, 0, n), entryVersion), e)
}

// decodeEntry returns an entry whose commands alias data.
func decodeEntry(data []byte) (entry, error) {
	var e entry
	switch {
	case len(data) == 0:
		return e, fmt.Errorf("%w: the entry is empty", codec.ErrMalformed)
	case data[0] != entryVersion:
		return e, fmt.Errorf("the entry has format version %d and this raftmq reads %d; run a newer one", data[0], entryVersion)
	}
	err := codec.Decode(data[1:], &e)
	return e, err
}

func (e *entry) commands() [][]byte {
	if len(e.Batches) == 1 {
		return e.Batches[0].Commands
	}
	var all [][]byte
	for _, b := range e.Batches {
		all = append(all, b.Commands...)
	}
	return all
}
