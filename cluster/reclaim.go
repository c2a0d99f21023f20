package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/raftmq/raftmq/fsm"
)

const (
	rollInterval = time.Second
	// costlyRollInterval follows a plan that read many waiting messages for nothing.
	costlyRollInterval = 30 * time.Second
)

// roll frees the open segment once all its messages have expired. Retention frees only closed ones.
func (r *reconciler) roll(ctx context.Context) error {
	if time.Now().Before(r.nextRoll) {
		return nil
	}
	r.nextRoll = time.Now().Add(rollInterval)
	roll, err := r.FSM().PlanRoll()
	if roll != nil {
		err = r.commit(ctx, roll)
	}
	switch {
	case errors.Is(err, fsm.ErrRollTooCostly):
		r.nextRoll = time.Now().Add(costlyRollInterval)
	case !errors.Is(err, fsm.ErrRollOvertaken):
		return err
	}
	return nil
}
