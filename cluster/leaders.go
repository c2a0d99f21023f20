package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/raftmq/raftmq/cluster/internal/replica"
)

// balancer moves leaderships: to spread them, away from a node that drains, and at an operator's word.
type balancer struct {
	*base
	groups    *Directory
	members   *Members
	readiness *readiness
}

func groupsLed(leaders []string, node string) (count int) {
	for _, leader := range leaders {
		if leader == node {
			count++
		}
	}
	return count
}

// candidates returns the other voters of a group whose nodes are up and not draining.
func (b *balancer) candidates(g *Group) (ids []replica.ID) {
	for _, p := range b.members.Peers() {
		if p.Name != b.mesh.Self() && p.Alive && !p.Draining {
			ids = append(ids, g.votersOn(p.Name)...)
		}
	}
	return ids
}

// successors returns the candidates that are in contact with this leader, the least loaded first.
func (b *balancer) successors(g *Group) []replica.ID {
	leaders := b.groups.leaders()
	ids := slices.DeleteFunc(b.candidates(g), func(id replica.ID) bool { return !g.inContact(id) })
	slices.SortFunc(ids, func(a, b replica.ID) int {
		return cmp.Or(cmp.Compare(groupsLed(leaders, a.Node()), groupsLed(leaders, b.Node())), cmp.Compare(a, b))
	})
	// Groups that are handed over together would otherwise all choose the same node.
	if len(ids) > 1 && groupsLed(leaders, ids[0].Node()) == groupsLed(leaders, ids[1].Node()) && g.index%2 == 1 {
		ids[0], ids[1] = ids[1], ids[0]
	}
	return ids
}

// transfer gives the leadership to the first of the servers that meets the requirements and takes it.
// If none does, it returns the last obstacle.
func (b *balancer) transfer(ctx context.Context, g *Group, servers []replica.ID, need requirements) (err error) {
	need.NotDraining, need.NotImpaired = true, true
	for _, to := range servers {
		if err = b.readiness.ask(ctx, to.Node(), need); err != nil {
			err = fmt.Errorf("%s cannot take over %s: %w", to.Node(), g.name, err)
		} else if err = g.replica().Transfer(to); err != nil {
			err = fmt.Errorf("transfer %s to %s: %w", g.name, to.Node(), err)
		} else {
			g.log.Info("handed over the leadership", "to", to.Node())
			break
		}
	}
	return err
}

// spread passes a group on if that evens out the leaders. The successor must have caught up in
// every group, since only then does it serve the clients that routes will send it.
func (b *balancer) spread(ctx context.Context, g *Group) error {
	leaders := b.groups.leaders()
	led := groupsLed(leaders, b.mesh.Self())
	movable := func(index int) bool {
		other := b.groups.All()[index]
		return other.replica().Status().Term > other.pinnedTerm.Load()
	}
	if led < 2 || groupToShed(leaders, b.mesh.Self(), movable) != g.index {
		return nil
	}
	lighter := slices.DeleteFunc(b.successors(g), func(id replica.ID) bool { return groupsLed(leaders, id.Node())+2 > led })
	return b.transfer(ctx, g, lighter, requirements{Groups: b.groups.listed()})
}

// groupToShed returns the group that a node should give up first, or -1. It prefers one with a
// neighbour on the same node, because a client that fails on one broker name tries the next.
func groupToShed(leaders []string, node string, movable func(index int) bool) int {
	best, bestNeighbours := -1, -1
	for i, leader := range leaders {
		if leader != node || !movable(i) {
			continue
		}
		around := []string{leaders[(i+len(leaders)-1)%len(leaders)], leaders[(i+1)%len(leaders)]}
		if neighbours := groupsLed(around, node); neighbours >= bestNeighbours {
			best, bestNeighbours = i, neighbours
		}
	}
	return best
}
