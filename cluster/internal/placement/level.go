package placement

import (
	"cmp"
	"math"
	"slices"
)

const (
	// tolerance is how far one disk's load may be below another's, as a share of the higher.
	tolerance = 0.08
	// leastGain is by how much of its own weight a move must lower the higher of the two loads, so
	// that groups of nearly one size do not trade places.
	leastGain = 0.25
)

// level moves replicas from the fullest nodes to the emptiest. Each move lowers the higher of two loads, so it ends.
func (p *planner) level() {
	nodes := slices.DeleteFunc(slices.Clone(p.nodes), func(n *node) bool { return n.Down || n.Leaving })
	byLoad := func(a, b *node) int {
		return cmp.Or(cmp.Compare(a.loadWith(0), b.loadWith(0)), cmp.Compare(a.Name, b.Name))
	}
	for moved := true; moved; {
		moved = false
		slices.SortFunc(nodes, byLoad)
		// Nodes that can give nothing leave the round, so that each is searched in vain only once.
		for givers := slices.Clone(nodes); len(givers) > 0; {
			from := givers[len(givers)-1]
			g, to := relief(from, nodes)
			if g == nil {
				givers = givers[:len(givers)-1]
				continue
			}
			p.move(g, from, to, from.Name+" holds more than "+to.Name)
			moved = true
			nodes, givers = resort(nodes, byLoad, from, to), resort(givers, byLoad, from, to)
		}
	}
}

// resort puts the nodes whose loads have changed in their places among the others.
func resort(nodes []*node, compare func(a, b *node) int, changed ...*node) []*node {
	nodes = slices.DeleteFunc(nodes, func(n *node) bool { return slices.Contains(changed, n) })
	for _, n := range changed {
		at, _ := slices.BinarySearchFunc(nodes, n, compare)
		nodes = slices.Insert(nodes, at, n)
	}
	return nodes
}

// relief returns the emptiest of the nodes that a replica is worth moving to, and the best such replica.
func relief(from *node, emptiestFirst []*node) (best *group, _ *node) {
	for _, to := range emptiestFirst {
		if to.loadWith(0) >= from.loadWith(0)*(1-tolerance) {
			break
		}
		bestCost := math.Inf(1)
		for _, g := range from.groups {
			higher := max(from.loadWith(-g.weight), to.loadWith(g.weight))
			if higher > from.loadWith(-int64(leastGain*float64(g.weight))-1) || !to.mayTake(g) || !to.hasRoom(g, ampleRoom) ||
				g.inZone(to, from) > g.inZone(from, from) || g.Arriving == from.Name {
				continue
			}
			if g.moveTo(from) != nil { // it has yet to set out, so this costs nothing
				higher = 0
			}
			if higher < bestCost {
				best, bestCost = g, higher
			}
		}
		if best != nil {
			return best, to
		}
	}
	return nil, nil
}
