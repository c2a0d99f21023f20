package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/raftmq/raftmq/cluster/internal/placement"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/nodeinfo"
	"github.com/raftmq/raftmq/internal/settings"
)

// The metadata moves out of the first group once, when the feature level has risen. Each step starts from
// what it finds, so any node that comes to lead carries on.

// foundMetadata is the first group's leader's step. It adds the metadata group to the roster, and gives
// every group the placement that it has had.
func (m *mover) foundMetadata(ctx context.Context) error {
	return m.change(ctx, func(r *fsm.Roster) error {
		if r.Placed() {
			return errUnchanged
		}
		c, reports := m.surveyor.survey(ctx, *r)
		c.Copies, c.Metadata = settings.AllReplicas, fsm.Placement{}
		voters := placement.Fill(c)[fsm.MetadataIndex]
		if 2*len(voters) <= min(placement.MetadataVoters(c.Copies, len(c.Nodes)), len(c.Nodes)) {
			return errors.New("too few nodes can found the metadata group; see `raftmq node list`")
		}
		r.Metadata = fsm.RosterGroup{Name: fsm.MetadataName, Placement: fsm.Placement{Holders: voters}}
		for _, answer := range reports {
			if slices.Contains(voters, answer.Node) {
				r.Metadata.Founders = append(r.Metadata.Founders, answer.Seed)
			}
		}
		for i := range r.Groups {
			r.Groups[i].Placement.Holders = r.Names()
		}
		r.Migrating, r.AllCopies = true, true
		return nil
	})
}

// migrate is the metadata group's leader's part: it seals the first group, imports its export, and ends the
// migration when every group has listed its topics.
func (r *reconciler) migrate(ctx context.Context) error {
	roster := r.roster.Current()
	if !roster.Migrating {
		return nil
	}
	first, err := r.groups.at(0)
	if err != nil {
		return err
	}
	if !r.FSM().Imported() {
		if err := r.checkAllFollow(ctx); err != nil && !first.FSM().Sealed() { // or they would be without metadata until they do
			return err
		}
		if err := errors.Join(first.commit(ctx, &fsm.SealMetadata{}), first.AwaitReadIndex(ctx)); err != nil {
			return err
		}
		for _, part := range first.FSM().Export() {
			if err := r.commit(ctx, part); err != nil {
				return err
			}
		}
		r.loops.Wake()
		return nil
	}
	for _, index := range roster.Active() {
		if !r.FSM().GroupNote(index).Listed {
			return fmt.Errorf("%s has yet to list its topics", roster.Groups[index].Name)
		}
	}
	if err := r.checkAllFollow(ctx); err != nil {
		return err
	}
	r.log.Info("the metadata has moved to a group of its own")
	return r.changes.change(ctx, func(next *fsm.Roster) error {
		next.Migrating = false
		return nil
	})
}

// checkAllFollow fails unless each node that is up and well has caught up in the metadata group.
func (r *reconciler) checkAllFollow(ctx context.Context) error {
	peers := slices.DeleteFunc(slices.Clone(r.members.Peers()), func(p nodeinfo.Peer) bool { return !p.Alive || p.Draining })
	for _, p := range peers {
		if err := r.readiness.ask(ctx, p.Name, requirements{Groups: []int{fsm.MetadataIndex}}); err != nil {
			return err
		}
	}
	return nil
}

// dropMetadata empties the first group's old tables, which hold passwords, once nobody reads them.
func (r *reconciler) dropMetadata(ctx context.Context) error {
	if r.index != 0 || !r.roster.Current().HasDirectory() || len(r.FSM().Export()) == 0 {
		return nil
	}
	return r.commit(ctx, &fsm.DropMetadata{})
}
