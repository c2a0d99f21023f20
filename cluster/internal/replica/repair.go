package replica

import (
	"errors"
	"fmt"
	"time"

	"github.com/raftmq/raftmq/cluster/internal/link"
	"github.com/raftmq/raftmq/internal/loop"
	"github.com/raftmq/raftmq/internal/metronome"
	"github.com/raftmq/raftmq/store"
)

const repairInterval = time.Second

// repair overwrites the parts of the CommitLog that the store has found damaged with another
// replica's. All replicas hold the same bytes below their confirmOffset, so any will do.
func (r *Replica) repair() {
	reported := map[store.LogOffset]bool{}
	for loop.Sleep(r.ctx, metronome.Until(repairInterval)) == nil {
		for _, damaged := range r.FSM().Store().Damaged() {
			if err := r.repairRange(damaged); err != nil && !reported[damaged.From] && r.ctx.Err() == nil {
				reported[damaged.From] = true
				r.logger.Error("cannot repair the CommitLog yet", "from", damaged.From, "to", damaged.To, "error", err)
			}
		}
	}
}

func (r *Replica) repairRange(damaged store.Range) error {
	failures := []error{errors.New("no other replica gave a sound copy")}
	left := damaged
	for _, s := range r.Servers() {
		if s.ID == r.id {
			continue
		}
		err := r.repairFrom(s.ID, &left)
		if err == nil {
			r.logger.Info("repaired the CommitLog", "from", damaged.From, "to", damaged.To, "source", s.ID.Node())
			return nil
		}
		failures = append(failures, fmt.Errorf("%s: %w", s.ID.Node(), err))
	}
	return errors.Join(failures...)
}

// repairFrom shrinks left as it goes, so that two peers with different damage make up a whole.
func (r *Replica) repairFrom(peer ID, left *store.Range) error {
	conn, err := r.dial(r.ctx, peer)
	if err != nil {
		return err
	}
	defer conn.Close()
	for left.From < left.To {
		var chunk records
		if err := conn.Call(bulkTimeout, kindFetch, (*logRange)(left), &chunk); err != nil {
			return err
		}
		next, err := r.FSM().Store().Repair(left.From, chunk.Bytes)
		if err != nil {
			return err
		}
		if next <= left.From {
			return errors.New("it sent no record")
		}
		left.From = next
	}
	return nil
}

// RepairCheckpoint reads the stored checkpoint. If that is damaged it says how, and has it written again.
func (r *Replica) RepairCheckpoint() error {
	_, err := r.readCheckpoint()
	return err
}

func (s *session) fetch(wanted *logRange, _ link.Frame) (*records, error) {
	chunk, _, err := s.r.FSM().Store().ReadLog(nil, wanted.From, wanted.To, chunkBytes)
	return &records{chunk}, err
}
