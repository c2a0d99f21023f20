package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/raftmq/raftmq/cluster/internal/gossip"
	"github.com/raftmq/raftmq/fsm"
)

const (
	// arrivalTimeout is how long a node that was just started is given to show in gossip.
	arrivalTimeout = 3 * time.Second
	maxTombstones  = 64
)

// rosterEditor carries out the changes to the roster: of nodes, of groups and of the feature level.
type rosterEditor struct {
	*base
	groups    *Directory
	readiness *readiness
}

// errUnchanged is returned by an edit that finds the roster as it should be.
var errUnchanged = errors.New("nothing to change")

// change commits what edit makes of the latest roster. It fails if another change comes between.
func (e *rosterEditor) change(ctx context.Context, edit func(*fsm.Roster) error) error {
	metadata := e.groups.Metadata()
	if err := metadata.Barrier(ctx); err != nil {
		return fmt.Errorf("nothing was changed, as %s cannot reach a majority of %s (see `raftmq node list`): %w", e.mesh.Self(), metadata.Name(), err)
	}
	if err := e.roster.Adopt(metadata.FSM().Roster()); err != nil {
		return err
	}
	next := e.roster.Current().Clone()
	next.Version++
	switch err := edit(&next); {
	case errors.Is(err, errUnchanged):
		return nil
	case err != nil:
		return err
	}
	if err := metadata.commit(ctx, &fsm.PutRoster{Roster: next}); err != nil {
		return err
	}
	return e.roster.Adopt(next)
}

// addNode admits a node that waits in gossip, and returns once it votes in every group.
func (e *rosterEditor) addNode(ctx context.Context, name string) error {
	if err := checkName("node", name); err != nil {
		return err
	}
	e.loops.AwaitFor(ctx, arrivalTimeout, func() bool { _, unseen := e.mesh.Find(name); return unseen == nil })
	if err := e.change(ctx, func(r *fsm.Roster) error { return admitNode(r, name, e.mesh.Find) }); err != nil {
		return err
	}
	votes := func(g *Group) bool { return len(g.votersOn(name)) > 0 }
	if err := e.loops.Await(ctx, func() bool { return every(e.groups.All(), votes) }); err != nil {
		return fmt.Errorf("%s is a member, and still catching up: %w", name, err)
	}
	return nil
}

func admitNode(r *fsm.Roster, name string, find func(string) ([]gossip.Member, error)) error {
	instances, unseen := find(name)
	switch node := r.Node(name); {
	case node != nil && node.Leaving:
		return fmt.Errorf("%s is being removed; add it again once that is done", name)
	case node != nil:
		return errUnchanged
	case unseen != nil:
		return fmt.Errorf("%w; first start it with --id %s, the cluster's secret, and a member's gossip address in --join", unseen, name)
	case instances[0].Level < r.Level:
		return fmt.Errorf("%s supports feature level %d and the cluster is at %d; run a newer raftmq there", name, instances[0].Level, r.Level)
	case len(r.Nodes) >= MaxNodes:
		return fmt.Errorf("a cluster has at most %d nodes; remove one first", MaxNodes)
	}
	r.Removed = slices.DeleteFunc(r.Removed, func(removed string) bool { return removed == name })
	r.Nodes = append(r.Nodes, fsm.RosterNode{Name: name})
	slices.SortFunc(r.Nodes, func(a, b fsm.RosterNode) int { return cmp.Compare(a.Name, b.Name) })
	return nil
}

type removeRequest struct {
	Node string
	Now  bool // without waiting for its clients to move
}

// removeNode drains a node if it is running, and returns once it is in no group and has a tombstone.
func (e *rosterEditor) removeNode(ctx context.Context, r removeRequest) error {
	if slices.Contains(e.roster.Current().Removed, r.Node) {
		return nil
	}
	if err := e.checkRemovable(ctx, r.Node); err != nil {
		return err
	}
	if !r.Now && e.readiness.ask(ctx, r.Node, requirements{}) == nil {
		if err := e.mesh.To(r.Node).Do(ctx, drainService, drainRequest{Node: r.Node}); err != nil {
			return fmt.Errorf("%s was not removed: %w", r.Node, err)
		}
	}
	err := e.change(ctx, func(next *fsm.Roster) error {
		node := next.Node(r.Node)
		if node == nil || node.Leaving {
			return errUnchanged
		}
		node.Leaving = true
		// Checked again, now under the protection of the roster's version.
		return e.checkRemovable(ctx, r.Node)
	})
	if err != nil {
		return err
	}
	if err := e.loops.Await(ctx, func() bool { return e.roster.Current().Node(r.Node) == nil }); err != nil {
		return fmt.Errorf("%s is leaving, and some group still lists it: %w", r.Node, err)
	}
	return nil
}

func (e *rosterEditor) checkRemovable(ctx context.Context, name string) error {
	if err := e.roster.CheckMember(name); err != nil {
		return err
	}
	if every(e.roster.Current().Nodes, func(other fsm.RosterNode) bool { return other.Name == name || other.Leaving }) {
		return fmt.Errorf("refused: %s is the last node of the cluster", name)
	}
	if err := e.readiness.awaitMajority(ctx, name, removed); err != nil {
		return fmt.Errorf("refused: %w", err)
	}
	return nil
}

// finishRemovals turns each leaving node that no group lists any more into a tombstone.
func (e *rosterEditor) finishRemovals(ctx context.Context) error {
	for _, node := range e.roster.Current().Nodes {
		if !node.Leaving || slices.ContainsFunc(e.groups.All(), func(g *Group) bool { return g.mayList(node.Name) }) {
			continue
		}
		return e.change(ctx, func(r *fsm.Roster) error {
			if now := r.Node(node.Name); now == nil || !now.Leaving {
				return errUnchanged
			}
			r.Nodes = slices.DeleteFunc(r.Nodes, func(other fsm.RosterNode) bool { return other.Name == node.Name })
			r.Removed = append(r.Removed[max(0, len(r.Removed)+1-maxTombstones):], node.Name)
			return nil
		})
	}
	return nil
}
