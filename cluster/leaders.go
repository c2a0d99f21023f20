package cluster

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"

	"github.com/raftmq/raftmq/cluster/internal/placement"
	"github.com/raftmq/raftmq/cluster/internal/replica"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/loop"
)

// balancer moves leaderships: to spread them, away from a node that drains, and at an operator's word.
type balancer struct {
	*base
	groups    *Directory
	members   *Members
	readiness *readiness

	blocked loop.Notice // only spread uses it
}

func groupsLed(leaders []string, node string) (count int) {
	for _, leader := range leaders {
		if leader == node {
			count++
		}
	}
	return count
}

// fitHolders returns those of a group's holders that are up and not draining.
func (b *balancer) fitHolders(p fsm.Placement) []string {
	v := b.members.latest.Load()
	return slices.DeleteFunc(slices.Clone(p.Holders), func(node string) bool {
		peer := v.peer(node)
		return !peer.Alive || peer.Draining
	})
}

// candidates returns the other voters of a group among its fit holders.
func (b *balancer) candidates(g *Group) (ids []replica.ID) {
	for _, node := range b.fitHolders(g.placement()) {
		if node != b.mesh.Self() {
			ids = append(ids, g.votersOn(node)...)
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
// If none does, it returns the last obstacle. Unless they name groups, the successor must have caught up in
// all of its own, since only then does it serve the clients that routes will send it.
func (b *balancer) transfer(ctx context.Context, g *Group, servers []replica.ID, wanted requirements) (err error) {
	for _, to := range servers {
		need := wanted
		if need.NotDraining, need.NotImpaired = true, true; need.Groups == nil {
			need.Groups = b.roster.Current().ServedBy(to.Node())
		}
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

// spread passes one of this node's groups on if that evens out the leaders.
func (b *balancer) spread(ctx context.Context) {
	var err error
	if g, servers := b.nextHandover(); g != nil && !b.groups.health.Draining() {
		err = b.transfer(ctx, g, servers, requirements{})
	}
	if ctx.Err() == nil {
		b.blocked.Report(b.log, slog.LevelInfo, "the spreading of leaders has to wait", err)
	}
}

// nextHandover returns the group to pass on, and the servers that may take it, or nil.
func (b *balancer) nextHandover() (*Group, []replica.ID) {
	roster, leaders, self := b.roster.Current(), b.groups.leaders(), b.mesh.Self()
	counts := map[string]int{}
	for _, leader := range leaders {
		counts[leader]++
	}
	fewest, most := len(leaders), 0
	for _, p := range b.members.Peers() {
		if p.Alive && !p.Draining {
			fewest, most = min(fewest, counts[p.Name]), max(most, counts[p.Name])
		}
	}
	if most < fewest+2 || counts[self] == 0 {
		return nil, nil
	}
	takers := func(index int, takes func(node string) bool) (*Group, []replica.ID) {
		g := b.groups.held(index)
		if g == nil || !g.IsLeader() || g.replica().Status().Term <= g.pinnedTerm.Load() {
			return nil, nil
		}
		if servers := slices.DeleteFunc(b.successors(g), func(id replica.ID) bool { return !takes(id.Node()) }); len(servers) > 0 {
			return g, servers
		}
		return nil, nil
	}
	lighter := func(node string) bool { return counts[node]+2 <= counts[self] }
	movable := func(index int) bool {
		if !slices.ContainsFunc(roster.PlacementOf(index).Holders, lighter) {
			return false
		}
		g, _ := takers(index, lighter)
		return g != nil
	}
	if index := groupToShed(leaders, self, movable); index >= 0 {
		return takers(index, lighter)
	}
	led := make([]placement.Led, len(leaders))
	for index, leader := range leaders {
		led[index] = placement.Led{Leader: leader, Candidates: b.fitHolders(roster.PlacementOf(index))}
	}
	if index, to, ok := placement.Detour(led); ok {
		return takers(index, func(node string) bool { return node == to })
	}
	return nil, nil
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
