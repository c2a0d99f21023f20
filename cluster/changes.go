package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/raftmq/raftmq/cluster/internal/gossip"
	"github.com/raftmq/raftmq/cluster/internal/peer"
	"github.com/raftmq/raftmq/cluster/internal/placement"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/loop"
	"github.com/raftmq/raftmq/internal/protocol"
)

const (
	// arrivalTimeout is how long a node that was just started is given to show in gossip.
	arrivalTimeout = 3 * time.Second
	maxTombstones  = 64
	// changeTries bounds how often a change gives way to others, such as the steps of moves.
	changeTries = 50
	// planInterval is how often a command that waits for moves looks at the plan.
	planInterval = 250 * time.Millisecond
)

// rosterEditor carries out the changes to the roster: of nodes, of groups and of the feature level.
type rosterEditor struct {
	*base
	groups    *Directory
	readiness *readiness
	surveyor  *surveyor
}

// errUnchanged is returned by an edit that finds the roster as it should be.
var errUnchanged = errors.New("nothing to change")

// change commits what edit makes of the latest roster. If another change comes between, it edits that one.
func (e *rosterEditor) change(ctx context.Context, edit func(*fsm.Roster) error) (err error) {
	for range changeTries {
		if err = e.changeOnce(ctx, edit); errors.Is(err, fsm.ErrMetadataMoved) {
			_ = loop.Sleep(ctx, loop.Tick)
		} else if !errors.Is(err, fsm.ErrRosterChanged) {
			break
		}
	}
	return err
}

func (e *rosterEditor) changeOnce(ctx context.Context, edit func(*fsm.Roster) error) error {
	metadata := e.groups.Metadata()
	roster, err := metadata.latestRoster(ctx)
	if err != nil {
		return fmt.Errorf("nothing was changed, as %s cannot reach a majority of %s (see `raftmq node list`): %w", e.mesh.Self(), metadata.Name(), err)
	}
	next := roster.Clone()
	next.Version++
	switch err := edit(&next); {
	case errors.Is(err, errUnchanged):
		return nil
	case err != nil:
		return err
	}
	if err := metadata.group().commit(ctx, &fsm.PutRoster{Roster: next}); err != nil {
		return err
	}
	return e.roster.Adopt(next)
}

// everywhere has a command that changes the roster return only once the other members show its outcome too.
func (e *rosterEditor) everywhere(command peer.Handler) peer.Handler {
	return func(ctx context.Context, from string, request []byte) ([]byte, error) {
		answer, err := command(ctx, from, request)
		if err == nil {
			e.readiness.awaitMembers(ctx)
		}
		return answer, err
	}
}

// addNode admits a node that waits in gossip, and returns once it votes in each group that it is to hold.
func (e *rosterEditor) addNode(ctx context.Context, name string) error {
	if err := protocol.CheckLabel("node", name); err != nil {
		return err
	}
	e.loops.AwaitFor(ctx, arrivalTimeout, func() bool { _, unseen := e.mesh.Find(name); return unseen == nil })
	if err := e.change(ctx, func(r *fsm.Roster) error { return admitNode(r, name, e.mesh.Find) }); err != nil {
		return err
	}
	for !e.hasSettledIn(ctx, name) {
		if err := loop.Sleep(ctx, planInterval); err != nil {
			return fmt.Errorf("%s is a member, and still catching up: %w", name, err)
		}
	}
	return nil
}

func (e *rosterEditor) hasSettledIn(ctx context.Context, name string) bool {
	roster := e.roster.Current()
	if !roster.Placed() {
		return every(e.groups.All(), func(g *Group) bool { return len(g.votersOn(name)) > 0 })
	}
	if e.readiness.ask(ctx, name, requirements{Groups: roster.ServedBy(name), Roster: roster.Version}) != nil {
		return false
	}
	if roster.Paused {
		return true
	}
	c, _ := e.surveyor.survey(ctx, roster)
	return !slices.ContainsFunc(c.Nodes, func(n placement.Node) bool { return n.Name == name && n.Down }) &&
		!slices.ContainsFunc(placement.Make(c).Moves, func(m placement.Move) bool { return m.To == name }) &&
		every(indexes(roster), func(index int) bool { return !roster.Group(index).Placement.Moving() })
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
	case r.MovesMetadata():
		return fmt.Errorf("refused: %w", fsm.ErrMetadataMoved)
	}
	if err := checkLimit(*r, len(r.Nodes), MaxNodes, "nodes"); err != nil {
		return err
	}
	r.Removed = slices.DeleteFunc(r.Removed, func(removed string) bool { return removed == name })
	r.Nodes = append(r.Nodes, fsm.RosterNode{Name: name})
	slices.SortFunc(r.Nodes, func(a, b fsm.RosterNode) int { return cmp.Compare(a.Name, b.Name) })
	return nil
}

// checkLimit refuses one more node or group than there are.
func checkLimit(r fsm.Roster, count, limit int, things string) error {
	switch {
	case count >= limit:
		return fmt.Errorf("a cluster has at most %d %s", limit, things)
	case count >= maxUnplaced && !r.Placed():
		return fmt.Errorf("a cluster has at most %d %s until `raftmq cluster upgrade`", maxUnplaced, things)
	}
	return nil
}

type removeRequest struct {
	Node string
	Now  bool // without waiting for its clients to move
}

// removeNode returns once a node is in no group and has a tombstone. One that is running keeps its clients until they have moved.
func (e *rosterEditor) removeNode(ctx context.Context, r removeRequest) error {
	if slices.Contains(e.roster.Current().Removed, r.Node) {
		return nil
	}
	if err := e.checkRemovable(ctx, r.Node); err != nil {
		return err
	}
	// Without placement a node leaves all groups at once, and could then not serve them.
	if !r.Now && !e.roster.Current().Placed() && e.readiness.ask(ctx, r.Node, requirements{}) == nil {
		if err := e.mesh.To(r.Node).Do(ctx, drainService, drainRequest{Node: r.Node}); err != nil {
			return fmt.Errorf("%s was not removed: %w", r.Node, err)
		}
	}
	err := e.change(ctx, func(next *fsm.Roster) error {
		node := next.Node(r.Node)
		if node == nil || node.Leaving && (!node.Lingers || !r.Now) {
			return errUnchanged
		}
		node.Leaving, node.Lingers = true, next.Placed() && !r.Now
		// Checked again, now under the protection of the roster's version.
		return e.checkRemovable(ctx, r.Node)
	})
	if err != nil {
		return err
	}
	if err := e.loops.Await(ctx, func() bool { return e.roster.Current().Node(r.Node) == nil }); err != nil {
		return fmt.Errorf("%s is leaving, and still has replicas or clients; see `raftmq cluster plan`: %w", r.Node, err)
	}
	return nil
}

func (e *rosterEditor) checkRemovable(ctx context.Context, name string) error {
	if err := e.roster.CheckMember(name); err != nil {
		return err
	}
	roster := e.roster.Current()
	staying := len(slices.DeleteFunc(slices.Clone(roster.Nodes), func(other fsm.RosterNode) bool { return other.Name == name || other.Leaving }))
	if staying == 0 {
		return fmt.Errorf("refused: %s is the last node of the cluster", name)
	}
	if staying < e.groups.placementSettings().Replicas || !roster.Placed() { // or it keeps each vote until another node has taken it over
		if err := e.readiness.awaitMajority(ctx, name, removed); err != nil {
			return fmt.Errorf("refused: %w", err)
		}
	}
	return e.checkReplicasCanGo(ctx, name)
}

// checkReplicasCanGo refuses to begin a removal that could not end.
func (e *rosterEditor) checkReplicasCanGo(ctx context.Context, name string) error {
	roster := e.roster.Current().Clone()
	if node := roster.Node(name); !roster.Placed() || node == nil || node.Leaving {
		return nil
	}
	if roster.Paused && holdsAny(roster, name) {
		return fmt.Errorf("refused: the replicas of %s must move first, and moves are paused; run `raftmq cluster resume`", name)
	}
	roster.Node(name).Leaving = true
	c, _ := e.surveyor.survey(ctx, roster)
	for _, obstacle := range placement.Make(c).Obstacles {
		if obstacle.Node == name {
			return fmt.Errorf("refused: %s could not move: %s", roster.Group(obstacle.Group).Name, obstacle.Reason)
		}
	}
	return nil
}

// holdsAny reports whether some placement names a node.
func holdsAny(roster fsm.Roster, node string) bool {
	return slices.ContainsFunc(indexes(roster), func(index int) bool { return roster.Group(index).Placement.Has(node) })
}

// pause stops the moves of replicas, or lets them go on.
func (e *rosterEditor) pause(ctx context.Context, paused bool) error {
	return e.change(ctx, func(r *fsm.Roster) error {
		switch {
		case !r.Placed():
			return fmt.Errorf("every node holds every group, so nothing moves: %w", fsm.ErrLevelTooLow)
		case r.Paused == paused:
			return errUnchanged
		}
		r.Paused = paused
		return nil
	})
}

// endLingering lets a leaving node go.
func (e *rosterEditor) endLingering(ctx context.Context, name string) error {
	return e.change(ctx, func(r *fsm.Roster) error {
		node := r.Node(name)
		if node == nil || !node.Lingers {
			return errUnchanged
		}
		node.Lingers = false
		return nil
	})
}

// finishRemovals turns each leaving node that no group lists any more into a tombstone.
func (e *rosterEditor) finishRemovals(ctx context.Context) error {
	roster := e.roster.Current()
	for _, node := range roster.Nodes {
		if !node.Leaving || node.Lingers || holdsAny(roster, node.Name) || slices.ContainsFunc(e.groups.replicas(), func(g *Group) bool {
			return (g.isMetadata() || !roster.Placed()) && g.mayList(node.Name)
		}) {
			continue
		}
		return e.change(ctx, func(r *fsm.Roster) error {
			if now := r.Node(node.Name); now == nil || !now.Leaving || holdsAny(*r, node.Name) {
				return errUnchanged
			}
			r.Nodes = slices.DeleteFunc(r.Nodes, func(other fsm.RosterNode) bool { return other.Name == node.Name })
			r.Removed = append(r.Removed[max(0, len(r.Removed)+1-maxTombstones):], node.Name)
			return nil
		})
	}
	return nil
}
