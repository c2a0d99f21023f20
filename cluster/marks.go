package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/raftmq/raftmq/fsm"
)

// markPatience is how long a replica has to reach a mark, and how long it then waits to be asked.
const markPatience = 30 * time.Second

// marks holds a replica's state as it was at each recent fsm.Mark, by the mark's id.
type marks struct{ held sync.Map }

type markedState struct {
	index      uint64
	checkpoint *fsm.Checkpoint
	unpin      func()
}

// watchMarks has each replica that the group opens keep its state at every mark.
func (g *Group) watchMarks() {
	g.OnOpen(func(f *fsm.FSM) {
		r := g.replica()
		f.Watch(func(event fsm.Event) {
			if mark, ok := event.(fsm.ComparePointReached); ok {
				g.marks.hold(mark.ID, r.Applying(), f)
			}
		})
	})
}

func (m *marks) hold(id string, index uint64, f *fsm.FSM) {
	checkpoint, err := f.Checkpoint()
	if err != nil {
		return // the replica has failed, and says so when it is asked
	}
	state := &markedState{index, checkpoint, f.Store().Pin()}
	if _, repeated := m.held.LoadOrStore(id, state); repeated {
		state.unpin()
		return
	}
	time.AfterFunc(markPatience, func() {
		if unclaimed := m.claim(id); unclaimed != nil {
			unclaimed.unpin()
		}
	})
}

// claim hands a state, and the duty to unpin it, to one caller.
func (m *marks) claim(id string) *markedState {
	held, _ := m.held.LoadAndDelete(id)
	state, _ := held.(*markedState)
	return state
}

type digestRequest struct {
	Group int
	Mark  string
}

// replicaDigest is one replica at a mark.
type replicaDigest struct {
	fsm.Digest
	Index uint64
	// Damage describes a damaged checkpoint file, which is being written again.
	Damage string
}

func (n *Node) digestAtMark(ctx context.Context, request digestRequest) (replicaDigest, error) {
	g, err := n.group(request.Group)
	if err != nil {
		return replicaDigest{}, err
	}
	r := g.replica()
	reaching, cancel := context.WithTimeout(ctx, markPatience)
	defer cancel()
	if err := r.Barrier(reaching); err != nil {
		return replicaDigest{}, fmt.Errorf("its replica has not caught up: %w", errors.Join(r.Err(), err))
	}
	state := g.marks.claim(request.Mark)
	if state == nil {
		return replicaDigest{}, errors.New("its replica was starting or catching up; verify again")
	}
	defer state.unpin()
	answer := replicaDigest{Index: state.index}
	if err := r.RepairCheckpoint(); err != nil {
		answer.Damage = err.Error()
	}
	answer.Digest, err = state.checkpoint.Digest(ctx)
	return answer, err
}
