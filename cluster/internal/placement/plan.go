package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// planner makes one Plan.
type planner struct {
	*layout
	obstacles []Obstacle
	// down are the nodes that hold something, and do not answer, are lost or have only just returned.
	down []string
}

func newPlanner(c Cluster) *planner {
	p := &planner{layout: newLayout(c)}
	for _, n := range p.nodes {
		if (n.Down || n.Lost || n.Unsteady) && !n.Leaving && (len(n.groups) > 0 || slices.Contains(p.metadata.holders, n)) {
			p.down = append(p.down, n.Name)
		}
	}
	return p
}

// Make returns the plan for a cluster.
func Make(c Cluster) Plan { return newPlanner(c).plan() }

func (p *planner) plan() Plan {
	all := append([]*group{p.metadata}, p.groups...)
	for _, g := range all {
		if slices.ContainsFunc(g.holders, func(n *node) bool { return n.Name == g.Arriving && n.Down && !n.Lost && !n.Leaving }) {
			p.note(g, nil, "it is moving to %s, which is down; start that node or remove it", g.Arriving)
		}
		p.restoreCopies(g)
	}
	if !p.manyAreDown() {
		p.relieveDisks()
		for _, g := range all {
			p.spreadOverZones(g)
		}
	}
	if len(p.down) == 0 { // or the others would be levelled twice: without the node, and with it
		p.level()
	}
	plan := Plan{Obstacles: p.obstacles}
	for _, m := range p.moves {
		plan.Moves = append(plan.Moves, *m)
	}
	return plan
}

// manyAreDown takes more than one node, and more than a quarter of all, for a fault of the network or of a whole zone.
func (p *planner) manyAreDown() bool { return len(p.down) > max(1, len(p.nodes)/4) }

// restoreCopies gives a group the right number of replicas, on nodes that stay.
func (p *planner) restoreCopies(g *group) {
	for len(g.holders) > g.copies {
		if !p.dropSurplus(g) {
			return
		}
	}
	for _, holder := range slices.Clone(g.holders) {
		switch {
		case holder.Leaving:
			p.replace(g, holder, holder.Name+" is being removed")
		case holder.Lost && p.manyAreDown():
			p.note(g, holder, "%s are all down, which may be a fault of the network; remove those that are gone for good", strings.Join(p.down, ", "))
		case holder.Lost:
			p.replace(g, holder, holder.Name+" is down")
		}
	}
	for len(g.holders) < g.copies {
		if !p.replace(g, nil, fmt.Sprintf("it is to have %d replicas", g.copies)) {
			return
		}
	}
}

func (p *planner) note(g *group, n *node, format string, args ...any) {
	obstacle := Obstacle{Group: g.Index, Reason: fmt.Sprintf(format, args...)}
	if n != nil {
		obstacle.Node = n.Name
	}
	p.obstacles = append(p.obstacles, obstacle)
}

func order(first bool) int {
	if first {
		return 0
	}
	return 1
}

// dropSurplus drops the replica that is of least use, and reports whether it could.
func (p *planner) dropSurplus(g *group) bool {
	surplus := slices.MinFunc(g.holders, func(a, b *node) int {
		return cmp.Or(order(a.Leaving)-order(b.Leaving), order(a.Down)-order(b.Down), order(a.Unfit)-order(b.Unfit),
			g.inZone(b, nil)-g.inZone(a, nil), cmp.Compare(b.loadWith(0), a.loadWith(0)))
	})
	switch {
	case 2*g.countUp(surplus) <= len(g.holders)-1:
		p.note(g, surplus, "most of its other replicas are down")
	case surplus.Leaving:
		p.move(g, surplus, nil, surplus.Name+" is being removed")
		return true
	case p.manyAreDown():
		p.note(g, surplus, "%s are all down", strings.Join(p.down, ", "))
	default:
		p.move(g, surplus, nil, fmt.Sprintf("it is to have %d replicas", g.copies))
		return true
	}
	return false
}

// replace adds a replica, in place of from unless that is nil, and reports whether it could.
func (p *planner) replace(g *group, from *node, reason string) bool {
	switch to := p.destination(g, from, bareRoom); {
	case len(g.holders) > 0 && 2*g.countUp(nil) <= len(g.holders):
		p.note(g, from, "%s, but most of its replicas are down", reason)
	case to == nil:
		p.note(g, from, "%s, but no other node is up and has room for it; add one", reason)
	default:
		p.move(g, from, to, reason)
		return true
	}
	return false
}

// destination returns the best node for a replica that has so many reserves of room, or nil.
func (p *planner) destination(g *group, from *node, reserves int64) (best *node) {
	for i := range p.nodes {
		n := p.nodes[(i+g.Index+1)%len(p.nodes)] // groups break ties differently, or the same nodes would share them all
		if n.mayTake(g) && n.hasRoom(g, reserves) && (best == nil || cmp.Or(
			g.inZone(n, from)-g.inZone(best, from),
			order(n.hasRoom(g, ampleRoom))-order(best.hasRoom(g, ampleRoom)),
			cmp.Compare(n.loadWith(g.weight), best.loadWith(g.weight)),
		) < 0) {
			best = n
		}
	}
	return best
}

// relieveDisks has each node that nears its reserve shed the largest replica that another has room for.
func (p *planner) relieveDisks() {
	for _, n := range p.nodes {
		if n.Down || n.shedding || n.Free/shortRoom >= n.Reserve {
			continue
		}
		for _, g := range slices.SortedStableFunc(slices.Values(n.groups), func(a, b *group) int { return cmp.Compare(b.weight, a.weight) }) {
			if to := p.destination(g, n, ampleRoom); to != nil && g.isWhole() && g.inZone(to, n) <= g.inZone(n, n) {
				p.move(g, n, to, "the disk of "+n.Name+" is nearly full")
				break
			}
		}
	}
}

// spreadOverZones moves replicas out of a zone for as long as another has two fewer.
func (p *planner) spreadOverZones(g *group) {
	for len(g.holders) > 0 && g.isWhole() {
		from := slices.MaxFunc(g.holders, func(a, b *node) int {
			return cmp.Or(g.inZone(a, nil)-g.inZone(b, nil), cmp.Compare(a.loadWith(0), b.loadWith(0)))
		})
		if g.inZone(from, from) == 0 {
			return
		}
		to := p.destination(g, from, ampleRoom)
		if to == nil || g.inZone(to, from) >= g.inZone(from, from) {
			return
		}
		p.move(g, from, to, fmt.Sprintf("zone %s has %d of its replicas", from.Zone, g.inZone(from, nil)))
	}
}
