package clock

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const year = 365 * 24 * time.Hour

// world is true time, and nodes whose system clocks are each off by some error.
type world struct {
	elapsed time.Duration
	nodes   []*node
}

type node struct {
	*Clock
	error  time.Duration
	down   bool
	memory Memory
}

func newWorld(nodes int) *world {
	w := &world{}
	for range nodes {
		w.nodes = append(w.nodes, &node{})
		w.boot(w.nodes[len(w.nodes)-1], 0)
	}
	w.pass(2 * time.Second)
	return w
}

func (w *world) now() time.Time { return time.Unix(1_800_000_000, 0).Add(w.elapsed) }

func (w *world) boot(n *node, clockError time.Duration) {
	booted := w.elapsed
	n.error, n.down = clockError, false
	n.Clock = New(func() (time.Time, time.Duration) { return w.now().Add(n.error), w.elapsed - booted })
	n.Resume(n.memory)
}

// pass has the running nodes compare clocks each second.
func (w *world) pass(d time.Duration) {
	for range d / time.Second {
		w.elapsed += time.Second
		for _, n := range w.nodes {
			if n.down {
				continue
			}
			present := 1
			for i, other := range w.nodes {
				if other != n && !other.down && n.Ask(fmt.Sprint(i), func() (Reading, error) { return other.Read(), nil }) {
					present++
				}
			}
			n.Compare(len(w.nodes), present)
			n.memory = n.Memory()
		}
	}
}

func TestNoMinorityOfWrongClocksMovesTheTime(t *testing.T) {
	errors := []time.Duration{0, 5 * time.Second, -5 * time.Second, time.Hour, -time.Hour, year, -50 * year}
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		w := newWorld(3 + 2*random.IntN(2))
		faulty := w.nodes[:len(w.nodes)/2]
		for range 30 {
			n, clockError := faulty[random.IntN(len(faulty))], errors[random.IntN(len(errors))]
			if random.IntN(2) == 0 {
				w.boot(n, clockError)
				require.False(t, n.Status().Settled)
			} else {
				n.error = clockError
				require.Equal(t, w.now(), n.Now(), "seed %d: a jump, before any comparison", seed)
			}
			w.nodes[len(w.nodes)-1].down = random.IntN(3) == 0
			w.pass(time.Duration(1+random.IntN(90)) * time.Second)
			for _, n := range w.nodes {
				if !n.down {
					require.Equal(t, w.now(), n.Now(), "seed %d", seed)
					require.Equal(t, Status{Settled: true, Trusted: true, Skew: n.error, Outvoted: n.error != 0}, n.Status(), "seed %d", seed)
				}
			}
		}
	}
}

func TestASlowAnswerDoesNotMoveATimeThatItCannotFault(t *testing.T) {
	const slow = 600 * time.Millisecond
	for _, peers := range []int{1, 2} { // with and without a majority that agrees
		for _, way := range []struct{ there, back time.Duration }{{slow, 0}, {0, slow}} {
			w := newWorld(3)
			n := w.nodes[0]
			n.error = time.Hour
			w.elapsed += 2 * readingLife
			for i, peer := range w.nodes[1 : 1+peers] {
				require.True(t, n.Ask(fmt.Sprint(i+1), func() (Reading, error) {
					w.elapsed += way.there
					defer func() { w.elapsed += way.back }()
					return peer.Read(), nil
				}))
			}
			n.Compare(3, 1+peers)
			require.Equal(t, w.now(), n.Now(), "%d peers, %+v", peers, way)
		}
	}
}

func TestTwoNodesThatStartAndDisagreeTakeTheSaferClock(t *testing.T) {
	for _, clockError := range []time.Duration{year, -year} {
		w := newWorld(3)
		w.nodes[2].down = true
		w.boot(w.nodes[0], clockError)
		w.boot(w.nodes[1], 0)
		w.pass(2 * time.Second)
		require.Equal(t, w.now(), w.nodes[0].Now())
		require.Equal(t, Status{Settled: true, Skew: clockError, Outvoted: true}, w.nodes[0].Status())
		require.Equal(t, Status{Settled: true}, w.nodes[1].Status())
	}
}

func TestSomeNodeMayLeadWhenEveryClockIsWrong(t *testing.T) {
	w := newWorld(3)
	for i, n := range w.nodes {
		n.error = time.Duration(i+1) * time.Hour
	}
	w.pass(2 * FollowJumpAfter)
	for _, n := range w.nodes {
		require.Equal(t, w.now(), n.Now())
		require.Equal(t, Status{Settled: true, Trusted: true, Skew: n.error}, n.Status())
	}
}

func TestMajorityConfirmsALongStop(t *testing.T) {
	w := newWorld(3)
	w.elapsed += 100 * time.Hour
	for _, n := range w.nodes {
		w.boot(n, 0)
	}
	w.pass(time.Second)
	require.Equal(t, w.now().Add(-72*time.Hour), w.nodes[0].Cutoff(72*time.Hour))
}

func TestLoneNodeIgnoresABriefJumpAndFollowsALastingOne(t *testing.T) {
	for _, jump := range []time.Duration{year, -year} {
		w := newWorld(1)
		n := w.nodes[0]
		n.error = jump
		w.pass(FollowJumpAfter - 2*time.Second)
		require.Equal(t, w.now(), n.Now())
		require.Equal(t, Status{Settled: true, Trusted: true, Skew: jump}, n.Status())
		w.pass(2 * time.Second)
		require.Equal(t, w.now().Add(jump), n.Now())
		require.Zero(t, n.Status().Skew)
	}
}

func TestLoneNodeCountsNoJumpAsAge(t *testing.T) {
	const age = 30 * time.Minute
	for name, jump := range map[string]func(*world, *node){
		"running":  func(_ *world, n *node) { n.error = year },
		"at start": func(w *world, n *node) { w.boot(n, year) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(1)
			n := w.nodes[0]
			jump(w, n)
			w.pass(2 * FollowJumpAfter)
			require.Equal(t, w.now().Add(-age), n.Cutoff(age))
			w.boot(n, year)
			w.pass(time.Second)
			require.Equal(t, w.now().Add(-age), n.Cutoff(age), "after another start")
			w.pass(age)
			require.Equal(t, w.now().Add(year-age), n.Cutoff(age), "for what was stored since")
		})
	}
}

func TestLoneNodeAtOnceFollowsAClockThatIsPutRight(t *testing.T) {
	w := newWorld(1)
	n := w.nodes[0]
	w.boot(n, year)
	w.pass(10 * time.Second)
	n.error = 0
	w.pass(time.Second)
	require.Equal(t, w.now(), n.Now())
	require.WithinRange(t, n.Cutoff(time.Hour), w.now().Add(-time.Hour-11*time.Second), w.now().Add(-time.Hour))
}

func TestLoneNodeBelievesAShortStop(t *testing.T) {
	w := newWorld(1)
	w.elapsed += LongStop
	w.boot(w.nodes[0], 0)
	require.Equal(t, w.now().Add(-time.Hour), w.nodes[0].Cutoff(time.Hour))
}

func TestGapsStayFewAndDiscountEveryStop(t *testing.T) {
	w := newWorld(1)
	began := w.now()
	for range 3 * maxGaps {
		w.elapsed += time.Hour
		w.boot(w.nodes[0], 0)
		w.pass(time.Second)
	}
	require.Len(t, w.nodes[0].Memory().Gaps, maxGaps)
	require.True(t, w.nodes[0].Cutoff(10*time.Minute).Before(began))
}
