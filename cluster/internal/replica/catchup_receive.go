package replica

import (
	"errors"
	"fmt"
	"math"
	"sync/atomic"

	"github.com/dustin/go-humanize"

	"github.com/raftmq/raftmq/cluster/internal/link"
	"github.com/raftmq/raftmq/cluster/internal/raftadapter"
	"github.com/raftmq/raftmq/cluster/internal/raftstore"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/iosync"
	"github.com/raftmq/raftmq/store"
)

const (
	// maxStateBytes bounds a checkpoint that a leader sends.
	maxStateBytes = 1 << 30
	// stagedSyncBytes keeps each sync short, for the Raft logs that share the disk.
	stagedSyncBytes = 8 << 20
)

// receiver is the follower's side of catch-up. The session with the latest offer owns it.
type receiver struct {
	mu       iosync.Mutex
	owner    atomic.Pointer[session]
	from, to store.LogOffset
	unsynced int

	progress  atomic.Pointer[Progress]
	installed atomic.Int64
}

func (c *receiver) end(s *session) {
	if c.owner.CompareAndSwap(s, nil) {
		c.progress.Store(nil)
	}
}

func (s *session) addState(part []byte) error {
	if len(s.state)+len(part) > maxStateBytes {
		return fmt.Errorf("the checkpoint exceeds the limit of %s", humanize.IBytes(maxStateBytes))
	}
	s.state = append(s.state, part...)
	return nil
}

func (s *session) considerOffer(m *offer, _ link.Frame) (*offerAnswer, error) {
	r, c := s.r, &s.r.receiver
	c.mu.Lock()
	defer c.mu.Unlock()
	// Raft learns of the leader and its term from an append without entries.
	heard, err := r.raft.HandleAppend(&raftadapter.AppendRequest{Leader: string(m.Leader), Term: m.Term}, nil)
	if err != nil {
		return nil, err
	}
	answer := &offerAnswer{Term: heard.Term}
	if answer.Done = answer.Term == m.Term && r.covers(m.At); answer.Done || answer.Term != m.Term {
		return answer, nil
	}
	target, err := fsm.StoreCheckpoint(s.state)
	if err == nil {
		err = r.FSM().Store().DiscardStaged(target.MinOffset)
	}
	if err != nil {
		return nil, err
	}
	if answer.From, answer.To = r.FSM().Store().Missing(target); answer.From < answer.To {
		r.logger.Info("catching up from the leader", "leader", m.Leader.Node(), "size", humanize.IBytes(uint64(answer.To-answer.From)))
		c.owner.Store(s)
		c.from, c.to = answer.From, answer.To
		c.progress.Store(&Progress{TotalBytes: int64(c.to - c.from)})
		return answer, nil
	}
	defer c.end(s)
	answer.Done = true
	r.lifecycle.Lock()
	defer r.lifecycle.Unlock()
	return answer, r.raft.Restart(func() error {
		if r.covers(m.At) { // a newer leader has just sent that entry
			return nil
		}
		if err := r.install(raftstore.Checkpoint{Position: m.At, Received: true, State: s.state}, target); err != nil {
			return fmt.Errorf("install the leader's checkpoint: %w", err)
		}
		return nil
	})
}

// covers reports whether this replica has the committed entry at a position. It must then keep
// its log, in which later entries may have been acknowledged.
func (r *Replica) covers(at raftstore.Position) bool {
	return at.Index <= r.machine.applied.Load() || r.log.Holds(at.Index, at.Term)
}

func (s *session) stage(at *logPosition, frame link.Frame) (*logPosition, error) {
	c, messages := &s.r.receiver, s.r.FSM().Store()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.owner.Load() != s {
		return nil, errors.New("another catch-up has taken over")
	}
	s.r.pace(&s.r.backlog.offset, int64(at.Offset), int64(c.to), len(frame.Payload))
	next, err := messages.Stage(at.Offset, frame.Payload)
	if err != nil {
		return nil, err
	}
	s.r.config.Disk.Wrote()
	c.progress.Store(&Progress{DoneBytes: int64(next - c.from), TotalBytes: int64(c.to - c.from)})
	if c.unsynced += len(frame.Payload); c.unsynced >= stagedSyncBytes || next >= c.to {
		c.unsynced = 0
		if err := messages.SyncStaged(); err != nil {
			s.r.fail(err)
			return nil, err
		}
	}
	return &logPosition{next}, nil
}

// install moves the replica to a checkpoint whose CommitLog it holds. Raft must be stopped. It is
// final once the checkpoint is written: a restart does the remaining steps.
func (r *Replica) install(k raftstore.Checkpoint, target store.Checkpoint) error {
	messages := r.FSM().Store()
	if err := messages.SyncStaged(); err != nil {
		return err
	}
	if err := raftstore.WriteCheckpoint(r.config.Volume, r.config.raftDir(), k); err != nil {
		return err
	}
	r.checkpoint.Store(new(k.Position))
	r.proposer.abandonBefore(math.MaxUint64) // the entries that are skipped may hold any batch
	if err := r.log.Reset(k.Index, k.Term); err != nil {
		return err
	}
	if err := r.machine.restore(k); err != nil {
		return err
	}
	messages.Checkpointed(target)
	r.receiver.installed.Add(1)
	r.logger.Info("installed the leader's checkpoint", "index", k.Index)
	return nil
}
