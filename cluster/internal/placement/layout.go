package placement

import (
	"cmp"
	"slices"

	"github.com/raftmq/raftmq/fsm"
)

// layout is a cluster as it will be after the moves so far.
type layout struct {
	nodes    []*node
	groups   []*group // the heaviest first
	metadata *group
	moves    []*Move
}

type node struct {
	Node
	zone     int // the same for the nodes of one zone
	groups   []*group
	weight   int64
	incoming int64 // bytes
	shedding bool  // a replica is on its way out
}

type group struct {
	Group
	copies int
	// weight is its size, and something for what it may grow to, so that empty groups are spread too.
	weight  int64
	holders []*node
	moves   []*Move
}

func newLayout(c Cluster) *layout {
	l, byName, zones, staying := &layout{}, map[string]*node{}, map[string]int{}, 0
	for i, given := range c.Nodes {
		n := &node{Node: given, zone: i}
		if first, seen := zones[n.Zone]; seen && n.Zone != "" {
			n.zone = first
		}
		zones[n.Zone], byName[n.Name], l.nodes = n.zone, n, append(l.nodes, n)
		if !n.Leaving {
			staying++
		}
	}
	allowance := max(totalBytes(c)/int64(10*max(len(c.Groups), 1)), c.SegmentBytes, 1)
	for _, given := range c.Groups {
		l.groups = append(l.groups, &group{Group: given, copies: min(c.Copies, staying), weight: given.Bytes + allowance})
	}
	slices.SortStableFunc(l.groups, func(a, b *group) int { return cmp.Compare(b.weight, a.weight) })
	l.metadata = &group{Group: Group{Index: fsm.MetadataIndex, Placement: c.Metadata}, copies: min(MetadataVoters(c.Copies, staying), staying)}
	for _, g := range append(slices.Clip(l.groups), l.metadata) {
		g.settle(byName)
	}
	return l
}

// settle gives the group the holders that it will have once its move has ended. One to a leaving node is given up.
func (g *group) settle(nodes map[string]*node) {
	if n := nodes[g.Arriving]; n != nil && n.Leaving {
		g.Placement = giveUp(g.Placement)
	}
	for _, name := range g.Holders {
		if n := nodes[name]; n != nil && name != g.Replaces {
			g.add(n)
		}
	}
	if n := nodes[g.Arriving]; n != nil {
		g.add(n)
		n.incoming += g.Bytes
	}
	if n := nodes[cmp.Or(g.Replaces, g.Leaving)]; n != nil && !g.isMetadata() {
		n.shedding = true
	}
}

func (g *group) isMetadata() bool { return g.Index == fsm.MetadataIndex }

func (g *group) add(n *node) {
	if g.holders = append(g.holders, n); !g.isMetadata() {
		n.groups, n.weight = append(n.groups, g), n.weight+g.weight
	}
}

func (g *group) drop(n *node) {
	if g.holders = slices.DeleteFunc(g.holders, func(holder *node) bool { return holder == n }); !g.isMetadata() {
		n.groups, n.weight = slices.DeleteFunc(n.groups, func(held *group) bool { return held == g }), n.weight-g.weight
	}
}

// move plans one. Either node may be nil. A replica that has yet to set out for from goes straight to to.
func (l *layout) move(g *group, from, to *node, reason string) {
	m := &Move{Group: g.Index, Reason: reason}
	if to != nil {
		g.add(to)
		m.To, m.Bytes, to.incoming = to.Name, g.Bytes, to.incoming+g.Bytes
	}
	if from != nil {
		g.drop(from)
		if earlier := g.moveTo(from); earlier != nil && to != nil {
			earlier.To, from.incoming = to.Name, from.incoming-g.Bytes
			return
		}
		m.From, from.shedding = from.Name, from.shedding || !g.isMetadata()
	}
	g.moves, l.moves = append(g.moves, m), append(l.moves, m)
}

// moveTo returns the planned move that brings the group to a node, or nil.
func (g *group) moveTo(n *node) *Move {
	if i := slices.IndexFunc(g.moves, func(m *Move) bool { return m.To == n.Name }); i >= 0 {
		return g.moves[i]
	}
	return nil
}

// loadWith returns the share of the node's disk that its groups weigh, with so much more.
func (n *node) loadWith(weight int64) float64 {
	return float64(n.weight+weight) / float64(max(n.Size, 1))
}

// inZone counts the holders in a node's zone, but for one.
func (g *group) inZone(n, except *node) (count int) {
	for _, holder := range g.holders {
		if holder.zone == n.zone && holder != except {
			count++
		}
	}
	return count
}

// Reserves that a node must have free once it has a replica: in any case, and if the move is not needed.
// The second is above the two below which it sheds one, so that none comes straight back.
const (
	bareRoom  = 1
	shortRoom = 2
	ampleRoom = 3
)

func (n *node) hasRoom(g *group, reserves int64) bool {
	return g.isMetadata() || (n.Free-n.incoming-g.Bytes)/reserves >= n.Reserve
}

// mayTake leaves out a node that the group is leaving, since that must first give up its files.
func (n *node) mayTake(g *group) bool {
	return !n.Down && !n.Leaving && !n.Unfit && !slices.Contains(g.holders, n) && !g.Has(n.Name)
}

func (g *group) countUp(except *node) (up int) {
	for _, holder := range g.holders {
		if !holder.Down && holder != except {
			up++
		}
	}
	return up
}

func (g *group) isWhole() bool { return g.countUp(nil) == len(g.holders) }
