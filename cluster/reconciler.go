package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/loop"
)

const (
	rollInterval = time.Second
	// costlyRollInterval follows a plan that read many waiting messages for nothing.
	costlyRollInterval = 30 * time.Second
)

// reconciler looks after one group on this node. It reopens a replica that has stopped and, while it
// leads, brings the group into line with the roster. Each step starts from what it finds, so a new
// leader finishes what the last one began.
type reconciler struct {
	*Group
	members   *Members
	readiness *readiness
	leaders   *balancer
	changes   *rosterEditor
	fail      func(error) // stops the node

	blocked  loop.Notice
	nextRoll time.Time
	release  release
}

func (r *reconciler) reconcile(ctx context.Context) {
	if err := r.reopen(); err != nil {
		r.fail(fmt.Errorf("%s: %w", r.name, err))
	}
	r.sampleClock()
	var err error
	if r.IsLeader() {
		err = r.lead(ctx)
	}
	if r.placement().Leaving == "" {
		r.release = release{}
	}
	if ctx.Err() == nil {
		r.blocked.Report(r.log, slog.LevelInfo, "a change to the group has to wait", err)
	}
}

func (r *reconciler) lead(ctx context.Context) error {
	if l := r.lister.Load(); l != nil {
		l.check()
	}
	if r.groups.health.Draining() || !r.placement().Serves(r.config.Name) {
		if successors := r.leaders.successors(r.Group); len(successors) > 0 {
			return r.leaders.transfer(ctx, r.Group, successors, requirements{Groups: []int{r.index}})
		}
	}
	if r.isMetadata() {
		return cmp.Or(r.raiseLevel(ctx), r.rewind(ctx), r.place(ctx), r.migrate(ctx))
	}
	return cmp.Or(r.raiseLevel(ctx), r.roll(ctx), r.place(ctx), r.dropMetadata(ctx), r.finishRetiring(ctx))
}

// rewind sets back the metadata's clock. The broker does that for the other groups, with their timers.
func (r *reconciler) rewind(ctx context.Context) error {
	if r.ClockAhead() == 0 || !r.clock.Trusted() {
		return nil
	}
	return r.commit(ctx, &fsm.RewindClock{})
}

func (r *reconciler) raiseLevel(ctx context.Context) error {
	level := r.roster.Current().Level
	if r.FSM().Level() >= level {
		return nil
	}
	return r.commit(ctx, &fsm.RaiseLevel{To: level})
}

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
