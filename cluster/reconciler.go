package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/raftmq/raftmq/cluster/internal/peer"
	"github.com/raftmq/raftmq/cluster/internal/replica"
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
	if ctx.Err() == nil {
		r.blocked.Report(r.log, slog.LevelInfo, "a change to the group has to wait", err)
	}
}

func (r *reconciler) lead(ctx context.Context) error {
	if r.health.Draining() {
		if successors := r.leaders.successors(r.Group); len(successors) > 0 {
			return r.leaders.transfer(ctx, r.Group, successors, requirements{Groups: []int{r.index}})
		}
	}
	errs := []error{r.raiseLevel(ctx), r.removeLeavers(), r.roll(ctx)}
	for _, p := range r.members.Peers() {
		if node := r.roster.Current().Node(p.Name); node != nil && !node.Leaving && p.Alive && p.Name != r.mesh.Self() {
			errs = append(errs, r.ensureVoter(ctx, p.Name))
		}
	}
	if r.index == metadataIndex {
		errs = append(errs, r.changes.finishRemovals(ctx))
	}
	return cmp.Or(append(errs, r.leaders.spread(ctx, r.Group))...)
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

// ensureVoter makes the named node's replica a voter, in place of any server that the node was before.
func (r *reconciler) ensureVoter(ctx context.Context, node string) error {
	listed := r.serversOn(node)
	if len(listed) == 1 && listed[0].Voter && r.inContact(listed[0].ID) {
		return nil
	}
	replicas := r.askForReport(ctx, node).Replicas
	if r.index >= len(replicas) {
		return nil // merely down, or starting: silence removes nobody
	}
	id := replica.ID(replicas[r.index].ID)
	for _, former := range listed {
		if former.ID == id {
			continue
		}
		if r.answers(ctx, former.ID) {
			return fmt.Errorf("two running nodes are named %q; stop one", node)
		}
		r.log.Info("replacing a server that has lost its data", "old", former.ID, "new", id)
		if err := r.remove(former.ID); err != nil {
			return err
		}
	}
	if !slices.ContainsFunc(listed, func(server replica.Server) bool { return server.ID == id }) {
		r.log.Info("adding a server; it has no vote until it has caught up", "server", id)
		if err := r.replica().AddNonvoter(id); err != nil {
			return fmt.Errorf("add %s: %w", id, err)
		}
	}
	if slices.Contains(listed, replica.Server{ID: id, Voter: true}) {
		return nil
	}
	return r.promote(ctx, id)
}

func (r *reconciler) promote(ctx context.Context, id replica.ID) error {
	if err := r.readiness.ask(ctx, id.Node(), requirements{Groups: []int{r.index}, Server: id}); err != nil {
		return fmt.Errorf("%s has no vote yet: %w", id.Node(), err)
	}
	if err := r.replica().Promote(id); err != nil {
		return fmt.Errorf("promote %s: %w", id, err)
	}
	r.log.Info("a server has caught up, and now votes", "server", id)
	return nil
}

func (r *reconciler) answers(ctx context.Context, id replica.ID) bool {
	ctx, cancel := context.WithTimeout(ctx, peer.ProbeTimeout)
	defer cancel()
	conn, err := r.mesh.DialReplica(ctx, r.index, id)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

// removeLeavers goes by what the roster says outright. A name that is merely absent may be newer than this node's copy.
func (r *reconciler) removeLeavers() error {
	roster := r.roster.Current()
	for _, server := range r.replica().Servers() {
		name := server.ID.Node()
		node := roster.Node(name)
		if leaving := node != nil && node.Leaving || slices.Contains(roster.Removed, name); !leaving || name == r.mesh.Self() {
			continue
		}
		r.log.Info("removing a server", "server", server.ID)
		if err := r.remove(server.ID); err != nil {
			return err
		}
	}
	return nil
}

// remove takes a server out, unless the voters that remain could not commit even that.
func (r *reconciler) remove(id replica.ID) error {
	voters := slices.DeleteFunc(r.replica().Voters(), func(voter replica.ID) bool { return voter == id })
	present := slices.DeleteFunc(slices.Clone(voters), func(voter replica.ID) bool { return !r.inContact(voter) })
	if 2*len(present) <= len(voters) {
		return fmt.Errorf("without %s, only %d of %d voters would be in contact", id, len(present), len(voters))
	}
	if err := r.replica().Remove(id); err != nil {
		return fmt.Errorf("remove %s: %w", id, err)
	}
	return nil
}
