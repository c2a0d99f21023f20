package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/raftmq/raftmq/cluster/internal/peer"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
)

const retireService = "cluster/retire"

// retireGroup has a group that is empty close itself, and returns once its leader has taken it out of the roster.
func (e *rosterEditor) retireGroup(ctx context.Context, name string) error {
	roster, err := e.groups.metadata.latestRoster(ctx)
	if err != nil || slices.ContainsFunc(roster.Groups, func(g fsm.RosterGroup) bool { return g.Name == name && g.Retired }) {
		return err
	}
	index, err := indexOf(roster, name)
	switch {
	case err != nil:
		return err
	case !roster.HasDirectory():
		return fmt.Errorf("refused: %w", fsm.ErrLevelTooLow)
	case index == fsm.MetadataIndex || len(roster.Active()) == 1:
		return fmt.Errorf("refused: the cluster cannot do without %s", name)
	}
	if _, _, err := askAHolder[peer.None](ctx, e.groups, index, retireService, index); err != nil {
		return err
	}
	if err := e.loops.Await(ctx, func() bool { return e.roster.Current().Groups[index].Retired }); err != nil {
		return fmt.Errorf("%s is closed, and still in the roster: %w", name, err)
	}
	return nil
}

func (e *rosterEditor) retireHere(ctx context.Context, index int) error {
	g, err := e.groups.at(index)
	if err != nil {
		return err
	}
	var obstacle fsm.Retirement
	switch err := g.commitFor(ctx, &fsm.Retire{Standard: protocol.StandardTopics(e.roster.Current().ClusterName, g.name)}, &obstacle); {
	case err != nil:
		return err
	case obstacle.Holds:
		return fmt.Errorf("refused: %s holds messages of topic %q; take the topic off it with `raftmq topic update --broker`, and wait until they have expired", g.name, obstacle.Topic)
	case obstacle.Topic != "":
		return fmt.Errorf("refused: %s has topic %q; take the topic off it with `raftmq topic update --broker`", g.name, obstacle.Topic)
	case obstacle.Waiting > 0:
		return fmt.Errorf("refused: %s holds %d delayed messages or undecided transactions; wait until they have ended", g.name, obstacle.Waiting)
	}
	return nil
}

// finishRetiring takes a group that has closed itself out of the roster, at which its holders delete it.
func (r *reconciler) finishRetiring(ctx context.Context) error {
	if !r.FSM().Retired() {
		return nil
	}
	return r.changes.change(ctx, func(next *fsm.Roster) error {
		switch {
		case next.Groups[r.index].Retired:
			return errUnchanged
		case len(next.Active()) == 1:
			return errors.New("the last group has been closed; add one with `raftmq cluster add-group`")
		}
		next.Groups[r.index] = fsm.RosterGroup{Name: r.name, Retired: true}
		return nil
	})
}
