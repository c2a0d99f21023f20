package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/raftmq/raftmq/fsm"
)

// comparePointTimeout is how long a replica has to reach a compare point, and how long it then waits to be asked.
const comparePointTimeout = 30 * time.Second

type digestRequest struct {
	Group int
	Point string `json:"Mark"` // the ID of a compare point
}

// heldState is a replica as it was at a compare point.
type heldState struct {
	index      uint64
	checkpoint *fsm.Checkpoint
	unpin      func()
}

// watch has each replica that the group opens keep its state at every compare point.
func (v *verifier) watch(g *Group) {
	g.OnOpen(func(f *fsm.FSM) {
		r := g.replica()
		f.Watch(func(event fsm.Event) {
			if point, ok := event.(fsm.ComparePointReached); ok {
				v.hold(digestRequest{g.index, point.ID}, r.Applying(), f)
			}
		})
	})
}

func (v *verifier) hold(key digestRequest, index uint64, f *fsm.FSM) {
	checkpoint, err := f.Checkpoint()
	if err != nil {
		return // the replica has failed, and says so when it is asked
	}
	state := &heldState{index, checkpoint, f.Store().Pin()}
	if _, repeated := v.held.LoadOrStore(key, state); repeated {
		state.unpin()
		return
	}
	time.AfterFunc(comparePointTimeout, func() {
		if unclaimed := v.claim(key); unclaimed != nil {
			unclaimed.unpin()
		}
	})
}

// claim hands a state, and the duty to unpin it, to one caller.
func (v *verifier) claim(key digestRequest) *heldState {
	held, _ := v.held.LoadAndDelete(key)
	state, _ := held.(*heldState)
	return state
}

// replicaDigest is one replica at a compare point.
type replicaDigest struct {
	fsm.Digest
	Index uint64
	// Damage describes a damaged checkpoint file, which is being written again.
	Damage string
}

func (v *verifier) digest(ctx context.Context, request digestRequest) (replicaDigest, error) {
	g, err := v.groups.at(request.Group)
	if err != nil {
		return replicaDigest{}, err
	}
	r := g.replica()
	reaching, cancel := context.WithTimeout(ctx, comparePointTimeout)
	defer cancel()
	if err := r.Barrier(reaching); err != nil {
		return replicaDigest{}, fmt.Errorf("its replica has not caught up: %w", errors.Join(r.Err(), err))
	}
	state := v.claim(request)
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
