package placement

import (
	"slices"

	"github.com/raftmq/raftmq/fsm"
)

// maxArrivals is how many replicas a node takes at a time.
const maxArrivals = 2

// Next returns the placements that change now, by the groups' indexes: those whose move can never end or had
// better heal, or else those whose move is due and has room to begin. It also returns the plan's obstacles.
func Next(c Cluster) (map[int]fsm.Placement, []Obstacle) {
	current, failed := map[int]fsm.Placement{fsm.MetadataIndex: c.Metadata}, map[int]bool{}
	for _, g := range c.Groups {
		current[g.Index], failed[g.Index] = g.Placement, g.ArrivalFailed
	}
	hopeless, arrivals, next := map[string]bool{}, map[string]int{}, map[int]fsm.Placement{}
	for _, n := range c.Nodes {
		hopeless[n.Name] = n.Lost || n.Leaving || n.Full || !n.Down && n.Free < n.Reserve
	}
	for index, p := range current {
		if failed[index] || hopeless[p.Arriving] && (index != fsm.MetadataIndex || isGone(c, p.Arriving)) {
			next[index] = giveUp(p)
		} else if index != fsm.MetadataIndex {
			arrivals[p.Arriving]++
		}
	}
	p := newPlanner(c)
	for _, g := range p.groups {
		if _, givenUp := next[g.Index]; !givenUp {
			if lost := p.betterReplaced(g); lost != nil {
				next[g.Index] = begin(g.Placement, Move{From: lost.Name, To: g.Arriving, Reason: lost.Name + " is down"})
			}
		}
	}
	if len(next) > 0 {
		return next, nil
	}
	plan, considered := p.plan(), map[int]bool{}
	for _, m := range plan.Moves {
		isFirst, copies := !considered[m.Group], m.To != "" && m.Group != fsm.MetadataIndex
		if considered[m.Group] = true; !isFirst || current[m.Group].Moving() || copies && arrivals[m.To] >= maxArrivals {
			continue
		}
		if next[m.Group] = begin(current[m.Group], m); copies {
			arrivals[m.To]++
		}
	}
	return next, plan.Obstacles
}

// betterReplaced returns a lost holder whose place the arriving replica had better take than that of one which works.
func (p *planner) betterReplaced(g *group) *node {
	at := slices.IndexFunc(g.holders, func(n *node) bool { return n.Lost })
	if at < 0 || p.manyAreDown() || !slices.ContainsFunc(p.nodes, func(n *node) bool { return n.Name == g.Replaces && !n.Lost && !n.Leaving }) {
		return nil
	}
	return g.holders[at]
}

func isGone(c Cluster, name string) bool {
	return slices.ContainsFunc(c.Nodes, func(n Node) bool { return n.Name == name && (n.Lost || n.Leaving) })
}

func begin(p fsm.Placement, m Move) fsm.Placement {
	if m.To == "" {
		return fsm.Placement{Holders: without(p.Holders, m.From), Leaving: m.From, Reason: m.Reason}
	}
	return fsm.Placement{Holders: p.Holders, Arriving: m.To, Replaces: m.From, Reason: m.Reason}
}

func giveUp(p fsm.Placement) fsm.Placement {
	return fsm.Placement{Holders: p.Holders, Leaving: p.Arriving, Reason: p.Arriving + " can no longer take it"}
}

// Advance returns a placement once its group has done the step that is under way.
func Advance(p fsm.Placement) fsm.Placement {
	if p.Arriving == "" {
		return fsm.Placement{Holders: p.Holders}
	}
	next := fsm.Placement{Holders: slices.Sorted(slices.Values(append(without(p.Holders, p.Replaces), p.Arriving)))}
	if p.Replaces != "" {
		next.Leaving, next.Reason = p.Replaces, p.Reason
	}
	return next
}

func without(nodes []string, node string) []string {
	return slices.DeleteFunc(slices.Clone(nodes), func(other string) bool { return other == node })
}

// Fill returns the holders for each group that has none, by its index. The others stay where they are.
// A disk need not have room, since nothing is copied to it, and an unfit node is taken if no other is left.
func Fill(c Cluster) map[int][]string {
	c.Nodes = slices.Clone(c.Nodes)
	for i := range c.Nodes {
		n := &c.Nodes[i]
		n.Free, n.Reserve = max(n.Free, 0)+totalBytes(c), min(n.Reserve, max(n.Free, 0))
	}
	p, filled := newPlanner(c), map[int][]string{}
	empty := slices.DeleteFunc(append([]*group{p.metadata}, p.groups...), func(g *group) bool { return len(g.holders) > 0 })
	for _, g := range empty {
		p.restoreCopies(g)
	}
	for _, n := range p.nodes {
		n.Unfit = false
	}
	for _, g := range empty {
		p.restoreCopies(g)
		for _, n := range g.holders {
			filled[g.Index] = append(filled[g.Index], n.Name)
		}
		slices.Sort(filled[g.Index])
	}
	return filled
}

func totalBytes(c Cluster) (bytes int64) {
	for _, g := range c.Groups {
		bytes += g.Bytes
	}
	return bytes
}
