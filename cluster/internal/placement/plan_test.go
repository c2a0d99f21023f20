package placement

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/raftmq/raftmq/fsm"
)

const gib = 1 << 30

// world is a cluster whose moves take effect.
type world struct {
	Cluster
	moves int
	bytes int64
}

func newWorld(nodes, zones, groups, copies int, size func() int64) *world {
	w := &world{Cluster: Cluster{Copies: copies, SegmentBytes: 16 << 20}}
	w.grow(nodes, zones)
	for i := range groups {
		w.Groups = append(w.Groups, Group{Index: i, Name: fmt.Sprint("g", i)})
	}
	for index, holders := range Fill(w.Cluster) {
		w.placement(index).Holders = holders
	}
	for i := range w.Groups {
		w.Groups[i].Bytes = size()
	}
	return w
}

func equalSizes() int64 { return 10 * gib }

func (w *world) grow(nodes, zones int) {
	for range nodes {
		n := Node{Name: fmt.Sprintf("n%d", len(w.Nodes)+1), Size: 10_000 * gib, Free: 10_000 * gib, Reserve: gib}
		if zones > 0 {
			n.Zone = fmt.Sprint("z", len(w.Nodes)%zones)
		}
		w.Nodes = append(w.Nodes, n)
	}
}

func (w *world) placement(index int) *fsm.Placement {
	if index == fsm.MetadataIndex {
		return &w.Metadata
	}
	return &w.Groups[index].Placement
}

func (w *world) indexes() []int {
	indexes := []int{fsm.MetadataIndex}
	for _, g := range w.Groups {
		indexes = append(indexes, g.Index)
	}
	return indexes
}

func (w *world) next() map[int]fsm.Placement {
	next, _ := Next(w.Cluster)
	return next
}

// converge makes the steps that Next asks for until there is none. ends says which of those under way end in a round.
func (w *world) converge(t require.TestingT, ends func() bool, check func(before, after fsm.Placement)) {
	for round, busy := 0, true; busy; round++ {
		require.Less(t, round, 2000, "the moves do not end")
		busy = false
		for index, next := range w.next() {
			check(*w.placement(index), next)
			if *w.placement(index) = next; index != fsm.MetadataIndex && next.Arriving != "" {
				w.moves, w.bytes = w.moves+1, w.bytes+w.Groups[index].Bytes
			}
		}
		for _, index := range w.indexes() {
			p := w.placement(index)
			if busy = busy || p.Moving(); p.Moving() && ends() {
				*p = Advance(*p)
			}
		}
	}
}

func (w *world) settle(t require.TestingT) {
	w.converge(t, func() bool { return true }, func(_, _ fsm.Placement) {})
}

func (w *world) held() map[string]int64 {
	held := map[string]int64{}
	for _, n := range w.Nodes {
		if !n.Leaving && !n.Lost {
			held[n.Name] = 0
		}
	}
	for _, g := range w.Groups {
		for _, node := range g.Holders {
			held[node] += g.Bytes
		}
	}
	return held
}

// leastBytes is what any plan must copy to come from one holding to another.
func leastBytes(before, after map[string]int64) (bytes int64) {
	for node, held := range after {
		bytes += max(held-before[node], 0)
	}
	return bytes
}

func spread(held map[string]int64) float64 {
	all := slices.Collect(maps.Values(held))
	return float64(slices.Max(all)-slices.Min(all)) / float64(slices.Max(all))
}

func (w *world) node(name string) *Node {
	return &w.Nodes[slices.IndexFunc(w.Nodes, func(n Node) bool { return n.Name == name })]
}

func (w *world) mostInOneZone(p fsm.Placement) (most int) {
	counts := map[string]int{}
	for _, name := range p.Holders {
		counts[w.node(name).Zone]++
		most = max(most, counts[w.node(name).Zone])
	}
	return most
}

func TestAnyClusterConvergesToItsCopiesAndNoStepRisksAMajority(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		zones, copies := rapid.SampledFrom([]int{0, 2, 3}).Draw(t, "zones"), rapid.SampledFrom([]int{3, 5, math.MaxInt})
		size := func() int64 { return rapid.Int64Range(0, 50).Draw(t, "size") * gib }
		w := newWorld(rapid.IntRange(1, 12).Draw(t, "nodes"), zones, rapid.IntRange(1, 24).Draw(t, "groups"), copies.Draw(t, "copies"), size)
		w.grow(rapid.IntRange(0, 6).Draw(t, "added"), zones)
		w.Copies = copies.Draw(t, "copies now")
		staying, perZone := len(w.Nodes), map[string]int{}
		for i := range w.Nodes {
			if w.Nodes[i].Leaving = i > 0 && rapid.IntRange(0, 4).Draw(t, "leaves") == 0; w.Nodes[i].Leaving {
				staying--
			} else {
				perZone[w.Nodes[i].Zone]++
			}
		}
		require.Equal(t, Make(w.Cluster), Make(w.Cluster))
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		w.converge(t, func() bool { return random.IntN(2) == 0 }, func(before, after fsm.Placement) {
			require.False(t, before.Moving())
			require.False(t, before.Has(after.Arriving) && after.Arriving != "")
			require.GreaterOrEqual(t, len(after.Holders), min(len(before.Holders), w.Copies, staying, 3))
		})

		require.Zero(t, Make(w.Cluster))
		require.Len(t, w.Metadata.Holders, min(MetadataVoters(w.Copies, staying), staying))
		for _, index := range w.indexes() {
			p := *w.placement(index)
			if index != fsm.MetadataIndex {
				require.Len(t, p.Holders, min(w.Copies, staying))
			}
			require.Len(t, slices.Compact(slices.Clone(p.Holders)), len(p.Holders))
			require.False(t, slices.ContainsFunc(p.Holders, func(name string) bool { return w.node(name).Leaving }))
			if zones > 0 {
				fewest := 0 // in the fullest zone, that the zones' sizes allow
				for places := 0; places < len(p.Holders); {
					fewest, places = fewest+1, 0
					for _, nodes := range perZone {
						places += min(nodes, fewest)
					}
				}
				require.Equal(t, fewest, w.mostInOneZone(p))
			}
		}
	})
}

func TestGrowingAndShrinkingLevelTheDisksWithFewMoves(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		founders, nodes := rapid.IntRange(3, 12).Draw(t, "founders"), rapid.IntRange(4, 12).Draw(t, "nodes")
		w := newWorld(founders, 0, 6*max(founders, nodes), 3, equalSizes)
		before := w.held()
		w.grow(max(nodes-founders, 0), 0)
		for i := nodes; i < founders; i++ {
			w.Nodes[i].Leaving = true
		}
		w.settle(t)
		require.Len(t, w.held(), nodes)
		require.LessOrEqual(t, spread(w.held()), 0.15)
		if nodes >= founders { // a small cluster that shrinks has too few places for a replica to reach that bound
			require.LessOrEqual(t, float64(w.bytes), 1.2*float64(leastBytes(before, w.held())))
		}
	})
}

// largeChanges are what happens to a cluster of 1,000 nodes.
var largeChanges = map[string]func(*world){
	"it doubles to that": func(w *world) { w.grow(500, 5) },
	"a tenth is removed": func(w *world) {
		for i := range 100 {
			w.Nodes[i*7].Leaving = true
		}
	},
	"twenty are lost": func(w *world) {
		for i := range 20 {
			w.Nodes[i*41].Down, w.Nodes[i*41].Lost = true, true
		}
	},
}

func largeWorld(t require.TestingT, change string) *world {
	random := rand.New(rand.NewPCG(1, 2))
	w := newWorld(map[bool]int{true: 500, false: 1000}[change == "it doubles to that"], 5, 4000, 3, func() int64 { return (5 + random.Int64N(10)) * gib })
	w.settle(t)
	w.moves, w.bytes = 0, 0
	return w
}

func TestAThousandNodesConvergeWithFewMoves(t *testing.T) {
	for name, change := range largeChanges {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := largeWorld(t, name)
			before := w.held()
			change(w)
			w.settle(t)
			least := leastBytes(before, w.held())
			t.Logf("%d moves copy %.2f times the least; the disks are within %.0f%%", w.moves, float64(w.bytes)/float64(least), 100*spread(w.held()))
			assert.Zero(t, Make(w.Cluster))
			assert.Positive(t, least)
			assert.LessOrEqual(t, float64(w.bytes), 1.2*float64(least))
			assert.LessOrEqual(t, spread(w.held()), 0.15)
		})
	}
}

func BenchmarkPlanForAThousandNodes(b *testing.B) {
	for name, change := range largeChanges {
		b.Run(name, func(b *testing.B) {
			w := largeWorld(b, name)
			change(w)
			for b.Loop() {
				require.NotEmpty(b, Make(w.Cluster).Moves)
			}
		})
	}
}

func TestOnlyANodeThatIsLostIsReplaced(t *testing.T) {
	w := newWorld(5, 0, 5, 3, equalSizes)
	w.grow(1, 0)
	w.node("n1").Down = true
	assert.Zero(t, Make(w.Cluster), "nor is the new node filled meanwhile")

	w.node("n1").Lost = true
	w.settle(t)
	assert.NotContains(t, w.held(), "n1")
	assert.NotContains(t, w.Metadata.Holders, "n1")

	w.node("n2").Down, w.node("n2").Lost = true, true
	w.settle(t)
	assert.NotContains(t, w.held(), "n2", "a node that holds nothing does not count as down")
}

func TestNothingMovesWhileManyNodesAreDown(t *testing.T) {
	w := newWorld(9, 3, 9, 3, equalSizes)
	for i := range w.Nodes {
		w.Nodes[i].Down, w.Nodes[i].Lost = w.Nodes[i].Zone == "z0", w.Nodes[i].Zone == "z0"
	}
	plan := Make(w.Cluster)
	assert.Empty(t, plan.Moves)
	require.Len(t, plan.Obstacles, 10)
	assert.Contains(t, plan.Obstacles[0].Reason, "n1, n4, n7 are all down")

	for _, name := range []string{"n1", "n4"} {
		n := w.node(name)
		n.Down, n.Lost, n.Unsteady = false, false, true
	}
	assert.Empty(t, Make(w.Cluster).Moves, "the last to return is not replaced at once")
	w.node("n1").Unsteady = false
	assert.NotEmpty(t, Make(w.Cluster).Moves)
}

func TestAGroupWithoutAMajorityOrADestinationWaits(t *testing.T) {
	w := newWorld(8, 0, 1, 3, equalSizes)
	for _, name := range w.Groups[0].Holders[:2] {
		w.node(name).Down, w.node(name).Lost = true, true
	}
	plan := Make(w.Cluster)
	assert.Empty(t, plan.Moves)
	assert.Contains(t, plan.Obstacles[0].Reason, "most of its replicas are down")

	w = newWorld(4, 0, 1, 3, equalSizes)
	w.Groups[0].Holders = []string{"n1", "n2", "n3"}
	w.node("n1").Leaving, w.node("n4").Free = true, 10*gib
	assert.Equal(t, []Obstacle{{0, "n1", "n1 is being removed, but no other node is up and has room for it; add one"}}, Make(w.Cluster).Obstacles)
}

func TestADiskThatNearsItsReserveShedsOneReplicaAtATime(t *testing.T) {
	w := newWorld(4, 0, 4, 3, equalSizes)
	w.node("n1").Free = 3 * gib / 2
	moves := Make(w.Cluster).Moves
	require.NotEmpty(t, moves)
	assert.Equal(t, "the disk of n1 is nearly full", moves[0].Reason)
	assert.False(t, slices.ContainsFunc(moves[1:], func(m Move) bool { return m.From == "n1" || m.To == "n1" }))

	for i := range w.Nodes {
		w.Nodes[i].Free = 3 * gib / 2
	}
	assert.Zero(t, Make(w.Cluster), "all are as full")
}

func movingToAFourthNode() *world {
	w := newWorld(3, 0, 4, 3, equalSizes)
	w.grow(1, 0)
	for index, next := range w.next() {
		*w.placement(index) = next
	}
	return w
}

func TestAMoveThatCannotEndIsTakenBack(t *testing.T) {
	var w *world
	for _, trouble := range []func(*Node){
		func(n *Node) { n.Down, n.Lost = true, true }, func(n *Node) { n.Full = true }, func(n *Node) { n.Leaving = true },
		func(n *Node) {
			for i := range w.Groups {
				w.Groups[i].ArrivalFailed = w.Groups[i].Arriving == n.Name
			}
		},
	} {
		w = movingToAFourthNode()
		w.node("n4").Down = true
		assert.Empty(t, w.next())
		assert.Contains(t, Make(w.Cluster).Obstacles[0].Reason, "moving to n4, which is down")
		w.node("n4").Down = false
		trouble(w.node("n4"))
		next := w.next()
		assert.Len(t, next, maxArrivals)
		for _, p := range next {
			assert.Equal(t, fsm.Placement{Holders: []string{"n1", "n2", "n3"}}, Advance(p))
		}
	}
}

func TestAPlanCountsOnNoMoveToANodeThatIsLeaving(t *testing.T) {
	w := movingToAFourthNode()
	w.node("n4").Leaving = true
	assert.Zero(t, Make(w.Cluster))
}

func TestAMoveUnderWayReplacesAHolderThatIsLostMeanwhile(t *testing.T) {
	w := newWorld(3, 0, 1, 3, equalSizes)
	w.grow(1, 0)
	w.Groups[0].Arriving, w.Groups[0].Replaces = "n4", "n1"
	w.node("n2").Down, w.node("n2").Lost = true, true
	assert.Equal(t, []string{"n1", "n3", "n4"}, Advance(w.next()[0]).Holders)
}

func TestFewerCopiesAreTakenFromUnfitNodesFirst(t *testing.T) {
	w := newWorld(5, 0, 5, 5, equalSizes)
	w.Copies, w.node("n4").Unfit, w.node("n5").Unfit = 3, true, true
	w.settle(t)
	for _, index := range w.indexes() {
		assert.Equal(t, []string{"n1", "n2", "n3"}, w.placement(index).Holders)
	}
}

func TestLargerDisksTakeMore(t *testing.T) {
	w := newWorld(6, 0, 60, 3, equalSizes)
	w.node("n1").Size *= 2
	w.settle(t)
	shares := w.held()
	shares["n1"] /= 2
	assert.LessOrEqual(t, spread(shares), 0.15)
}

func TestDetoursLevelTheLeaders(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes := rapid.IntRange(3, 12).Draw(t, "nodes")
		groups, counts := make([]Led, nodes*rapid.IntRange(1, 3).Draw(t, "groups a node")), map[string]int{}
		for i := range groups {
			for step := range 3 {
				groups[i].Candidates = append(groups[i].Candidates, fmt.Sprint("n", (i+step)%nodes))
			}
			groups[i].Leader = rapid.SampledFrom(groups[i].Candidates).Draw(t, "leader")
			counts[groups[i].Leader]++
		}
		for round := 0; ; round++ {
			require.Less(t, round, 1000)
			i, to, _ := Detour(groups)
			if to == "" {
				break
			}
			counts[groups[i].Leader]--
			groups[i].Leader, counts[to] = to, counts[to]+1
		}
		for node, count := range counts {
			require.Equal(t, len(groups)/nodes, count, node)
		}
	})
}
