package replica

import (
	"time"

	"github.com/raftmq/raftmq/cluster/internal/link"
	"github.com/raftmq/raftmq/cluster/internal/raftstore"
	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/store"
)

// What replicas say to each other: the message, its payload if any, and the answer if any. The
// capitalised messages are raftadapter's.
const (
	kindAppend    = link.FirstKind + iota // AppendRequest, the entries' data: AppendAnswer
	kindHeartbeat                         // AppendRequest: AppendAnswer
	kindCommit                            // AppendRequest
	kindVote                              // VoteRequest: VoteAnswer
	kindPreVote                           // VoteRequest: VoteAnswer
	kindPoll                              // pollRequest: VoteAnswer
	kindCampaign                          // Empty: Empty
	kindForward                           // forwarding; then only batches one way and outcomes the other
	kindBatch                             // batch
	kindOutcome                           // outcome
	kindState                             // Empty, the next part of a checkpoint's state: Empty
	kindOffer                             // offer: offerAnswer
	kindRecords                           // logPosition, CommitLog records from there: logPosition
	kindFetch                             // logRange: records
	kindSyncTime                          // Empty: syncTime. It has a connection of its own, which a peer that does not know it may end
	kindRead                              // readRequest: readIndex
)

// pollRequest asks a voter whether the sender should stand for election.
type pollRequest struct {
	From      ID
	LastIndex uint64
	NextTerm  uint64 // one more than the term of its last entry
	Impaired  bool
}

func (m *pollRequest) Fields(c *codec.Coder) {
	codec.String(c, &m.From)
	codec.Int(c, new(uint64)) // unused
	codec.Int(c, &m.LastIndex)
	codec.Int(c, &m.NextTerm)
	codec.Bool(c, &m.Impaired)
}

// syncTime is how long a sync takes on the answering node.
type syncTime struct{ Sync time.Duration }

func (m *syncTime) Fields(c *codec.Coder) { codec.Int(c, &m.Sync) }

// forwarding opens a stream of batches from one proposer to the leader of one term.
type forwarding struct{ Origin, Term uint64 }

func (m *forwarding) Fields(c *codec.Coder) {
	codec.Int(c, &m.Origin)
	codec.Int(c, &m.Term)
}

// outcome is the results of a batch that was applied in the entry at Index.
type outcome struct {
	Sequence, Index uint64
	Results         [][]byte
}

func (m *outcome) Fields(c *codec.Coder) {
	codec.Int(c, &m.Sequence)
	codec.Int(c, &m.Index)
	codec.Slice(c, &m.Results, codec.Bytes)
}

// readRequest asks the leader of a term for a read index.
type readRequest struct{ Term uint64 }

func (m *readRequest) Fields(c *codec.Coder) { codec.Int(c, &m.Term) }

type readIndex struct{ Index uint64 }

func (m *readIndex) Fields(c *codec.Coder) { codec.Int(c, &m.Index) }

// offer proposes the checkpoint whose state has been sent on this connection.
type offer struct {
	Leader ID
	Term   uint64
	At     raftstore.Position
}

func (m *offer) Fields(c *codec.Coder) {
	codec.String(c, &m.Leader)
	codec.Int(c, &m.Term)
	m.At.Fields(c)
}

// offerAnswer says that the follower is at or past the checkpoint, or else that it first needs
// the CommitLog in [From, To).
type offerAnswer struct {
	Term     uint64
	Done     bool
	From, To store.LogOffset
}

func (m *offerAnswer) Fields(c *codec.Coder) {
	codec.Int(c, &m.Term)
	codec.Bool(c, &m.Done)
	codec.Int(c, &m.From)
	codec.Int(c, &m.To)
}

type logPosition struct{ Offset store.LogOffset }

func (m *logPosition) Fields(c *codec.Coder) { codec.Int(c, &m.Offset) }

type logRange store.Range

func (m *logRange) Fields(c *codec.Coder) {
	codec.Int(c, &m.From)
	codec.Int(c, &m.To)
}

// records is whole CommitLog records from the start of a logRange.
type records struct{ Bytes []byte }

func (m *records) Fields(c *codec.Coder) { codec.Bytes(c, &m.Bytes) }
