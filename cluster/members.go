package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/raftmq/raftmq/cluster/internal/gossip"
	"github.com/raftmq/raftmq/cluster/internal/replica"
	"github.com/raftmq/raftmq/fsm"
)

// arrivalPatience is how long a node that was just started is given to show in gossip.
const arrivalPatience = 3 * time.Second

func (n *Node) checkMember(name string) error {
	if roster := n.roster(); roster.Node(name) == nil {
		return fmt.Errorf("%q is not a member; the members are %s", name, strings.Join(roster.Names(), ", "))
	}
	return nil
}

// addNode admits a node that waits in gossip, and returns once it votes in every group.
func (n *Node) addNode(ctx context.Context, name string) error {
	if err := checkName("node", name); err != nil {
		return err
	}
	patience, cancel := context.WithTimeout(ctx, arrivalPatience)
	defer cancel()
	_ = n.await(patience, func() bool { return len(n.instances(name)) > 0 })
	if err := n.changeRoster(ctx, func(r *fsm.Roster) error { return admitNode(r, name, n.instances(name)) }); err != nil {
		return err
	}
	votes := func(g *Group) bool {
		return slices.ContainsFunc(g.serversOn(name), func(s replica.Server) bool { return s.Voter })
	}
	if err := n.await(ctx, func() bool { return every(n.Groups(), votes) }); err != nil {
		return fmt.Errorf("%s is a member, and still catching up: %w", name, err)
	}
	return nil
}

func every[T any](all []T, holds func(T) bool) bool {
	return !slices.ContainsFunc(all, func(one T) bool { return !holds(one) })
}

func admitNode(r *fsm.Roster, name string, instances []gossip.Member) error {
	switch node := r.Node(name); {
	case node != nil && node.Leaving:
		return fmt.Errorf("%s is being removed; add it again once that is done", name)
	case node != nil:
		return errUnchanged
	case len(instances) == 0:
		return fmt.Errorf("%w; first start it with --id %s, the cluster's secret, and a member's gossip address in --join", errUnseen(name), name)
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
func (n *Node) removeNode(ctx context.Context, r removeRequest) error {
	if slices.Contains(n.roster().Removed, r.Node) {
		return nil
	}
	if err := n.checkRemovable(ctx, r.Node); err != nil {
		return err
	}
	if !r.Now && n.askFitness(ctx, r.Node, fitness{}) == nil {
		if err := order(ctx, n.relayOf(r.Node), drainService, drainRequest{Node: r.Node}); err != nil {
			return fmt.Errorf("%s was not removed: %w", r.Node, err)
		}
	}
	err := n.changeRoster(ctx, func(next *fsm.Roster) error {
		node := next.Node(r.Node)
		if node == nil || node.Leaving {
			return errUnchanged
		}
		node.Leaving = true
		// Checked again, now under the protection of the roster's version.
		return n.checkRemovable(ctx, r.Node)
	})
	if err != nil {
		return err
	}
	if err := n.await(ctx, func() bool { return n.roster().Node(r.Node) == nil }); err != nil {
		return fmt.Errorf("%s is leaving, and some group still lists it: %w", r.Node, err)
	}
	return nil
}

func (n *Node) checkRemovable(ctx context.Context, name string) error {
	if err := n.checkMember(name); err != nil {
		return err
	}
	if every(n.roster().Nodes, func(other fsm.RosterNode) bool { return other.Name == name || other.Leaving }) {
		return fmt.Errorf("refused: %s is the last node of the cluster", name)
	}
	if err := n.awaitMajority(ctx, name, removed); err != nil {
		return fmt.Errorf("refused: %w", err)
	}
	return nil
}
